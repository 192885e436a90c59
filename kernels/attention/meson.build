ops_sources += files('attention.c', 'grid.c', 'problem.c', 'repack.c')

targets = ['gfx10-3-generic', 'gfx11-generic', 'gfx12-generic', 'gfx90a', 'gfx942', 'gfx950']
# RDNA reaches LDS faster from within one CU.
tuning = ['-mcumode']
# CDNA's paired fp32 instructions cannot run beside its matrix unit.
tuning += ['-Xclang', '-target-feature', '-Xclang', '-packed-fp32-ops', '-fno-slp-vectorize']
# Otherwise a branch that a whole wave takes costs copies of what it changes.
tuning += ['-mllvm', '-structurizecfg-skip-uniform-regions']
foreach type : ['f16', 'bf16']
  foreach size : ['32', '64', '80', '96', '128', '192', '256']
    flags = ['-DELEMENT=KRM_ELEMENT_' + type.to_upper(), '-DHEAD_SIZE=' + size]
    variants += [['attention/attention', f'attention_@type@_@size@', flags + tuning, targets]]
  endforeach
endforeach
