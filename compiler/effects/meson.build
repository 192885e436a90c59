effects_sources = files(
  'arguments.c', 'assembly.c', 'calls.c', 'graph.c', 'halves.c', 'instructions.c', 'intrinsics.c',
  'memory.c', 'note.c', 'numbers.c', 'paths.c', 'prove.c', 'retries.c', 'seal.c', 'span.c',
  'values.c', '../../base/effects_note.c',
)
