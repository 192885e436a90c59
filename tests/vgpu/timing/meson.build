timing_microkernel = static_library('timing-microkernel', 'microkernel.c',
  c_args: [
    '-DASSEMBLER="@0@"'.format(find_program('llvm-mc-22').full_path()),
    '-DOBJCOPY="@0@"'.format(find_program('llvm-objcopy-22').full_path()),
  ],
  include_directories: includes,
  dependencies: libdrm,
)

foreach name : ['cores', 'memory', 'dispatch', 'sampling', 'instructions']
  test('timing ' + name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: timing_microkernel,
      link_whole: shader_rig_library,
      include_directories: includes,
      dependencies: [vgpu_timing, libelf, cmocka],
    ),
    suite: 'timing',
    timeout: 120,
  )
endforeach
