core_sources += files(
  'device.c', 'fault.c', 'lane.c', 'stream.c', 'event.c', 'watcher.c', 'copy.c',
  'memory.c', 'frees.c', 'pool.c', 'reservation.c', 'sharing.c',
  'module.c', 'kernel_cache.c', 'kernel_info.c', 'print.c',
  'capture.c', 'nodes.c', 'schedule.c', 'instantiate.c', 'graph.c', 'graph_update.c',
)
hot_sources += files('launch.c', 'effects.c')

core_dependencies = [libdrm, libdrm_amdgpu, libelf, msgpack, threads, zlib, zstd, libdl]
# What every command runs is built for speed, and the rest for size.
hot = static_library('kermes-hot', hot_sources,
  # Their loops are a few turns long.
  c_args: [core_arguments, archivable, '-fno-unroll-loops', '-fno-tree-vectorize'],
  include_directories: includes,
  dependencies: core_dependencies,
  pic: true,
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=2'],
)
libkermes = shared_library('kermes', core_sources,
  link_whole: hot,
  # It calls its own entry points directly, and no launch stops to look a symbol up.
  link_args: '-Wl,-Bsymbolic-functions,-z,now',
  override_options: ['optimization=s'],
  c_args: [core_arguments, archivable],
  include_directories: includes,
  dependencies: core_dependencies,
  gnu_symbol_visibility: 'hidden',
  version: library_version,
  install: true,
)
kermes = declare_dependency(link_with: libkermes, include_directories: public_includes)
