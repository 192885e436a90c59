core_sources += files(
  'buffer.c', 'discovery.c', 'gpu.c', 'hardware_queue.c', 'ioctl.c', 'timeline.c',
  'gem.c', 'gem_memory.c', 'userq.c', 'cs.c', 'cs_jobs.c',
  'kfd.c', 'kfd_events.c', 'kfd_memory.c', 'kfd_process.c', 'kfd_topology.c',
)
if cc.has_function('amdgpu_device_initialize2', dependencies: libdrm_amdgpu)
  core_arguments += '-DKRM_LIBDRM_CAN_UNSHARE'
endif
