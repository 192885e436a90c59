# krm looks for its libraries relative to itself, so that an installation can be moved.
installed_at = get_option('libdir')
foreach _ : get_option('bindir').split('/')
  installed_at = '..' / installed_at
endforeach
if wheel
  installed_at = '.'
elif fs.is_absolute(get_option('bindir'))
  installed_at = get_option('prefix') / get_option('libdir')
endif

krm_sources = files(
  'fallback.c', 'info.c', 'main.c', 'output.c', 'sysfs.c',
  'cc/compile.c', 'cc/command.c', 'cc/flags.c', 'cc/program.c',
  'hip/command.c', 'hip/check.c',
  'child.c', 'trace/command.c', 'trace/output.c',
)
krm_arguments = [
  '-DKRM_VERSION="' + meson.project_version() + '"',
  '-DKRM_INSTALLED_LIBRARIES="' + installed_at + '"',
  '-DKRM_CLANG="' + llvm_root / 'bin/clang"',
]
krm_dependencies = [
  kermes, jansson, libdl, libelf, libm, msgpack, threads, zlib, zstd,
  libdrm.partial_dependency(compile_args: true),
]

# `krm inspect` has its own copy of the loader and the disassembler, which no library exports.
krm_sources += loader_sources + files(
  'inspect/command.c', 'inspect/code.c', 'inspect/effects.c', 'inspect/json.c', 'inspect/object.c',
  'inspect/text.c', '../base/chips.c', '../base/effects_note.c', '../compiler/bytes.c',
  '../vgpu/shader/code_lock.c', '../vgpu/shader/disassembler.c', '../vgpu/shader/isa.c',
)

krm_sources += files(
  'sim/command.c', 'sim/options.c', 'sim/report.c', 'sim/sysfs.c', 'sim/constants.c', 'sim/timing.c',
  '../vgpu/chip.c', '../vgpu/driver/machine.c', '../vgpu/timing/constants.c',
)

krm_sources += files(
  'doctor/command.c', 'doctor/findings.c', 'doctor/gpus.c', 'doctor/machine.c', 'doctor/nodes.c',
  'doctor/paths.c',
)

# The commands that run kernels of ours.
if with['ops']
  subdir('bench')
  subdir('selftest')
  krm_sources += bench_sources + selftest_sources + files(
    'arrays/command.c', 'arrays/attention.c', 'arrays/gemm.c', 'arrays/npy.c',
    'tune/command.c', 'tune/store.c', 'tune/time.c', '../kernels/gemm/tuning_file.c',
  )
  krm_arguments += ['-DKRM_WITH_OPS', bench_argument]
  krm_dependencies += kermes_ops
endif

krm = executable('krm', krm_sources,
  c_args: krm_arguments,
  include_directories: includes,
  dependencies: krm_dependencies,
  link_depends: krm_opens,
  install: true,
  install_dir: get_option(wheel ? 'libdir' : 'bindir'),
  install_rpath: wheel ? '' : '$ORIGIN' / installed_at,
)

if not wheel and not meson.is_cross_build()
  custom_target(
    input: 'krm.1.in',
    output: 'krm.1',
    command: [find_program('write_manual.py'), krm, '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
