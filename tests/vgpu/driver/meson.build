# For tests/conformance/hip.py.
executable('hip_client', '../../conformance/hip_client.c', include_directories: includes)
foreach chip : ['gfx1030', 'gfx1100', 'gfx1103', 'gfx1151', 'gfx1201', 'gfx90a', 'gfx942']
  custom_target(
    input: '../../conformance/hip_kernels.device.c',
    output: 'hip_kernels.' + chip + '.co',
    depfile: 'hip_kernels.' + chip + '.d',
    command: device_compile + ['-mcpu=' + chip],
    build_by_default: true,
  )
endforeach
