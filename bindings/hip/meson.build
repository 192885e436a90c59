# In a directory of its own, which no loader searches unless it is told to.
hip_home = private_libdir / 'hip'
hip_includes = include_directories('../../include/kermes/cuda')
hip_exports = files('exports.map')
hip_versions = '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'

hip_stand_ins = custom_target(
  input: hip_exports,
  output: 'exports.h',
  command: ['sed', '-nE', '/^  /{s/[[:alnum:]_]+/STAND_IN(&)/g; s/;//g; p}', '@INPUT@'],
  capture: true,
)

libamdhip64 = shared_library('amdhip64', hip_stand_ins,
  'allocation.c', 'callback.c', 'capture.c', 'copy.c', 'device.c', 'error.c', 'event.c', 'exec.c',
  'function.c', 'graph.c', 'lacking.c', 'launch.c', 'lookup.c', 'mapping.c', 'memory.c', 'module.c',
  'per_thread.c', 'pointer.c', 'properties.c', 'registry.c', 'stream.c', 'transfer.c',
  include_directories: [includes, hip_includes],
  dependencies: [kermes, threads, libdl],
  # Its calls use each other, and its threads and devices outlive any dlclose.
  link_args: [hip_versions, '-Wl,-Bsymbolic-functions', '-Wl,-z,nodelete'],
  link_depends: hip_exports,
  override_options: ['optimization=2'],
  gnu_symbol_visibility: 'hidden',
  soversion: 7,
  install: true,
  install_dir: hip_home,
  install_rpath: '$ORIGIN/../..',
)

libamdhip64_6 = shared_library('libamdhip64.so', 'rocm6.c',
  name_prefix: '',
  name_suffix: '6',
  include_directories: includes,
  link_with: libamdhip64,
  link_args: [hip_versions, '-Wl,--undefined-version'],
  link_depends: hip_exports,
  install: true,
  install_dir: hip_home,
  install_rpath: '$ORIGIN',
)
krm_opens += libamdhip64_6
