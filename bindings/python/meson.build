python_sources = files(
  'core/arguments.c', 'core/attention.c', 'core/code.c', 'core/device.c', 'core/dlpack.c',
  'core/graph.c', 'core/handle.c', 'core/launch.c', 'core/memory.c', 'core/module.c', 'core/ops.c',
  'core/stream.c',
)
subdir('kermes')
if wheel
  python.install_sources('kermes_command.py')
endif
