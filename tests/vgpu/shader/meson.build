# The same list as in variants.h.
shader_variants = [
  ['gfx1030', '32'], ['gfx1030', '64'], ['gfx1100', '32'], ['gfx1100', '64'], ['gfx1103', '32'],
  ['gfx1151', '32'], ['gfx1201', '32'], ['gfx1201', '64'], ['gfx90a', '64'], ['gfx942', '64'],
  ['gfx950', '64'],
]

# Our compiler avoids these, and others use them.
register_halves = ['-Xclang', '-target-feature', '-Xclang', '+real-true16']
# It also keeps a barrier's waits in loops, and test_mutations.c needs code with none to spare.
plain_compile = [
  clang, '--target=amdgcn-amd-amdhsa', '-nogpulib', '-ffreestanding', '-std=c23', '-O3',
  '-I', meson.project_source_root() / 'include', '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@',
]
shader_test_kernels = []
foreach source : ['cases', 'formats', 'gemm']
  foreach variant : shader_variants
    name = '-'.join(source, variant[0], variant[1])
    command = device_compile + ['-g', '--chip=' + variant[0]]
    if source == 'gemm'
      command = plain_compile + ['-g', '-mcpu=' + variant[0]]
    endif
    shader_test_kernels += custom_target(
      input: source + '.device.c',
      output: name + '.co',
      depfile: name + '.d',
      command: command +
        (variant[0].startswith('gfx11') ? register_halves : []) +
        (variant[1] == '64' ? ['-mwavefrontsize64', '-DWAVE64'] : []),
    )
  endforeach
endforeach

shader_rig_library = static_library('shader-rig', 'rig.c', 'gemm.c', vgpu_chip_source,
  include_directories: includes,
  dependencies: [libelf, libdrm],
  pic: true,
)
shader_rig = declare_dependency(
  sources: shader_test_kernels,
  link_whole: shader_rig_library,
  include_directories: includes,
  compile_args: '-DKERNEL_DIRECTORY="@0@"'.format(meson.current_build_dir()),
  dependencies: [vgpu_shader, libelf],
)

foreach name : ['checks', 'formats', 'kernels', 'mutations']
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: [shader_rig, cmocka])
  test('shader ' + name, program, suite: 'shader', timeout: 120)
  # The versions of the interpreter that older CPUs get.
  foreach host : name in ['formats', 'kernels'] ? ['avx2', 'baseline'] : []
    test('shader @0@ on @1@'.format(name, host), program,
      env: {'KRM_SIM_HOST': host},
      suite: 'shader',
      timeout: 120,
    )
  endforeach
endforeach

shader_targets = []
foreach variant : shader_variants
  shader_targets += '-'.join(variant)
endforeach
test('shader random kernels', find_program('random_kernels.py'),
  args: [
    executable('compare_kernels', 'compare_kernels.c', dependencies: shader_rig),
    shader_targets, '--clang', clang.full_path(),
  ],
  suite: 'shader',
  timeout: 300,
)

executable('sweep', 'sweep.c', dependencies: shader_rig)
shared_module('shader-rig-python', dependencies: shader_rig, build_by_default: false)

benchmark('virtual GPU',
  executable('bench_vgpu', meson.project_source_root() / 'bench/vgpu.c', dependencies: shader_rig),
  timeout: 300,
)
