# Between them these cover every chip. The loader would prefer an exact chip, if one were added.
kernel_targets = ['gfx10-3-generic', 'gfx11-generic', 'gfx12-generic', 'gfx90a', 'gfx9-4-generic']
# gfx942 and gfx950 differ in their fp8 formats, matrix instructions and LDS.
fp8_targets = ['gfx12-generic', 'gfx942', 'gfx950']

ops_sources = files('prepare.c', 'view.c')
# Each variant is [folder/kernel, name, definitions] and perhaps its targets, and becomes an offload
# bundle.
variants = []
subdir('gemm')
subdir('skinny')
subdir('attention')
subdir('backward')
subdir('layers')
subdir('decode')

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
      '-DFILE="@INPUT1@"', '-DNAME="' + variant[0].split('/')[1] + '"', '-DSYMBOL=krm_code_' + name,
    ],
  )
endforeach

libkermes_ops = library('kermes-ops',
  ops_sources,
  embedded,
  include_directories: includes,
  dependencies: [kermes, libm, threads],
  gnu_symbol_visibility: 'hidden',
  version: library_version,
  install: true,
)
kermes_ops = declare_dependency(link_with: libkermes_ops, dependencies: kermes)
install_headers('../include/kermes/ops.h', subdir: 'kermes')
install_subdir('../include/kermes/ops', install_dir: get_option('includedir') / 'kermes')
pkgconfig.generate(libkermes_ops,
  description: 'GEMM and attention for Kermes',
  requires: libkermes,
)
