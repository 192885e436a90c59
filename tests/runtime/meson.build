builds = {
  'v6': ['-mcpu=gfx1100', '-mcode-object-version=6'],
  'v5': ['-mcpu=gfx1100', '-mcode-object-version=5'],
  'v4': ['-mcpu=gfx1100', '-mcode-object-version=4'],
  'unlinked': ['-mcpu=gfx1100', '-c'],
  'generic': ['-mcpu=gfx11-generic'],
  'wave64': ['-mcpu=gfx1100', '-mwavefrontsize64'],
  'unoptimised': ['-mcpu=gfx1100', '-O0', '-g'],
  'gfx942': ['-mcpu=gfx942'],
}
test_code = {}
foreach name, flags : builds
  test_code += {name: custom_target(name + '.co',
    input: 'kernels.device.c',
    output: name + '.co',
    depfile: name + '.d',
    command: device_compile + flags,
  )}
endforeach
device_link = [clang, '--target=amdgcn-amd-amdhsa', '-mcpu=gfx1100', '@INPUT@', '-o', '@OUTPUT@']
runtime_test_code = [
  custom_target('sgprs.co', input: 'sgprs.s', output: 'sgprs.co', command: device_link),
  custom_target('linked_pair.co',
    input: ['sgprs.s', test_code['unlinked']],
    output: 'linked_pair.co',
    command: device_link,
  ),
  custom_target('undefined.co',
    input: 'undefined.device.c',
    output: 'undefined.co',
    depfile: 'undefined.d',
    command: device_compile + ['-mcpu=gfx1100', '-c'],
  ),
]
foreach name, code : test_code
  runtime_test_code += code
endforeach

fixture = declare_dependency(
  link_with: static_library('fixture', '../fixture.c', runtime_test_code,
    c_args: '-DTEST_CODE_DIRECTORY="' + meson.current_build_dir() + '"',
    include_directories: includes,
    dependencies: [cmocka, kermes],
  ),
  include_directories: includes,
  dependencies: [cmocka, kermes, threads],
)

foreach name : ['device', 'memory', 'copy', 'launch', 'loader', 'launch_cost']
  program = executable(name + '_test', name + '_test.c',
    c_args: get_option('b_sanitize') == 'none' ? [] : '-DSANITIZED',
    export_dynamic: true,
    dependencies: fixture,
  )
  foreach path : ['userq', 'kfd']
    test(f'@name@ on @path@', krm,
      args: ['sim', '--', program],
      env: ['KRM_PATH=' + path],
      depends: libkermes_vgpu,
      suite: 'runtime',
      timeout: 120,
    )
  endforeach
endforeach
executable('fault_test', 'fault_test.c', dependencies: fixture)
