executable('llm',
  'llm.c', 'transformer.c', 'weights.c', 'config.c', 'safetensors.c', 'tokenizer.c', 'support.c',
  dependencies: [kermes_ops, jansson, libm],
)
configure_file(input: 'tokenizer.py', output: 'tokenizer.py', copy: true)
