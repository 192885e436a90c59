vgpu_sources += files(
  'arena.c', 'buffer.c', 'context.c', 'cs.c', 'dmabuf.c', 'driver.c', 'drm.c', 'drm_info.c',
  'fence.c', 'files.c', 'gem.c', 'hardware_queue.c', 'interpose.c', 'interrupts.c', 'jobs.c',
  'kfd.c', 'kfd_events.c', 'kfd_memory.c', 'kfd_queues.c', 'machine.c', 'paths.c', 'sync_file.c',
  'syncobj.c', 'syscalls.c', 'table.c', 'userq.c', 'vm.c',
)
vgpu_dependencies += libdrm.partial_dependency(compile_args: true, includes: true)
