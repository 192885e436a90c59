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
  cpu = '--chip=' + chip
  builds = {
    'v6': [cpu],
    'unlinked': [cpu, '--unlinked'],
    'v5': [cpu, '-mcode-object-version=5'],
    'unoptimised': [cpu, '-O0', '-g'],
  }
  if generic != ''
    builds += {'generic': ['--chip=' + generic]}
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

  runtime_test_code += custom_target(
    input: 'ordering.device.c',
    output: f'ordering.@chip@.co',
    depfile: f'ordering.@chip@.d',
    command: device_compile + [cpu],
  )
  runtime_test_code += custom_target(
    input: 'sgprs.s',
    output: f'sgprs.@chip@.co',
    depfile: f'sgprs.@chip@.d',
    command: device_compile + [cpu],
  )
  # Two objects in one, as only a linker makes.
  runtime_test_code += custom_target(
    input: ['sgprs.s', compiled['unlinked']],
    output: f'linked_pair.@chip@.co',
    command: [clang, '--target=amdgcn-amd-amdhsa', '-mcpu=' + chip, '@INPUT@', '-o', '@OUTPUT@'],
  )
  runtime_test_code += custom_target(
    input: 'undefined.device.c',
    output: f'undefined.@chip@.co',
    depfile: f'undefined.@chip@.d',
    command: device_compile + [cpu, '--unlinked'],
  )
endforeach

fixture = declare_dependency(
  link_with: static_library('fixture', '../fixture.c', 'ordering_fixture.c', runtime_test_code,
    c_args: '-DTEST_CODE_DIRECTORY="' + meson.current_build_dir() + '"',
    include_directories: includes,
    dependencies: [cmocka, kermes],
  ),
  include_directories: includes,
  dependencies: [cmocka, kermes, threads],
)

behaviour = []
foreach name : ['device', 'memory', 'sharing', 'copy', 'launch', 'stream', 'loader', 'launch_cost',
                'hazard', 'graph', 'random']
  behaviour += executable(name + '_test', name + '_test.c',
    c_args: {'none': [], 'thread': ['-DSANITIZED', '-DTHREAD_SANITIZED']}.get(
      get_option('b_sanitize'), ['-DSANITIZED']),
    export_dynamic: true,
    dependencies: fixture,
  )
endforeach
fault_test = executable('fault_test', 'fault_test.c', dependencies: fixture)

test('doorbells', krm,
  args: ['sim', '--null', '--',
         executable('doorbell_test', 'doorbell_test.c', '../../tools/bench/steps.c',
                    dependencies: fixture)],
  env: ['KRM_PATH=kfd', 'KRM_PACKETS=', 'TEST_CHIP=gfx1100'],
  depends: libkermes_vgpu,
  suite: 'runtime',
)

sibling_test = executable('sibling_test', 'sibling_test.c',
  c_args: '-DTEST_CODE_DIRECTORY="' + meson.current_build_dir() + '"',
  export_dynamic: true,
  dependencies: [fixture, kermes_ops, libdrm.partial_dependency(compile_args: true)],
)
foreach chip : ['gfx1030', 'gfx1100', 'gfx1151', 'gfx1201']
  test('siblings of ' + chip, krm,
    args: ['sim', '--chip', chip, '--', sibling_test],
    env: ['TEST_CHIP=' + chip],
    depends: libkermes_vgpu,
    suite: 'runtime',
  )
endforeach

# The core is linked in whole, so that its own calls can be made to fail.
wrapped = []
foreach call : ['malloc', 'calloc', 'reallocarray', 'strndup', 'free', 'mmap64', 'munmap',
                'open64', 'fcntl64', 'pthread_create', 'eventfd']
  wrapped += '-Wl,--wrap=' + call
endforeach
core_objects = [libkermes.extract_all_objects(recursive: false), hot.extract_all_objects(recursive: false)]
wrapped_core = declare_dependency(
  sources: files('system_calls.c'),
  compile_args: '-DTEST_CODE_DIRECTORY="' + meson.current_build_dir() + '"',
  link_args: [wrapped, '-rdynamic'],
  include_directories: includes,
  dependencies: [cmocka, core_dependencies],
)
failure_test = executable('failure_test', 'failure_test.c', objects: core_objects, dependencies: wrapped_core)
alias_target('runtime-tests', behaviour, fault_test, failure_test)

# One suite, on every chip and each path that it has, on the oldest and the newest kernel.
each = find_program('run_each.sh')
foreach chip, generic : test_chips
  machines = [['kfd', '', '7.0'], ['cs', '', '7.0']]
  if chip != 'gfx950' # for which 7.0 is the oldest
    machines += [['kfd', '', 'oldest'], ['cs', '', 'oldest']]
  endif
  if chip in ['gfx1100', 'gfx1201']
    machines += [['userq', '', '7.0']]
  endif
  if chip not in ['gfx942', 'gfx950']
    machines += [['kfd', 'aql', 'oldest'], ['kfd', 'aql', '7.0']]
  endif
  foreach machine : machines
    sim = ['sim', '--chip', chip, '--gpus', '2', '--kernel', machine[2]]
    settings = ['KRM_PATH=' + machine[0], 'KRM_PACKETS=' + machine[1], 'TEST_CHIP=' + chip]
    name = ' '.join([chip, machine[0] + (machine[1] == '' ? '' : '+aql'), machine[2]])
    test(name, krm,
      args: sim + ['--', each.full_path(), behaviour],
      env: settings,
      depends: libkermes_vgpu,
      suite: 'runtime',
      timeout: 300,
    )
    if chip == 'gfx1100' or (chip == 'gfx942' and machine[2] == '7.0')
      test(name + ' failing calls', krm,
        args: sim + ['--null', '--', failure_test],
        env: settings,
        depends: [libkermes_vgpu, runtime_test_code],
        suite: 'runtime',
        timeout: 300,
      )
    endif
  endforeach
endforeach
