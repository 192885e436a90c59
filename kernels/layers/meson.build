ops_sources += files('call.c', 'elementwise.c', 'logits.c', 'norm.c')

# Only code for an exact chip can use CDNA's instructions that convert to fp8 and bf16.
foreach name : ['arithmetic', 'convert', 'norm', 'softmax']
  variants += [['layers/' + name, name, [], dense_targets]]
endforeach
foreach name : ['sample', 'summary', 'transpose']
  variants += [['layers/' + name, name, []]]
endforeach
