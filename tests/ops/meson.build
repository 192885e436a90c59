reference = static_library('reference', 'reference.c', 'attention_reference.c', 'backward_reference.c',
  include_directories: includes,
  dependencies: libm,
)

foreach name, helpers : {
  'gemm': ['gemm_case.c', 'operand.c', 'quantised.c'],
  'skinny': ['gemm_case.c', 'operand.c', 'quantised.c'],
  'attention': ['operand.c'],
  'backward': ['operand.c'],
  'decode': ['decode_case.c', 'operand.c'],
  'layers': ['layers_case.c', 'operand.c'],
  'layers_choice': ['layers_case.c', 'operand.c'],
  'far': [],
}
  program = executable(name + '_test', name + '_test.c', helpers,
    link_with: reference,
    dependencies: [fixture, kermes_ops, libm],
  )
  foreach chip, generic : test_chips
    test(f'@name@ on @chip@', krm,
      args: ['sim', '--chip', chip, '--', program],
      depends: libkermes_vgpu,
      suite: 'ops',
      timeout: 300,
    )
  endforeach
endforeach

grid_test = executable('grid_test', 'grid_test.c', dependencies: [fixture, kermes_ops])
test('large grids', krm,
  args: ['sim', '--chip', 'gfx1201', '--null', '--', grid_test, '--launch-only'],
  depends: libkermes_vgpu,
  suite: 'ops',
)

prepare_test = executable('prepare_test', 'prepare_test.c',
  c_args: get_option('b_sanitize') == 'none' ? [] : '-DSANITIZED',
  export_dynamic: true,
  dependencies: [fixture, kermes_ops],
)
test('prepare', krm, args: ['sim', '--', prepare_test], depends: libkermes_vgpu, suite: 'ops')

executable('demo', 'demo.c',
  include_directories: includes,
  link_with: reference,
  dependencies: [kermes_ops, libm],
)

executable('past_limits', 'past_limits.c', dependencies: [fixture, kermes_ops])
executable('chosen_config', 'chosen_config.c', dependencies: kermes_ops)

foreach chip : ['gfx1030', 'gfx1100', 'gfx1201', 'gfx90a', 'gfx950']
  test(f'the tile example on @chip@', krm,
    args: ['sim', '--chip', chip, '--', gram, gram_code],
    depends: libkermes_vgpu,
    suite: 'ops',
  )
endforeach

executable('bench_op_calls', meson.project_source_root() / 'bench/op_calls.c',
  include_directories: includes,
  dependencies: kermes_ops,
)
