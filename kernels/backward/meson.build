ops_sources += files('backward.c', 'plan.c', 'problem.c')

foreach job : ['delta', 'sum']
  variants += [[f'backward/backward_@job@', f'backward_@job@', []]]
endforeach

targets = ['gfx10-3-generic', 'gfx11-generic', 'gfx12-generic', 'gfx90a', 'gfx942', 'gfx950']
# RDNA reaches LDS faster from within one CU.
tuning = ['-mcumode']
# CDNA's paired fp32 instructions cannot run beside its matrix unit.
tuning += ['-Xclang', '-target-feature', '-Xclang', '-packed-fp32-ops', '-fno-slp-vectorize']
# Otherwise what each role's branch holds stays live through the other's.
tuning += ['-mllvm', '-structurizecfg-skip-uniform-regions']
foreach type : ['f16', 'bf16']
  flags = ['-DELEMENT=KRM_ELEMENT_' + type.to_upper()]
  foreach size : ['32', '64', '96', '128', '256']
    sized = flags + ['-DHEAD_SIZE=' + size]
    variants += [['backward/backward', f'backward_@type@_@size@', sized + tuning, targets]]
    if size in ['64', '128']
      variants += [['backward/backward_dq', f'backward_dq_@type@_@size@', sized, targets]]
    endif
  endforeach
endforeach
