core_sources += files('queue.c', 'recorder.c', 'scratch.c', 'steering.c', 'tracing.c')
hot_sources += files(
  'dispatch.c', 'emitter.c', 'hazards.c', 'news.c', 'ordering.c', 'pointers.c', 'replay.c', 'ring.c',
  'timeline.c', 'transfer.c', 'transport.c',
)
