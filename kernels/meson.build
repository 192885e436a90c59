# Between them these cover every chip. The loader would prefer an exact chip, if one were added.
kernel_targets = ['gfx10-3-generic', 'gfx11-generic', 'gfx12-generic', 'gfx90a', 'gfx9-4-generic']
# gfx942 and gfx950 differ in their fp8 formats, matrix instructions and LDS.
fp8_targets = ['gfx12-generic', 'gfx942', 'gfx950']

# Each variant is [kernel, name, definitions] and perhaps its targets, and becomes an offload bundle.
variants = [['gemm_reduce', 'gemm_reduce', []]]
foreach type : ['f16', 'bf16']
  element = '-DELEMENT=KRM_ELEMENT_' + type.to_upper()
  foreach size : ['64', '128']
    variants += [['attention', f'attention_@type@_@size@', [element, '-DHEAD_SIZE=' + size]]]
  endforeach
endforeach
foreach type : ['f16', 'bf16', 'f32', 'i8', 'e4m3', 'e5m2']
  foreach size : ['64', '128', '256']
    # fp32 on RDNA keeps LDS busy, and a block reaches it faster from within one CU.
    mode = type == 'f32' ? ['-mcumode'] : []
    # The largest tile needs a matrix unit that has the type.
    targets = ['gfx90a', 'gfx942', 'gfx950']
    targets += size == '256' and type == 'f32' ? [] : ['gfx11-generic', 'gfx12-generic']
    targets += size == '256' ? [] : ['gfx10-3-generic']
    variants += [[
      'gemm', f'gemm_@type@_@size@',
      ['-DELEMENT=KRM_ELEMENT_' + type.to_upper(), '-DTILE_M=' + size] + mode,
      type.startswith('e') ? fp8_targets : targets,
    ]]
  endforeach
endforeach

subdir('skinny')

embedded = []
foreach variant : variants
  name = variant[1]
  bundle = custom_target(
    input: variant[0] + '_kernel.c',
    output: name + '.bundle',
    depfile: name + '.d',
    command: device_compile + ['--chip', ','.join(variant.get(3, kernel_targets))] + variant[2],
  )
  embedded += custom_target(name + '.o',
    input: ['embed.S', bundle],
    output: name + '.o',
    command: cc.cmd_array() + [
      '-c', '@INPUT0@', '-o', '@OUTPUT@',
      '-DFILE="@INPUT1@"', '-DNAME="' + variant[0] + '"', '-DSYMBOL=krm_code_' + name,
    ],
  )
endforeach

libkermes_ops = library('kermes-ops',
  'attention.c',
  'gemm.c',
  'gemm_chips.c',
  'gemm_problem.c',
  'gemm_skinny.c',
  'gemm_tiled.c',
  'prepare.c',
  'quantised.c',
  'tuning.c',
  'tuning_file.c',
  'view.c',
  embedded,
  include_directories: includes,
  dependencies: [kermes, libm, threads],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: true,
)
kermes_ops = declare_dependency(link_with: libkermes_ops, dependencies: kermes)
install_headers('../include/kermes/ops.h', subdir: 'kermes')
pkgconfig.generate(libkermes_ops,
  description: 'GEMM and attention for Kermes',
  requires: libkermes,
)
