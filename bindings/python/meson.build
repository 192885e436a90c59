python = import('python').find_installation(pure: false, required: wheel)
python_headers = disabler()
if python.found() and python.language_version().version_compare('>= 3.11')
  python_headers = python.dependency(required: wheel).as_system()
endif
if not python_headers.found() or not cc.has_header('dlpack/dlpack.h', required: wheel)
  message('The Python package is left out: it needs the headers of Python 3.11 and of DLPack')
  subdir_done()
endif

python_sources = files(
  'core/arguments.c', 'core/attention.c', 'core/code.c', 'core/device.c', 'core/dlpack.c',
  'core/graph.c', 'core/handle.c', 'core/launch.c', 'core/memory.c', 'core/module.c', 'core/ops.c',
  'core/stream.c',
)
subdir('kermes')
if wheel
  python.install_sources('kermes_command.py')
endif
