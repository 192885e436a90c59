custom_target('saxpy.co',
  input: 'saxpy_kernel.c',
  output: 'saxpy.co',
  depfile: 'saxpy.d',
  command: device_compile + ['--chip=gfx1100'],
  build_by_default: true,
)
executable('saxpy', 'saxpy.c', dependencies: kermes)
