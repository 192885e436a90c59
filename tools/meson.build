krm = executable('krm', 'main.c', sim_sources,
  include_directories: includes,
  dependencies: [jansson],
  install: true,
)
