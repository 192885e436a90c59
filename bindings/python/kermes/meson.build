package_files = [
  '__init__.py', '_core.pyi', 'arrays.py', 'attention_ops.py', 'debug_types.py', 'devices.py',
  'dtypes.py', 'errors.py', 'graphs.py', 'layouts.py', 'modules.py', 'ops.py', 'py.typed',
  'signatures.py', 'triton.py',
]
# With these links, the build tree's bindings/python can go on PYTHONPATH.
foreach name : package_files + ['tinygrad']
  run_command('ln', '-sf', meson.current_source_dir() / name, meson.current_build_dir(), check: true)
endforeach

shared_module('_core', python_sources,
  name_prefix: '',
  name_suffix: 'abi3.so',
  c_args: '-DKRM_VERSION="' + meson.project_version() + '"',
  include_directories: includes,
  dependencies: [python_headers, kermes_ops, kermes_compiler],
  gnu_symbol_visibility: 'hidden',
  install: wheel,
  install_dir: python.get_install_dir() / 'kermes',
)
if wheel
  python.install_sources(package_files, subdir: 'kermes')
  install_subdir('tinygrad', install_dir: python.get_install_dir() / 'kermes',
    exclude_directories: '__pycache__')
endif
