libkermes_compiler = shared_library('kermes-compiler', compiler_sources,
  c_args: [archivable, worker_home],
  include_directories: includes,
  dependencies: [kermes, xxhash, threads],
  link_depends: compiler_worker,
  gnu_symbol_visibility: 'hidden',
  version: library_version,
  install: true,
  install_rpath: beside_itself,
)
kermes_compiler = declare_dependency(link_with: libkermes_compiler, dependencies: kermes)
krm_opens += libkermes_compiler
