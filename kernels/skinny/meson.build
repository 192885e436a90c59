ops_sources += files('quantised.c', 'skinny.c')

# Only code for an exact chip can convert CDNA's fp8.
dense_targets = ['gfx10-3-generic', 'gfx11-generic', 'gfx12-generic', 'gfx90a', 'gfx942', 'gfx950']

# Each quantised format is a variant, so that the simple ones take fewer registers.
foreach weights : ['depth', 'columns', 'q4_0', 'q8_0', 'q4_k', 'q6_k']
  upper = weights.to_upper()
  quantised = weights.startswith('q')
  form = quantised ? ['-DFORM=SKINNY_QUANTISED', f'-DFORMAT=KRM_@upper@'] : [f'-DFORM=SKINNY_@upper@']
  foreach size, large : {'small': 'false', 'large': 'true'}
    definitions = form + ['-DLARGE=' + large]
    variants += [
      ['skinny/gemv', f'gemv_@weights@_@size@', definitions, quantised ? kernel_targets : dense_targets],
      ['skinny/skinny', f'skinny_@weights@_@size@', definitions],
    ]
  endforeach
endforeach
