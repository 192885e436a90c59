loader_test_code = []
foreach chip, generic : test_chips
  cpu = '--chip=' + chip
  loader_test_code += custom_target(
    input: '../runtime/sgprs.s',
    output: f'bare.@chip@.co',
    depfile: f'bare.@chip@.d',
    command: device_compile + [cpu, '-DNO_METADATA'],
  )
  # The assembly has LLVM's own figure for each kernel's occupancy, in a comment.
  modes = {'occupancy': []}
  if not chip.startswith('gfx9')
    modes += {'occupancy_wave64_cu': ['-mwavefrontsize64', '-mcumode']}
  endif
  foreach name, flags : modes
    assembly = custom_target(
      input: 'occupancy.device.c',
      output: f'@name@.@chip@.s',
      depfile: f'@name@.@chip@.d',
      command: device_compile + [cpu, '-S'] + flags,
    )
    loader_test_code += custom_target(
      input: assembly,
      output: f'@name@.@chip@.co',
      depfile: f'@name@.@chip@.co.d',
      command: device_compile + [cpu] + flags,
    )
  endforeach
endforeach

# Each kernel stores the name of its target. Generic ones come first and last, so that neither
# taking the first match nor the last passes for taking the best.
generic_targets = ['gfx10-3-generic', 'gfx11-generic', 'gfx12-generic', 'gfx9-4-generic']
exact_targets = test_chips.keys()
feature_targets = ['gfx90a:xnack+', 'gfx90a:sramecc-', 'gfx942:xnack+', 'gfx942:sramecc-',
                   'gfx950:xnack+', 'gfx950:sramecc-']
fitted_targets = ['gfx90a:sramecc+:xnack-', 'gfx942:sramecc+:xnack-', 'gfx950:sramecc+:xnack-']
named = {}
foreach target : generic_targets + exact_targets + feature_targets + fitted_targets
  name = 'named_' + target.replace('+', '_on').replace(':', '_')
  named += {target: custom_target(
    input: 'named.device.c',
    output: name + '.co',
    depfile: name + '.d',
    command: device_compile + ['--chip=' + target, f'-DTARGET="@target@"'],
  )}
endforeach

# These bundles are clang's own, as other toolchains hand them to the loader.
# By its real path, since it looks for llvm-objcopy beside the name that it was run by.
bundler = run_command(clang, '-print-prog-name=clang-offload-bundler', check: true)

# For each target, append '--targets=' + bundle_kind + TARGET and its '--input='.
bundle_command = [
  find_program(bundler.stdout().strip()), '--type=o', '--output=@OUTPUT@',
  '--targets=host-x86_64-unknown-linux-gnu-', '--input=/dev/null',
]
bundle_kind = 'hipv4-amdgcn-amd-amdhsa--'

every_target = ['gfx11-generic', 'gfx12-generic'] + exact_targets + ['gfx10-3-generic',
                                                                     'gfx9-4-generic']
bundles = {
  'plain': [every_target, []],
  'zstd2': [every_target, ['--compress'], 'COMPRESSED_BUNDLE_FORMAT_VERSION=2'],
  'zstd3': [every_target, ['--compress'], 'COMPRESSED_BUNDLE_FORMAT_VERSION=3'],
  'generic': [generic_targets, []],
  'xnack': [['gfx90a:xnack+', 'gfx942:xnack+', 'gfx950:xnack+'], []],
  'sramecc': [['gfx90a:sramecc-', 'gfx942:sramecc-', 'gfx950:sramecc-'], []],
  'fitted': [fitted_targets + ['gfx9-4-generic'], []],
}
foreach name, bundle : bundles
  entries = []
  inputs = []
  foreach target : bundle[0]
    entries += '--targets=' + bundle_kind + target
    entries += '--input=@INPUT' + inputs.length().to_string() + '@'
    inputs += named[target]
  endforeach
  loader_test_code += custom_target(
    input: inputs,
    output: name + '.bundle',
    command: bundle_command + entries + bundle[1],
    env: bundle.get(2, []),
  )
endforeach

# One source, as each of the languages that <kermes/launch.h> is for.
launch_callers = []
foreach language, standard : {'c': 'c11', 'c++': 'c++17'}
  name = language.replace('+', 'x')
  launch_callers += custom_target(
    input: 'launch_caller.c',
    output: name + '_caller.o',
    depfile: name + '_caller.d',
    command: cc.cmd_array() + [
      '-x', language, '-std=' + standard, '-Wall', '-Wextra', '-Wpedantic', '-Werror', '-O2',
      '-fPIC', '-fno-exceptions',
      '-I', meson.project_source_root() / 'include', '-I', meson.project_source_root(),
      '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
endforeach

foreach name, sources : {'bundle': [], 'bare': [], 'kernel_info': launch_callers}
  program = executable(name + '_test', name + '_test.c', 'files.c', sources, loader_test_code,
    c_args: '-DLOADER_CODE_DIRECTORY="' + meson.current_build_dir() + '"',
    dependencies: [fixture, libelf, zlib],
  )
  foreach chip, generic : test_chips
    test(f'@name@ on @chip@', krm,
      args: ['sim', '--chip', chip, '--', program],
      depends: libkermes_vgpu,
      suite: 'loader',
      timeout: 120,
    )
  endforeach
endforeach
