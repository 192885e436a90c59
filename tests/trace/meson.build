# For tests/conformance/hip_trace.py. Each call keeps a frame and a line of its own.
executable('hip_stalls', '../conformance/hip_stalls.c',
  include_directories: includes,
  override_options: ['optimization=1', 'debug=true'],
)
