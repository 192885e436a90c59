#include "tests/vgpu/driver/drm_rig.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

gpu *open_gpu(int index)
{
    static gpu gpus[8];
    gpu *opened = &gpus[index];
    char path[32];
    uint32_t major, minor;
    snprintf(path, sizeof path, "/dev/dri/renderD%d", 128 + index);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    assert_int_equal(amdgpu_device_initialize(fd, &major, &minor, &opened->device), 0);
    close(fd); /* libdrm's copy keeps the file open */
    opened->fd = amdgpu_device_get_fd(opened->device);
    opened->next_va = KRM_GIB(4);
    assert_int_equal(amdgpu_cs_ctx_create(opened->device, &opened->context), 0);
    return opened;
}

bo map_object(gpu *on, amdgpu_bo_handle object, uint64_t size)
{
    bo made = {.object = object, .va = on->next_va, .size = size};
    on->next_va += size + PAGE;
    assert_int_equal(amdgpu_bo_export(object, amdgpu_bo_handle_type_kms, &made.handle), 0);
    assert_int_equal(
        amdgpu_bo_va_op_raw(on->device, object, 0, size, made.va, ALL_RIGHTS, AMDGPU_VA_OP_MAP), 0);
    amdgpu_bo_cpu_map(object, (void **)&made.words);
    return made;
}

bo make_bo(gpu *on, uint64_t size, uint32_t domain, uint64_t flags)
{
    struct amdgpu_bo_alloc_request request = {
        .alloc_size = size, .preferred_heap = domain, .flags = flags};
    amdgpu_bo_handle object;
    assert_int_equal(amdgpu_bo_alloc(on->device, &request, &object), 0);
    return map_object(on, object, size);
}

uint32_t make_syncobj(const gpu *on)
{
    uint32_t handle;
    assert_int_equal(drmSyncobjCreate(on->fd, 0, &handle), 0);
    return handle;
}

int wait_point(const gpu *on, uint32_t syncobj, uint64_t point, uint64_t deadline_ns)
{
    return -drmSyncobjTimelineWait(on->fd, &syncobj, &point, 1, (int64_t)deadline_ns, 0, NULL);
}

uint64_t query(const gpu *on, uint32_t what)
{
    uint64_t answer = 0;
    assert_int_equal(amdgpu_query_info(on->device, what, sizeof answer, &answer), 0);
    return answer;
}

#define CHUNK(id, data)                                            \
    (struct drm_amdgpu_cs_chunk)                                   \
    {                                                              \
        AMDGPU_CHUNK_ID_##id, sizeof(data) / 4, (uintptr_t)&(data) \
    }

int submit(const gpu *on, submission *job)
{
    job->ip_type = job->ip_type ? job->ip_type : AMDGPU_HW_IP_COMPUTE;
    struct drm_amdgpu_cs_chunk_ib ib = {.va_start = job->ib->va,
                                        .ib_bytes = (uint32_t)(job->end - job->ib->words) * 4,
                                        .ip_type = job->ip_type,
                                        .ring = job->ring};
    struct drm_amdgpu_bo_list_entry entry = {job->listed ? job->listed->handle : 0, 0};
    struct drm_amdgpu_bo_list_in list = {~0u, ~0u, 1, sizeof entry, (uintptr_t)&entry};
    struct drm_amdgpu_cs_chunk chunks[4] = {CHUNK(IB, ib)};
    int count = 1;
    if (job->listed)
        chunks[count++] = CHUNK(BO_HANDLES, list);
    if (job->wait.handle)
        chunks[count++] = CHUNK(SYNCOBJ_TIMELINE_WAIT, job->wait);
    if (job->signal.handle)
        chunks[count++] = CHUNK(SYNCOBJ_TIMELINE_SIGNAL, job->signal);
    return -amdgpu_cs_submit_raw2(on->device, on->context, 0, count, chunks, &job->sequence);
}

int wait_job(const gpu *on, const submission *job, uint64_t timeout_ns)
{
    struct amdgpu_cs_fence fence = {on->context, job->ip_type, 0, job->ring, job->sequence};
    uint32_t finished;
    int error = -amdgpu_cs_query_fence_status(&fence, timeout_ns, 0, &finished);
    return error ? error : finished ? 0 : EBUSY;
}

void run_job(const gpu *on, submission job)
{
    assert_int_equal(submit(on, &job), 0);
    assert_int_equal(wait_job(on, &job, AMDGPU_TIMEOUT_INFINITE), 0);
}
