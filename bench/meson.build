custom_target('host_cost.co',
  input: 'host_cost.device.c',
  output: 'host_cost.co',
  depfile: 'host_cost.d',
  command: device_compile + ['--chip=gfx1100'],
  build_by_default: true,
)
executable('host_cost', 'host_cost.c', 'host_cost_hip.c', 'host_cost_kermes.c',
  include_directories: includes,
  dependencies: [kermes_ops, cc.find_library('dl')],
)
executable('idle', 'idle.c', include_directories: includes, dependencies: kermes)
