# krm looks for the libraries that it preloads relative to itself.
installed_at = get_option('libdir')
foreach _ : get_option('bindir').split('/')
  installed_at = '..' / installed_at
endforeach
if wheel
  installed_at = '.'
endif

# `krm inspect` has its own copy of the loader and the disassembler, which no library exports.
inspect_sources = loader_sources + files(
  'inspect.c', 'inspect_code.c', 'inspect_effects.c', 'inspect_json.c', 'inspect_object.c',
  'inspect_text.c', '../base/chips.c', '../base/effects_note.c', '../compiler/bytes.c',
  '../vgpu/shader/disassembler.c', '../vgpu/shader/isa.c',
)

subdir('bench')

krm = executable('krm',
  'array_command.c', 'attention.c', 'fallback.c', 'gemm.c', 'info.c', 'main.c', 'npy.c', 'output.c',
  'cc.c', 'cc_open.c', 'cc_flags.c', 'cc_program.c',
  'hip.c', 'hip_check.c',
  'child.c', 'trace.c', 'trace_output.c',
  'tune.c', 'tune_store.c', 'tune_time.c', '../kernels/gemm/tuning_file.c',
  inspect_sources,
  sim_sources,
  bench_sources,
  c_args: [
    '-DKRM_VERSION="' + meson.project_version() + '"',
    '-DKRM_INSTALLED_LIBRARIES="' + installed_at + '"',
    '-DKRM_CLANG="' + llvm_root / 'bin/clang"',
    bench_argument,
  ],
  include_directories: includes,
  dependencies: [kermes_ops, jansson, libm, libelf, msgpack, threads, zlib, zstd, cc.find_library('dl')],
  link_depends: [libkermes_compiler, libamdhip64_6],
  install: true,
  install_dir: get_option(wheel ? 'libdir' : 'bindir'),
)
