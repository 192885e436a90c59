# Between them these cover every chip. The loader would prefer an exact chip, if one were added.
kernel_targets = ['gfx10-3-generic', 'gfx11-generic', 'gfx12-generic', 'gfx90a', 'gfx9-4-generic']
# gfx942 and gfx950 differ in their fp8 formats, matrix instructions and LDS.
fp8_targets = ['gfx12-generic', 'gfx942', 'gfx950']

ops_sources = files('embedded.c', 'overlap.c', 'prepare.c', 'view.c')
# Each variant is [folder/kernel, name, definitions] and perhaps its targets, and becomes an offload
# bundle.
variants = []
subdir('gemm')
subdir('skinny')
subdir('attention')
subdir('backward')
subdir('layers')
subdir('decode')

# A custom_target's command, with embed.S first among its inputs: append what that file needs.
embed = cc.cmd_array() + get_option('c_args') + ['-c', '@INPUT0@', '-o', '@OUTPUT@']

embedded = []
foreach variant : variants
  name = variant[1]
  targets = []
  foreach target : variant.get(3, kernel_targets)
    targets += target in chosen_targets ? target : []
  endforeach
  bundle = []
  if targets.length() > 0
    bundle += custom_target(
      input: variant[0] + '_kernel.c',
      output: name + '.bundle',
      depfile: name + '.d',
      command: device_compile + ['--chip', ','.join(targets)] + variant[2],
    )
  endif
  embedded += custom_target(name + '.o',
    input: ['embed.S', bundle],
    output: name + '.o',
    command: embed + (targets.length() > 0 ? ['-DFILE="@INPUT1@"'] : []) + [
      '-DNAME="' + variant[0].split('/')[1] + '"', '-DSYMBOL=krm_code_' + name,
    ],
  )
endforeach

configure_file(output: 'chosen.h', configuration: {'KRM_CHOSEN_CHIPS': '"' + ','.join(chips) + '"'})

libkermes_ops = shared_library('kermes-ops',
  ops_sources,
  embedded,
  c_args: archivable,
  include_directories: includes,
  dependencies: [kermes, libm, threads],
  gnu_symbol_visibility: 'hidden',
  version: library_version,
  install: true,
  install_rpath: beside_itself,
)
kermes_ops = declare_dependency(link_with: libkermes_ops, dependencies: kermes)
