vgpu_sources = []
vgpu_dependencies = [libm, threads]
subdir('shader')
subdir('checker')
subdir('engines')
subdir('driver')
