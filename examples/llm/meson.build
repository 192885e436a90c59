executable('llm',
  'llm.c', 'transformer.c', 'weights.c', 'config.c', 'safetensors.c', 'tokenizer.c', 'support.c',
  dependencies: [kermes_ops, jansson, libm],
)
fs.copyfile('tokenizer.py')
