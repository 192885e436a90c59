# The worker, and what runs it during the build. Neither needs the runtime, so it can use both.
compiler_shared_sources = files('../bytes.c', '../inputs.c')

llvm = declare_dependency(
  compile_args: ['-isystem', llvm_root / 'include'],
  link_args: ['-L' + llvm_root / 'lib', '-lLLVM-22'],
)

# What LLVM offers only in C++. Clang builds it whatever the host compiler is, so that the project
# needs no second language set up; its headers take most of the time, and optimising gains nothing.
worker_bridges = []
foreach name : ['frontend', 'prelude', 'backend', 'codegen', 'waits', 'assembler', 'linker']
  worker_bridges += custom_target(
    input: name + '.cpp',
    output: name + '.o',
    depfile: name + '.d',
    command: [
      clang, '-std=c++17', '-fPIC', '-fno-exceptions', '-fvisibility=hidden', '-DNDEBUG',
      '-Wall', '-Wextra', '-Werror', '-isystem', llvm_root / 'include',
      '-I', meson.project_source_root() / 'include', '-I', meson.project_source_root(),
      '-DKRM_CLANG="' + llvm_root / 'bin/clang"',
      '-MMD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
endforeach

worker_sources = compiler_shared_sources + files(
  '../frontend_flags.c',
  'diagnostics.c', 'guard.c', 'libraries.c', 'link.c', 'main.c', 'options.c', 'pipeline.c',
  'quick_link.c', 'record.c',
)

device_library = custom_target(
  input: device_library_parts,
  output: 'device-library.bc',
  command: [llvm_root / 'bin/llvm-link', '@INPUT@', '-o', '@OUTPUT@'],
  install: with['compiler'],
  install_dir: private_libdir,
)

# A sanitizer would only slow LLVM down: it cannot see into it.
compiler_worker = executable('kermes-compiler', worker_sources, worker_bridges, effects_sources,
  device_library_sources,
  link_depends: device_library,
  include_directories: includes,
  link_args: ['-llldELF', '-llldCommon', '-lclang-cpp', '-lstdc++'],
  dependencies: [llvm, libelf, msgpack, xxhash, threads, zlib, zstd, libm],
  override_options: ['b_sanitize=none'],
  install: with['compiler'],
  install_dir: private_libdir,
)

# The worker finds its headers beside itself. Those in includedir have other people's as neighbours.
run_command('ln', '-sfn', meson.project_source_root() / 'include',
  meson.current_build_dir() / 'include', check: true)
if with['compiler']
  install_subdir(meson.project_source_root() / 'include', install_dir: private_libdir)
endif

compiler_sources = compiler_shared_sources + files(
  '../bundle.c', '../cache.c', '../compile.c', '../exchange.c', '../pool.c', '../spawn.c',
  '../task.c', '../../base/process.c',
)
worker_home = '-DKRM_WORKER_HOME="' + get_option('prefix') / private_libdir + '"'

# `krm cc` with nothing of the runtime, for our own device code. Linking it again when the worker
# changes has that code built again too.
krm_cc = executable('krm-cc', compiler_sources,
  '../../base/error.c', '../../tools/cc/compile.c', '../../tools/cc/main.c', '../../tools/output.c',
  c_args: worker_home,
  include_directories: includes,
  dependencies: [xxhash, threads],
  link_depends: compiler_worker,
  override_options: ['b_sanitize=none'],
)
