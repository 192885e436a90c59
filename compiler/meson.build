libkermes_compiler = library('kermes-compiler', compiler_sources,
  include_directories: includes,
  dependencies: [kermes, xxhash, threads],
  link_depends: compiler_worker,
  gnu_symbol_visibility: 'hidden',
  version: library_version,
  install: true,
)
kermes_compiler = declare_dependency(link_with: libkermes_compiler, dependencies: kermes)
install_headers('../include/kermes/compiler.h', subdir: 'kermes')
pkgconfig.generate(libkermes_compiler,
  description: 'Compiles C, CUDA, HIP and LLVM IR for Kermes',
  requires: libkermes,
)
