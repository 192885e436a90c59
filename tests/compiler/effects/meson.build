run_kernels = executable('run_kernels', 'run_kernels.c', loader_sources,
  files('../../../base/chips.c', '../../../base/effects_note.c', '../../../base/error.c',
        '../../../compiler/bytes.c'),
  include_directories: includes,
  link_with: shader_rig_library,
  dependencies: [vgpu_shader, libelf, msgpack, zlib, zstd],
)

foreach target : ['gfx1100-32-O3', 'gfx1100-32-O0', 'gfx1030-64-O1', 'gfx1201-32-O2',
                  'gfx942-64-O3', 'gfx942-64-O0']
  test('random effects on ' + target, find_program('random_effects.py'),
    args: [krm_cc, run_kernels, target],
    suite: 'effects',
    timeout: 120,
  )
endforeach
