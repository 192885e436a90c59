# With the shader cores' flags, so that times do not depend on the host.
vgpu_timing_library = static_library('vgpu-timing',
  'banks.c', 'caches.c', 'conclude.c', 'constants.c', 'costs.c', 'model.c', 'occupancy.c', 'replay.c',
  'sample.c', 'trace.c', 'unit.c', 'workload.c',
  c_args: vgpu_shader_arguments,
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
vgpu_timing = declare_dependency(link_with: vgpu_timing_library, dependencies: vgpu_shader)
vgpu_sources += files('timing.c')
vgpu_dependencies += vgpu_timing
