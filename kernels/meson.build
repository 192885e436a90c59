# Each variant is [kernel, name, definitions], and becomes an offload bundle of its own.
variants = []
foreach type : ['f16', 'bf16']
  element = '-DELEMENT=KRM_ELEMENT_' + type.to_upper()
  foreach size : ['64', '128']
    variants += [['attention', f'attention_@type@_@size@', [element, '-DHEAD_SIZE=' + size]]]
    foreach a : ['depth', 'rows']
      foreach b : ['depth', 'rows']
        variants += [['gemm', f'gemm_@type@_@size@_@a@_@b@', [
          element, '-DSIDE=' + size,
          '-DA_ORDER=KRM_ALONG_' + a.to_upper(), '-DB_ORDER=KRM_ALONG_' + b.to_upper(),
        ]]]
      endforeach
    endforeach
  endforeach
endforeach

# Between them these cover every chip. The loader would prefer an exact chip, if one were added.
kernel_targets = ['gfx10-3-generic', 'gfx11-generic', 'gfx12-generic', 'gfx90a', 'gfx9-4-generic']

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
