vgpu_engine_sources = files(
  'access.c', 'aql.c', 'family.c', 'launch.c', 'pm4.c', 'pm4_data.c', 'pm4_dispatch.c',
  'pm4_sync.c', 'plants.c', 'poll.c', 'queue.c', 'sdma.c', 'sync.c', '../timeline.c',
) + trace_log_source
vgpu_sources += vgpu_engine_sources
