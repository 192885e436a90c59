krm = executable('krm', 'main.c', 'sim.c',
  include_directories: includes,
  dependencies: [jansson],
  install: true,
)
