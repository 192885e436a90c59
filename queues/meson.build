core_sources += files(
  'dispatch.c', 'emitter.c', 'hazards.c', 'news.c', 'ordering.c', 'queue.c', 'recorder.c',
  'replay.c', 'ring.c', 'scratch.c', 'steering.c', 'timeline.c', 'tracing.c', 'transfer.c',
  'transport.c',
)
