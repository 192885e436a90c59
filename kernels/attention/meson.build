ops_sources += files('attention.c', 'problem.c')

foreach type : ['f16', 'bf16']
  element = '-DELEMENT=KRM_ELEMENT_' + type.to_upper()
  foreach size : ['64', '128']
    variants += [['attention/attention', f'attention_@type@_@size@', [element, '-DHEAD_SIZE=' + size]]]
  endforeach
endforeach
