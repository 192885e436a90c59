core_sources += files('code.c', 'descriptors.c', 'image.c', 'metadata.c', 'relocate.c', 'symbols.c')
