loader_sources = files(
  'bundle.c', 'code.c', 'descriptors.c', 'effects.c', 'image.c', 'metadata.c', 'occupancy.c',
  'relocate.c', 'symbols.c', 'target.c',
)
core_sources += loader_sources
