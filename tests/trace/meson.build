# With these options each call keeps a frame and a line of its own.
traceable = ['optimization=1', 'debug=true']

# For tests/command/test_trace.py.
executable('scripted', 'scripted.c', '../../base/trace.c',
  include_directories: includes,
  dependencies: [threads, cc.find_library('dl')],
  override_options: traceable,
)
executable('traced', 'traced.c',
  objects: libkermes.extract_all_objects(recursive: false),
  link_with: hot,
  include_directories: includes,
  dependencies: core_dependencies,
)
custom_target(
  input: '../../examples/batches_kernel.c',
  output: 'batches.gfx942.co',
  depfile: 'batches.gfx942.d',
  command: device_compile + ['--chip=gfx942'],
  build_by_default: true,
)

# For tests/conformance/hip_trace.py.
executable('hip_stalls', '../conformance/hip_stalls.c',
  include_directories: includes,
  override_options: traceable,
)
