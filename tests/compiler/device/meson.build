device_library_rig = declare_dependency(
  link_with: static_library('rig', 'rig.c',
    c_args: '-DSOURCE_DIRECTORY="' + meson.current_source_dir() + '"',
    dependencies: [fixture, kermes_compiler],
  ),
  dependencies: [fixture, kermes_compiler, libm],
)
device_library_tests = {}
foreach name : ['library', 'math', 'messages', 'print']
  device_library_tests += {
    name: executable(name + '_test', name + '_test.c', dependencies: device_library_rig),
  }
endforeach

test('messages', device_library_tests['messages'], suite: 'device-library')

# The program, the chip, the path, and a pattern for the tests to leave out.
foreach run : [
  ['library', 'gfx1030', '', []],
  ['library', 'gfx1100', '', []],
  ['library', 'gfx1151', '', ['other_flags']],
  ['library', 'gfx1201', '', ['other_flags']],
  ['library', 'gfx90a', '', ['other_flags']],
  ['library', 'gfx942', '', []],
  ['library', 'gfx950', '', ['other_flags']],
  ['math', 'gfx1030', '', []],
  ['math', 'gfx1100', '', []],
  ['math', 'gfx942', '', []],
  ['print', 'gfx1100', 'userq', []],
  ['print', 'gfx942', 'kfd', []],
  ['print', 'gfx1030', 'cs', ['overflow*']],
  ['print', 'gfx1201', 'kfd', ['overflow*']],
  ['print', 'gfx90a', 'cs', ['overflow*']],
]
  test(run[0] + ' on ' + run[1], krm,
    args: ['sim', '--chip', run[1], '--', device_library_tests[run[0]], run[3]],
    env: ['KRM_PATH=' + run[2]],
    depends: libkermes_vgpu,
    suite: 'device-library',
    timeout: 300,
  )
endforeach
