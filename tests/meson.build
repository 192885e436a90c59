cmocka = dependency('cmocka', include_type: 'system')

subdir('vgpu/shader')
subdir('vgpu/driver')
subdir('vgpu/engines')
subdir('runtime')
subdir('loader')
subdir('ops')
subdir('trace')
