cmocka = dependency('cmocka', include_type: 'system')

subdir('vgpu/shader')
subdir('vgpu/driver')
subdir('vgpu/engines')
