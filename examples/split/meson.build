split_product = declare_dependency(
  link_with: static_library('product', 'product.c', dependencies: kermes_ops),
  dependencies: [kermes_ops, libm],
)
executable('gpus', 'gpus.c', dependencies: split_product)

mpi = dependency('mpi', language: 'c', required: false, include_type: 'system')
if mpi.found()
  executable('ranks', 'ranks.c', dependencies: [split_product, mpi])
endif
