ops_sources += files('chips.c', 'gemm.c', 'norm.c', 'problem.c', 'tiled.c', 'tuning.c', 'tuning_file.c')

variants += [['gemm/gemm_reduce', 'gemm_reduce', []]]
foreach type : ['f16', 'bf16', 'f32', 'i8', 'e4m3', 'e5m2']
  foreach size : ['64', '128', '256']
    # fp32 on RDNA keeps LDS busy, and a block reaches it faster from within one CU.
    mode = type == 'f32' ? ['-mcumode'] : []
    # The largest tile needs a matrix unit that has the type.
    targets = ['gfx90a', 'gfx942', 'gfx950']
    targets += size == '256' and type == 'f32' ? [] : ['gfx11-generic', 'gfx12-generic']
    targets += size == '256' ? [] : ['gfx10-3-generic']
    variants += [[
      'gemm/gemm', f'gemm_@type@_@size@',
      ['-DELEMENT=KRM_ELEMENT_' + type.to_upper(), '-DTILE_M=' + size] + mode,
      type.startswith('e') ? fp8_targets : targets,
    ]]
  endforeach
endforeach
