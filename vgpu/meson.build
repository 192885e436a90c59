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
  install_dir: private_libdir,
)
krm_opens += libkermes_vgpu
