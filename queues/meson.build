core_sources += files('copy.c', 'dispatch.c', 'queue.c', 'scratch.c', 'timeline.c')
