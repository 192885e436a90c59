vgpu_chip_source = files('chip.c')
vgpu_report_source = files('report.c')

vgpu_sources = [vgpu_chip_source, vgpu_report_source]
vgpu_dependencies = [libm, threads]
subdir('shader')
subdir('timing')
subdir('checker')
subdir('engines')
subdir('driver')

libkermes_vgpu = shared_library('kermes-vgpu', vgpu_sources,
  include_directories: includes,
  dependencies: vgpu_dependencies,
  gnu_symbol_visibility: 'hidden',
  link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,now'],
  install: true,
)

# What `krm sim` adds to the krm command.
sim_sources = [
  files('../tools/sim.c', '../tools/sim_options.c', '../tools/sim_report.c',
        '../tools/sim_sysfs.c', '../tools/sim_constants.c', '../tools/sim_timing.c'),
  vgpu_chip_source, vgpu_machine_source, vgpu_timing_constants_source,
]
