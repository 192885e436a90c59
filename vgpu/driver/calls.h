/* Every ioctl that the driver model answers: X(name, request, first release, handler).
 * The name is what `krm sim --fail` takes. The request has the newest kernel's size. */
#pragma once

// clang-format off
#define KFD_CALLS(X) \
    X(KFD_GET_VERSION, AMDKFD_IOC_GET_VERSION, 6_1, kfd_get_version) \
    X(KFD_CREATE_QUEUE, UAPI_KFD_CREATE_QUEUE, 6_1, kfd_create_queue) \
    X(KFD_DESTROY_QUEUE, AMDKFD_IOC_DESTROY_QUEUE, 6_1, kfd_destroy_queue) \
    X(KFD_SET_MEMORY_POLICY, AMDKFD_IOC_SET_MEMORY_POLICY, 6_1, kfd_set_memory_policy) \
    X(KFD_GET_CLOCK_COUNTERS, AMDKFD_IOC_GET_CLOCK_COUNTERS, 6_1, kfd_get_clock_counters) \
    X(KFD_GET_PROCESS_APERTURES, AMDKFD_IOC_GET_PROCESS_APERTURES, 6_1, kfd_get_apertures_old) \
    X(KFD_UPDATE_QUEUE, AMDKFD_IOC_UPDATE_QUEUE, 6_1, kfd_update_queue) \
    X(KFD_CREATE_EVENT, AMDKFD_IOC_CREATE_EVENT, 6_1, kfd_create_event) \
    X(KFD_DESTROY_EVENT, AMDKFD_IOC_DESTROY_EVENT, 6_1, kfd_destroy_event) \
    X(KFD_SET_EVENT, AMDKFD_IOC_SET_EVENT, 6_1, kfd_set_event) \
    X(KFD_RESET_EVENT, AMDKFD_IOC_RESET_EVENT, 6_1, kfd_reset_event) \
    X(KFD_WAIT_EVENTS, AMDKFD_IOC_WAIT_EVENTS, 6_1, kfd_wait_events) \
    X(KFD_SET_SCRATCH_BACKING_VA, AMDKFD_IOC_SET_SCRATCH_BACKING_VA, 6_1, kfd_set_scratch_va) \
    X(KFD_GET_TILE_CONFIG, AMDKFD_IOC_GET_TILE_CONFIG, 6_1, kfd_get_tile_config) \
    X(KFD_SET_TRAP_HANDLER, AMDKFD_IOC_SET_TRAP_HANDLER, 6_1, kfd_set_trap_handler) \
    X(KFD_GET_PROCESS_APERTURES_NEW, AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, 6_1, kfd_get_apertures) \
    X(KFD_ACQUIRE_VM, AMDKFD_IOC_ACQUIRE_VM, 6_1, kfd_acquire_vm) \
    X(KFD_ALLOC_MEMORY_OF_GPU, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, 6_1, kfd_alloc_memory) \
    X(KFD_FREE_MEMORY_OF_GPU, AMDKFD_IOC_FREE_MEMORY_OF_GPU, 6_1, kfd_free_memory) \
    X(KFD_MAP_MEMORY_TO_GPU, AMDKFD_IOC_MAP_MEMORY_TO_GPU, 6_1, kfd_map_memory) \
    X(KFD_UNMAP_MEMORY_FROM_GPU, AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, 6_1, kfd_unmap_memory) \
    X(KFD_SET_CU_MASK, AMDKFD_IOC_SET_CU_MASK, 6_1, kfd_set_cu_mask) \
    X(KFD_GET_DMABUF_INFO, AMDKFD_IOC_GET_DMABUF_INFO, 6_1, kfd_get_dmabuf_info) \
    X(KFD_IMPORT_DMABUF, AMDKFD_IOC_IMPORT_DMABUF, 6_1, kfd_import_dmabuf) \
    X(KFD_ALLOC_QUEUE_GWS, AMDKFD_IOC_ALLOC_QUEUE_GWS, 6_1, kfd_alloc_queue_gws) \
    X(KFD_SVM, AMDKFD_IOC_SVM, 6_1, kfd_without_svm) \
    X(KFD_SET_XNACK_MODE, AMDKFD_IOC_SET_XNACK_MODE, 6_1, kfd_without_svm) \
    X(KFD_AVAILABLE_MEMORY, AMDKFD_IOC_AVAILABLE_MEMORY, 6_1, kfd_available_memory) \
    X(KFD_EXPORT_DMABUF, UAPI_KFD_EXPORT_DMABUF, 6_12, kfd_export_dmabuf) \
    X(KFD_RUNTIME_ENABLE, UAPI_KFD_RUNTIME_ENABLE, 6_12, kfd_runtime_enable)

