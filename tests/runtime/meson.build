# Each chip of the virtual GPU, and the generic target that covers it.
test_chips = {
  'gfx1030': 'gfx10-3-generic',
  'gfx1100': 'gfx11-generic',
  'gfx1103': 'gfx11-generic',
  'gfx1151': 'gfx11-generic',
  'gfx1201': 'gfx12-generic',
  'gfx90a': '',
  'gfx942': 'gfx9-4-generic',
  'gfx950': 'gfx9-4-generic',
}

# The fixture's code_path() finds these as VARIANT.CHIP.co.
runtime_test_code = []
foreach chip, generic : test_chips
  cpu = '-mcpu=' + chip
  builds = {
    'unlinked': [cpu, '-c'],
    'v5': [cpu, '-mcode-object-version=5'],
    'unoptimised': [cpu, '-O0', '-g'],
  }
  if generic != ''
    builds += {'generic': ['-mcpu=' + generic]}
  endif
  if chip.startswith('gfx9')
    builds += {'preload': [cpu, '-mllvm', '-amdgpu-kernarg-preload-count=16']}
  else
    builds += {'wave64': [cpu, '-mwavefrontsize64']}
  endif
  compiled = {}
  foreach name, flags : builds
    compiled += {name: custom_target(
      input: 'kernels.device.c',
      output: f'@name@.@chip@.co',
      depfile: f'@name@.@chip@.d',
      command: device_compile + flags,
    )}
    runtime_test_code += compiled[name]
  endforeach

  links = {
    'v6': [compiled['unlinked']],
    'sgprs': ['sgprs.s'],
    'linked_pair': ['sgprs.s', compiled['unlinked']],
  }
  foreach name, inputs : links
    runtime_test_code += custom_target(
      input: inputs,
      output: f'@name@.@chip@.co',
      command: [clang, '--target=amdgcn-amd-amdhsa', cpu, '@INPUT@', '-o', '@OUTPUT@'],
    )
  endforeach
  runtime_test_code += custom_target(
    input: 'undefined.device.c',
    output: f'undefined.@chip@.co',
    depfile: f'undefined.@chip@.d',
    command: device_compile + [cpu, '-c'],
  )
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
