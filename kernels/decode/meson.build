ops_sources += files('decode.c', 'rope.c', 'step.c')

variants += [['decode/rope', 'rope', [], dense_targets]]
caches = {'f16': kernel_targets, 'bf16': kernel_targets, 'e4m3': dense_targets, 'e4m3_fnuz': ['gfx942']}
foreach type, targets : caches
  foreach size : ['64', '128', '256']
    definitions = ['-DCACHE=CACHE_' + type.to_upper(), '-DHEAD_SIZE=' + size]
    # Otherwise uniform branches are laid out as divergent ones, which copies the sums.
    definitions += ['-mllvm', '-structurizecfg-skip-uniform-regions']
    variants += [['decode/decode', f'decode_@type@_@size@', definitions, targets]]
  endforeach
endforeach
