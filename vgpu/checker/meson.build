vgpu_checker_sources = files('checker.c')
vgpu_sources += vgpu_checker_sources
