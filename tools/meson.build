# krm looks for the libraries that it preloads relative to itself.
installed_at = get_option('libdir')
foreach _ : get_option('bindir').split('/')
  installed_at = '..' / installed_at
endforeach

krm = executable('krm',
  'array_command.c', 'attention.c', 'fallback.c', 'gemm.c', 'info.c', 'main.c', 'npy.c', 'output.c',
  'cc.c', 'cc_open.c',
  'child.c', 'trace.c', 'trace_output.c',
  sim_sources,
  c_args: [
    '-DKRM_VERSION="' + meson.project_version() + '"',
    '-DKRM_INSTALLED_LIBRARIES="' + installed_at + '"',
  ],
  include_directories: includes,
  dependencies: [kermes_ops, jansson],
  link_depends: libkermes_compiler,
  install: true,
)
