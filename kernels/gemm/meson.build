ops_sources += files('access.c', 'chips.c', 'cut.c', 'gemm.c', 'norm.c', 'problem.c', 'tiled.c', 'tuning.c', 'tuning_file.c')

variants += [['gemm/gemm_reduce', 'gemm_reduce', []]]
foreach type : ['f16', 'bf16', 'f32', 'i8', 'e4m3', 'e5m2']
  foreach size : ['64', '128', '256']
    # fp32 on RDNA keeps LDS busy, and a block reaches it faster from within one CU.
    mode = type == 'f32' ? ['-mcumode'] : []
    targets = ['gfx90a', 'gfx942', 'gfx950', 'gfx11-generic', 'gfx12-generic']
    # RDNA2 multiplies too slowly to gain from the largest tile.
    targets += size == '256' ? [] : ['gfx10-3-generic']
    variants += [[
      'gemm/gemm', f'gemm_@type@_@size@',
      ['-DELEMENT=KRM_ELEMENT_' + type.to_upper(), '-DTILE_M=' + size] + mode,
      type.startswith('e') ? fp8_targets : targets,
    ]]
  endforeach
endforeach
# Only gfx942 gains much from a tile between its two smaller ones.
foreach type : ['f16', 'bf16']
  variants += [[
    'gemm/gemm', f'gemm_@type@_128x64',
    ['-DELEMENT=KRM_ELEMENT_' + type.to_upper(), '-DTILE_M=128', '-DTILE_N=64'],
    ['gfx942'],
  ]]
endforeach
