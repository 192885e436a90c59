# Only code for an exact chip can convert CDNA's fp8.
fp8_targets = ['gfx10-3-generic', 'gfx11-generic', 'gfx12-generic', 'gfx90a', 'gfx942', 'gfx950']

foreach form : ['depth', 'columns', 'quantised']
  shared = ['-DFORM=SKINNY_' + form.to_upper()]
  foreach size, rows : {'small': '1', 'large': '4'}
    variants += [['gemv', f'gemv_@form@_@size@', shared + ['-DROWS=' + rows],
                  form == 'quantised' ? kernel_targets : fp8_targets]]
  endforeach
  foreach size, rows : {'small': '16', 'large': '32'}
    columns = form == 'depth' ? rows : '32'
    variants += [['skinny', f'skinny_@form@_@size@',
                  shared + ['-DROWS=' + rows, '-DCOLUMNS=' + columns]]]
  endforeach
endforeach
