core_sources += files('chips.c', 'error.c', 'process.c', 'trace.c')
