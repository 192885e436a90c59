vgpu_chip_source = files('chip.c')
vgpu_report_source = files('report.c')

vgpu_sources = [vgpu_chip_source, vgpu_report_source]
vgpu_dependencies = [libm, threads]
subdir('shader')
subdir('checker')
subdir('engines')
subdir('driver')

# What `krm sim` adds to the krm command.
sim_sources = files('../tools/sim.c')
