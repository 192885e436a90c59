# The device library's functions, as bitcode for no chip in particular. Plain clang builds them,
# since our compiler needs them.
libclc_code = libclc.get_variable('libexecdir') / 'amdgcn-amd-amdhsa.bc'
device_library_parts = []
foreach name, flags : {
  'math': ['-Xclang', '-mlink-builtin-bitcode', '-Xclang', libclc_code],
  'print': [],
}
  device_library_parts += custom_target(
    input: name + '.device.c',
    output: name + '.bc',
    depfile: name + '.d',
    command: [
      clang, '--target=amdgcn-amd-amdhsa', '-nogpulib', '-ffreestanding', '-nostdlibinc',
      '-std=c23', '-O2', '-fvisibility=hidden', '-Wall', '-Wextra', '-Werror', flags,
      '-Xclang', '-mcode-object-version=none',
      '-I', meson.project_source_root() / 'include', '-I', meson.project_source_root(),
      '-MD', '-MF', '@DEPFILE@', '-c', '-emit-llvm', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
endforeach
device_library_sources = files('accurate_math.c', 'foreign.c', 'workarounds.c')
