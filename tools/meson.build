krm = executable('krm',
  'array_command.c', 'attention.c', 'fallback.c', 'gemm.c', 'info.c', 'main.c', 'npy.c', 'output.c',
  sim_sources,
  c_args: '-DKRM_VERSION="' + meson.project_version() + '"',
  include_directories: includes,
  dependencies: [kermes_ops, jansson],
  install: true,
)