#define DRM_CALLS(X) \
    X(DRM_VERSION, DRM_IOCTL_VERSION, 6_1, drm_get_version) \
    X(DRM_GET_CLIENT, DRM_IOCTL_GET_CLIENT, 6_1, drm_get_client) \
    X(DRM_GET_CAP, DRM_IOCTL_GET_CAP, 6_1, drm_get_capability) \
    X(DRM_GEM_CLOSE, DRM_IOCTL_GEM_CLOSE, 6_1, gem_close) \
    X(DRM_PRIME_HANDLE_TO_FD, DRM_IOCTL_PRIME_HANDLE_TO_FD, 6_1, gem_export) \
    X(DRM_PRIME_FD_TO_HANDLE, DRM_IOCTL_PRIME_FD_TO_HANDLE, 6_1, gem_import) \
    X(DRM_SYNCOBJ_CREATE, DRM_IOCTL_SYNCOBJ_CREATE, 6_1, syncobj_create) \
    X(DRM_SYNCOBJ_DESTROY, DRM_IOCTL_SYNCOBJ_DESTROY, 6_1, syncobj_destroy) \
    X(DRM_SYNCOBJ_HANDLE_TO_FD, UAPI_SYNCOBJ_HANDLE_TO_FD, 6_1, syncobj_export) \
    X(DRM_SYNCOBJ_FD_TO_HANDLE, UAPI_SYNCOBJ_FD_TO_HANDLE, 6_1, syncobj_import) \
    X(DRM_SYNCOBJ_WAIT, DRM_IOCTL_SYNCOBJ_WAIT, 6_1, syncobj_wait) \
    X(DRM_SYNCOBJ_RESET, DRM_IOCTL_SYNCOBJ_RESET, 6_1, syncobj_reset) \
    X(DRM_SYNCOBJ_SIGNAL, DRM_IOCTL_SYNCOBJ_SIGNAL, 6_1, syncobj_signal) \
    X(DRM_SYNCOBJ_TIMELINE_WAIT, DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT, 6_1, syncobj_timeline_wait) \
    X(DRM_SYNCOBJ_QUERY, DRM_IOCTL_SYNCOBJ_QUERY, 6_1, syncobj_query) \
    X(DRM_SYNCOBJ_TRANSFER, DRM_IOCTL_SYNCOBJ_TRANSFER, 6_1, syncobj_transfer) \
    X(DRM_SYNCOBJ_TIMELINE_SIGNAL, DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL, 6_1, syncobj_signal_points) \
    X(DRM_SYNCOBJ_EVENTFD, UAPI_SYNCOBJ_EVENTFD, 6_12, syncobj_eventfd) \
    X(AMDGPU_GEM_CREATE, DRM_IOCTL_AMDGPU_GEM_CREATE, 6_1, gem_create) \
    X(AMDGPU_GEM_MMAP, DRM_IOCTL_AMDGPU_GEM_MMAP, 6_1, gem_mmap_offset) \
    X(AMDGPU_CTX, DRM_IOCTL_AMDGPU_CTX, 6_1, context_operation) \
    X(AMDGPU_BO_LIST, DRM_IOCTL_AMDGPU_BO_LIST, 6_1, bo_list_operation) \
    X(AMDGPU_CS, DRM_IOCTL_AMDGPU_CS, 6_1, cs_submit) \
    X(AMDGPU_INFO, DRM_IOCTL_AMDGPU_INFO, 6_1, drm_info) \
    X(AMDGPU_GEM_METADATA, DRM_IOCTL_AMDGPU_GEM_METADATA, 6_1, gem_metadata) \
    X(AMDGPU_GEM_WAIT_IDLE, DRM_IOCTL_AMDGPU_GEM_WAIT_IDLE, 6_1, gem_wait_idle) \
    X(AMDGPU_GEM_VA, UAPI_GEM_VA, 6_1, gem_va) \
    X(AMDGPU_WAIT_CS, DRM_IOCTL_AMDGPU_WAIT_CS, 6_1, context_wait) \
    X(AMDGPU_GEM_OP, DRM_IOCTL_AMDGPU_GEM_OP, 6_1, gem_operation) \
    X(AMDGPU_GEM_USERPTR, DRM_IOCTL_AMDGPU_GEM_USERPTR, 6_1, gem_userptr) \
    X(AMDGPU_WAIT_FENCES, DRM_IOCTL_AMDGPU_WAIT_FENCES, 6_1, context_wait_fences) \
    X(AMDGPU_VM, DRM_IOCTL_AMDGPU_VM, 6_1, drm_reserve_vmid) \
    X(AMDGPU_FENCE_TO_HANDLE, DRM_IOCTL_AMDGPU_FENCE_TO_HANDLE, 6_1, context_fence_to_handle) \
    X(AMDGPU_USERQ, UAPI_USERQ, 7_0, userq_operation) \
    X(AMDGPU_USERQ_SIGNAL, UAPI_USERQ_SIGNAL, 7_0, userq_signal) \
    X(AMDGPU_USERQ_WAIT, UAPI_USERQ_WAIT, 7_0, userq_wait)

#define DMABUF_CALLS(X) \
    X(DMA_BUF_SYNC, DMA_BUF_IOCTL_SYNC, 6_1, dmabuf_sync) \
    X(DMA_BUF_EXPORT_SYNC_FILE, DMA_BUF_IOCTL_EXPORT_SYNC_FILE, 6_1, dmabuf_export_fences) \
    X(DMA_BUF_IMPORT_SYNC_FILE, DMA_BUF_IOCTL_IMPORT_SYNC_FILE, 6_1, dmabuf_import_fence)

#define SYNC_FILE_CALLS(X) \
    X(SYNC_MERGE, SYNC_IOC_MERGE, 6_1, sync_file_merge) \
    X(SYNC_FILE_INFO, SYNC_IOC_FILE_INFO, 6_1, sync_file_describe)
// clang-format on

#define ALL_CALLS(X) KFD_CALLS(X) DRM_CALLS(X) DMABUF_CALLS(X) SYNC_FILE_CALLS(X)
