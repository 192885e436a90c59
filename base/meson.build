core_sources += files('chips.c', 'effects_note.c', 'error.c', 'lock.c', 'process.c', 'trace.c')
trace_log_source = files('trace_log.c')
