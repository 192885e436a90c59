# With these options each call keeps a frame and a line of its own.
traceable = ['optimization=1', 'debug=true']

# For tests/command/test_trace.py.
executable('scripted', 'scripted.c', '../../base/trace.c',
  include_directories: includes,
  dependencies: [threads, cc.find_library('dl')],
  override_options: traceable,
)

# For tests/conformance/hip_trace.py.
executable('hip_stalls', '../conformance/hip_stalls.c',
  include_directories: includes,
  override_options: traceable,
)
