core_sources += files(
  'copy.c', 'device.c', 'kernel_cache.c', 'kernel_info.c',
  'launch.c', 'memory.c', 'module.c', 'stream.c',
)

libkermes = library('kermes', core_sources,
  c_args: core_arguments,
  include_directories: includes,
  dependencies: [libdrm, libdrm_amdgpu, libelf, msgpack, threads, zlib, zstd],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: true,
)
kermes = declare_dependency(link_with: libkermes, include_directories: public_includes)
install_headers(
  '../include/kermes/kermes.h', '../include/kermes/device.h', '../include/kermes/launch.h',
  subdir: 'kermes',
)
pkgconfig.generate(libkermes, description: 'A kernel-bypass compute runtime for AMD GPUs')
