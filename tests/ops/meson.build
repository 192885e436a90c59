reference = static_library('reference', 'reference.c',
  include_directories: includes,
  dependencies: libm,
)

foreach name : ['gemm', 'attention']
  program = executable(name + '_test', name + '_test.c', 'operand.c',
    link_with: reference,
    dependencies: [fixture, kermes_ops, libm],
  )
  test(name, krm, args: ['sim', '--', program], depends: libkermes_vgpu, suite: 'ops', timeout: 300)
endforeach

executable('demo', 'demo.c',
  include_directories: includes,
  link_with: reference,
  dependencies: [kermes_ops, libm],
)
