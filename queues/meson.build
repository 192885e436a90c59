core_sources += files(
  'dispatch.c', 'queue.c', 'ring.c', 'scratch.c', 'timeline.c', 'transfer.c', 'transport.c',
)
