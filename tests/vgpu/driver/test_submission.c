/* Sync objects, classic submission and user queues, against drm_syncobj.c, amdgpu_cs.c,
 * amdgpu_ctx.c and amdgpu_userq.c. */
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/sync_file.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/vgpu/driver/drm_rig.h"

#define FOR_EVER AMDGPU_TIMEOUT_INFINITE

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

static uint64_t reached(const gpu *on, uint32_t timeline, uint32_t flags)
{
    uint64_t point;
    assert_int_equal(drmSyncobjQuery2(on->fd, &timeline, &point, 1, flags), 0);
    return point;
}

static bo make_page(gpu *on)
{
    return make_bo(on, PAGE, GTT, ALWAYS_VALID);
}

/* A job that ends when the host stores 1 in word 0 of `gate`. */
static submission gated_job(const bo *ib, const bo *gate)
{
    return (submission){.ib = ib, .end = pm4_wait_equal(ib->words, gate->va, 1)};
}

static void binary_sync_objects(void **state)
{
    (void)state;
    const gpu *on = open_gpu(0);
    uint32_t handles[2] = {make_syncobj(on), make_syncobj(on)}, first, copy;
    unsigned for_submit = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT;
    assert_int_equal(wait_point(on, handles[0], 0, 0), EINVAL);
    assert_int_equal(wait_point(on, 77, 0, 0), ENOENT);
    uint64_t deadline = now_ns() + 5000000;
    assert_int_equal(drmSyncobjWait(on->fd, handles, 2, (int64_t)deadline, for_submit, NULL),
                     -ETIME);
    assert_true(now_ns() >= deadline);
    int fd;
    assert_int_equal(drmSyncobjHandleToFD(on->fd, handles[1], &fd), 0);
    assert_int_equal(drmSyncobjFDToHandle(on->fd, fd, &copy), 0);
    assert_int_equal(drmSyncobjSignal(on->fd, &copy, 1), 0);
    assert_int_equal(drmSyncobjWait(on->fd, handles, 2, 0, for_submit, &first), 0);
    assert_int_equal(first, 1);
    assert_int_equal(
        drmSyncobjWait(on->fd, handles, 2, 0, for_submit | DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL, NULL),
        -ETIME);
    assert_int_equal(drmSyncobjReset(on->fd, &copy, 1), 0);
    assert_int_equal(wait_point(on, handles[1], 0, 0), EINVAL);
    assert_int_equal(drmSyncobjDestroy(on->fd, copy), 0);
    assert_call(EINVAL, on->fd, DRM_IOCTL_SYNCOBJ_DESTROY,
                &(struct drm_syncobj_destroy){.handle = copy});
}

static void a_timeline_point_waits_for_all_before_it(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    bo ib = make_page(on), gate = make_page(on);
    uint32_t timeline = make_syncobj(on), binary = make_syncobj(on);
    assert_int_equal(drmSyncobjTimelineSignal(on->fd, &timeline, &(uint64_t){3}, 1), 0);
    submission job = gated_job(&ib, &gate);
    job.signal = (struct drm_amdgpu_cs_chunk_syncobj){timeline, 0, 5};
    assert_int_equal(submit(on, &job), 0);
    assert_int_equal(drmSyncobjTimelineSignal(on->fd, &timeline, &(uint64_t){9}, 1), 0);
    assert_int_equal(reached(on, timeline, 0), 3);
    assert_int_equal(reached(on, timeline, DRM_SYNCOBJ_QUERY_FLAGS_LAST_SUBMITTED), 9);
    assert_int_equal(wait_point(on, timeline, 3, 0), 0);
    assert_int_equal(wait_point(on, timeline, 4, 0), ETIME);
    assert_int_equal(wait_point(on, timeline, 9, 0), ETIME);
    assert_int_equal(wait_point(on, timeline, 10, 0), EINVAL);

    int file, event = eventfd(0, 0), later = eventfd(0, 0);
    assert_int_equal(drmSyncobjTransfer(on->fd, binary, 0, timeline, 9, 0), 0);
    assert_int_equal(drmSyncobjExportSyncFile(on->fd, binary, &file), 0);
    assert_call(0, on->fd, UAPI_SYNCOBJ_EVENTFD,
                &(struct uapi_syncobj_eventfd){timeline, 0, 5, event, 0});
    assert_call(0, on->fd, UAPI_SYNCOBJ_EVENTFD,
                &(struct uapi_syncobj_eventfd){timeline, 0, 11, later, 0});
    assert_call(EINVAL, on->fd, UAPI_SYNCOBJ_EVENTFD,
                &(struct uapi_syncobj_eventfd){timeline, 0, 5, file, 0});
    struct sync_merge_data merged = {.fd2 = file};
    assert_call(0, file, SYNC_IOC_MERGE, &merged);
    assert_false(is_readable(file, 0) || is_readable(event, 0) || is_readable(merged.fence, 0));
    gate.words[0] = 1;
    assert_true(is_readable(file, -1) && is_readable(event, -1) && is_readable(merged.fence, -1));
    assert_int_equal(reached(on, timeline, 0), 9);
    struct sync_file_info info = {0};
    assert_call(0, file, SYNC_IOC_FILE_INFO, &info);
    assert_int_equal(info.status, 1);
    assert_false(is_readable(later, 0));
    assert_int_equal(drmSyncobjTimelineSignal(on->fd, &timeline, &(uint64_t){11}, 1), 0);
    assert_true(is_readable(later, 0));
}

static void jobs_wait_for_other_rings(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    bo ib = make_page(on), copy_ib = make_page(on), free_ib = make_page(on), data = make_page(on);
    uint32_t timeline = make_syncobj(on);
    submission producer = gated_job(&ib, &data);
    producer.end = pm4_write((uint32_t *)producer.end, data.va + 64, 21);
    producer.signal = (struct drm_amdgpu_cs_chunk_syncobj){timeline, 0, 1};
    /* SDMA's linear copy, of four bytes. */
    uint32_t copy[] = {1, 3, 0, (uint32_t)data.va + 64, 1, (uint32_t)data.va + 128, 1, 0};
    submission consumer = {.ib = &copy_ib,
                           .end = mempcpy(copy_ib.words, copy, sizeof copy),
                           .ip_type = AMDGPU_HW_IP_DMA,
                           .wait = producer.signal};
    assert_int_equal(submit(on, &consumer), EINVAL); /* the point is not submitted yet */
    assert_int_equal(submit(on, &producer), 0);
    assert_int_equal(submit(on, &consumer), 0);
    run_job(on, (submission){
                    .ib = &free_ib, .end = pm4_write(free_ib.words, data.va + 256, 1), .ring = 1});
    linger();
    assert_int_equal(wait_job(on, &consumer, 0), EBUSY);
    data.words[0] = 1;
    assert_int_equal(wait_job(on, &consumer, FOR_EVER), 0);
    assert_int_equal(data.words[32], 21);
}

static void libdrm_submits_with_a_list_and_a_user_fence(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    bo ib = make_bo(on, PAGE, GTT, 0), data = make_bo(on, PAGE, VRAM, 0), fence = make_page(on);
    struct amdgpu_cs_ib_info info = {.ib_mc_address = ib.va};
    info.size = (uint32_t)(pm4_write(ib.words, data.va, 8) - ib.words);
    struct amdgpu_cs_request request = {.ip_type = AMDGPU_HW_IP_COMPUTE,
                                        .number_of_ibs = 1,
                                        .ibs = &info,
                                        .fence_info = {fence.object, 2}};
    assert_int_equal(amdgpu_bo_list_create(on->device, 2,
                                           (amdgpu_bo_handle[]){ib.object, data.object}, NULL,
                                           &request.resources),
                     0);
    for (int i = 0; i < 100; i++) /* more than a ring holds */
        assert_int_equal(amdgpu_cs_submit(on->context, 0, &request, 1), 0);
    bool busy;
    assert_int_equal(amdgpu_bo_wait_for_idle(data.object, FOR_EVER, &busy), 0);
    assert_false(busy);
    assert_int_equal(data.words[0], 8);
    assert_int_equal(fence.words[4], 100);
    submission job = {.ip_type = AMDGPU_HW_IP_COMPUTE, .sequence = 1};
    assert_int_equal(wait_job(on, &job, 0), 0);
    job.sequence = 101;
    assert_int_equal(wait_job(on, &job, 0), EINVAL);
    request.ring = 4;
    assert_int_equal(amdgpu_cs_submit(on->context, 0, &request, 1), -EINVAL);
    request.ring = 0;
    amdgpu_bo_list_destroy(request.resources);
}

static void an_unlisted_buffer_is_reported(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    bo ib = make_page(on), data = make_bo(on, PAGE, GTT, 0);
    submission job = {.ib = &ib, .end = pm4_write(ib.words, data.va, 1), .listed = &data};
    run_job(on, job);
    job.listed = NULL;
    run_job(on, job);
}

static void freeing_waits_for_submitted_jobs(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    bo ib = make_page(on), gate = make_page(on), doomed = make_bo(on, PAGE, VRAM, ALWAYS_VALID);
    doomed.words[0] = 31;
    submission job = gated_job(&ib, &gate);
    job.end = pm4_copy_word((uint32_t *)job.end, gate.va + 64, doomed.va);
    assert_int_equal(submit(on, &job), 0);
    amdgpu_bo_free(doomed.object);
    assert_int_equal(query(on, AMDGPU_INFO_VRAM_USAGE), PAGE);
    gate.words[0] = 1;
    assert_int_equal(wait_job(on, &job, FOR_EVER), 0);
    assert_int_equal(gate.words[16], 31);
    assert_int_equal(query(on, AMDGPU_INFO_VRAM_USAGE), 0);
}

static uint32_t export_bo(const bo *shared)
{
    uint32_t fd;
    assert_int_equal(amdgpu_bo_export(shared->object, amdgpu_bo_handle_type_dma_buf_fd, &fd), 0);
    return fd;
}

static bo import_bo(gpu *on, uint32_t fd)
{
    struct amdgpu_bo_import_result result;
    assert_int_equal(amdgpu_bo_import(on->device, amdgpu_bo_handle_type_dma_buf_fd, fd, &result),
                     0);
    return map_object(on, result.buf_handle, PAGE);
}

static void a_shared_buffer_carries_fences(void **state)
{
    (void)state;
    gpu *first = open_gpu(0), *second = open_gpu(1);
    bo ib = make_page(first), gate = make_page(first), shared = make_bo(first, PAGE, GTT, 0);
    uint32_t fd = export_bo(&shared);
    bo imported = import_bo(second, fd), other_ib = make_page(second);
    submission writer = gated_job(&ib, &gate);
    writer.end = pm4_write((uint32_t *)writer.end, shared.va, 17);
    writer.listed = &shared;
    submission reader = {.ib = &other_ib,
                         .listed = &imported,
                         .end = pm4_copy_word(other_ib.words, imported.va + 4, imported.va)};
    assert_int_equal(submit(first, &writer) | submit(second, &reader), 0);
    struct dma_buf_export_sync_file fences = {.flags = DMA_BUF_SYNC_READ};
    assert_call(0, (int)fd, DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &fences);
    linger();
    assert_false(is_readable(fences.fd, 0));
    gate.words[0] = 1;
    assert_true(is_readable(fences.fd, -1));
    assert_int_equal(shared.words[1], 17);
}

static uint64_t reset_flags(const gpu *on)
{
    uint64_t flags;
    assert_int_equal(amdgpu_cs_query_reset_state2(on->context, &flags), 0);
    return flags;
}

/* The job fails, the one behind it too, and only a new context can submit. */
static void expect_guilt(gpu *on, submission job)
{
    bo ib = make_page(on), data = make_page(on);
    submission behind = {.ib = &ib, .end = pm4_write(ib.words, data.va, 1)};
    assert_int_equal(reset_flags(on), 0);
    assert_int_equal(submit(on, &job), 0);
    int error = submit(on, &behind);
    assert_int_equal(error ? error : wait_job(on, &behind, FOR_EVER), ECANCELED);
    assert_int_equal(wait_job(on, &job, FOR_EVER), ETIME);
    assert_int_equal(data.words[0], 0);
    assert_int_equal(reset_flags(on),
                     AMDGPU_CTX_QUERY2_FLAGS_RESET | AMDGPU_CTX_QUERY2_FLAGS_GUILTY);
    assert_int_equal(submit(on, &behind), ECANCELED);
    assert_int_equal(amdgpu_cs_ctx_free(on->context), 0);
    assert_int_equal(amdgpu_cs_ctx_create(on->device, &on->context), 0);
    run_job(on, behind);
    assert_int_equal(data.words[0], 1);
}

static void expect_fault_at(const gpu *on, uint64_t page)
{
    struct uapi_gpuvm_fault fault;
    assert_int_equal(amdgpu_query_info(on->device, UAPI_INFO_GPUVM_FAULT, sizeof fault, &fault), 0);
    assert_int_equal(fault.addr, page);
    assert_true(fault.status & 1 << 18); /* a write */
}

static void a_fault_makes_the_context_guilty(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    bo ib = make_page(on);
    expect_guilt(on, (submission){.ib = &ib, .end = pm4_write(ib.words, 0x7777040, 1)});
    expect_fault_at(on, 0x7777000);
}

static void a_stuck_job_times_out(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    bo ib = make_page(on), gate = make_page(on);
    expect_guilt(on, gated_job(&ib, &gate));
}

static void a_reset_cancels_jobs_and_loses_vram(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    bo ib = make_page(on), gate = make_page(on), vram = make_bo(on, PAGE, VRAM, 0);
    vram.words[0] = gate.words[1] = 5;
    submission job = gated_job(&ib, &gate);
    assert_int_equal(submit(on, &job), 0);
    close(open(RECOVER_PATH, O_RDONLY));
    assert_int_equal(wait_job(on, &job, FOR_EVER), ECANCELED);
    assert_int_equal(reset_flags(on),
                     AMDGPU_CTX_QUERY2_FLAGS_RESET | AMDGPU_CTX_QUERY2_FLAGS_VRAMLOST);
    assert_int_equal(query(on, AMDGPU_INFO_VRAM_LOST_COUNTER), 1);
    assert_int_equal(submit(on, &job), ECANCELED);
    assert_true(vram.words[0] != 5 && gate.words[1] == 5);
}

/* User queues */

typedef struct user_queue {
    bo ring, read_pointer, write_pointer, eop;
    _Atomic uint64_t *bell;
    uint64_t descriptor;
    uint32_t id, *end;
} user_queue;

static union uapi_userq describe_queue(gpu *on, user_queue *queue)
{
    *queue = (user_queue){.ring = make_page(on)};
    queue->read_pointer = make_page(on);
    queue->write_pointer = make_page(on);
    queue->eop = make_page(on);
    bo doorbell = make_bo(on, PAGE, UAPI_GEM_DOMAIN_DOORBELL, 0);
    queue->bell = (_Atomic uint64_t *)doorbell.words + 4;
    queue->descriptor = queue->eop.va;
    queue->end = queue->ring.words;
    return (union uapi_userq){.in = {UAPI_USERQ_CREATE, 0, AMDGPU_HW_IP_COMPUTE, doorbell.handle, 4,
                                     0, queue->ring.va, PAGE, queue->read_pointer.va,
                                     queue->write_pointer.va, (uintptr_t)&queue->descriptor,
                                     sizeof queue->descriptor}};
}

static void create_queue(const gpu *on, user_queue *queue, union uapi_userq args)
{
    assert_call(0, on->fd, UAPI_USERQ, &args);
    queue->id = args.out.queue_id;
}

/* As IGT's user_queue_submit: PROTECTED_FENCE_SIGNAL, the write pointer, the doorbell, the ioctl.
 */
static uint32_t ring_and_signal(const gpu *on, user_queue *queue)
{
    *queue->end++ = 0xc000d000;
    *queue->end++ = 0;
    uint64_t position = (uint64_t)(queue->end - queue->ring.words);
    atomic_store((_Atomic uint64_t *)queue->write_pointer.words, position);
    atomic_store(queue->bell, position);
    uint32_t syncobj = make_syncobj(on);
    struct uapi_userq_signal args = {
        .queue_id = queue->id, .syncobj_handles = (uintptr_t)&syncobj, .num_syncobj_handles = 1};
    assert_call(0, on->fd, UAPI_USERQ_SIGNAL, &args);
    return syncobj;
}

static void user_queue_arguments_are_validated(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    user_queue queue;
    const union uapi_userq good = describe_queue(on, &queue);
    bo large = make_bo(on, 2 * PAGE, GTT, 0);
#define REFUSED(field, value)                          \
    do {                                               \
        union uapi_userq bad = good;                   \
        bad.in.field = (value);                        \
        assert_call(EINVAL, on->fd, UAPI_USERQ, &bad); \
    } while (0)
    REFUSED(flags, 8);
    REFUSED(ip_type, AMDGPU_HW_IP_UVD);
    REFUSED(queue_size, 3000);
    REFUSED(queue_size, 1024);
    REFUSED(queue_size, 2 * PAGE);
    REFUSED(rptr_va, 0);
    REFUSED(wptr_va, large.va);
    REFUSED(doorbell_handle, large.handle);
    REFUSED(doorbell_offset, PAGE / 8);
    REFUSED(mqd_size, 16);
    REFUSED(mqd, (uintptr_t)&(uint64_t){KRM_GIB(100)});
    create_queue(on, &queue, good);
    size_t threads = count_entries("/proc/self/task");
    assert_call(
        EINVAL, on->fd, UAPI_USERQ,
        &(union uapi_userq){.in = {.op = UAPI_USERQ_FREE, .queue_id = queue.id, .flags = 1}});
    assert_call(0, on->fd, UAPI_USERQ,
                &(union uapi_userq){.in = {.op = UAPI_USERQ_FREE, .queue_id = queue.id}});
    assert_call(ENOENT, on->fd, UAPI_USERQ_SIGNAL,
                &(struct uapi_userq_signal){.queue_id = queue.id});
    while (count_entries("/proc/self/task") >= threads)
        linger();
}

static void user_queues_wait_for_each_other(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    user_queue first, second;
    bo data = make_page(on);
    union uapi_userq described[] = {describe_queue(on, &first), describe_queue(on, &second)};
    create_queue(on, &first, described[0]);
    create_queue(on, &second, described[1]);
    first.end = pm4_write(pm4_wait_equal(first.end, data.va, 1), data.va + 64, 33);
    uint32_t written = ring_and_signal(on, &first);

    struct uapi_userq_fence_info fence;
    struct uapi_userq_wait wait = {.waitq_id = second.id,
                                   .syncobj_handles = (uintptr_t)&written,
                                   .num_syncobj_handles = 1,
                                   .out_fences = (uintptr_t)&fence};
    for (int pass = 0; pass < 2; pass++) { /* to count, then to list */
        assert_call(0, on->fd, UAPI_USERQ_WAIT, &wait);
        assert_int_equal(wait.num_fences, 1);
    }
    assert_int_equal(fence.value, first.end - first.ring.words);
    second.end = pm4_wait_equal(second.end, fence.va, (uint32_t)fence.value);
    second.end = pm4_copy_word(second.end, data.va + 128, data.va + 64);
    uint32_t copied = ring_and_signal(on, &second);
    assert_int_equal(wait_point(on, copied, 0, now_ns() + 20000000), ETIME);
    data.words[0] = 1;
    assert_int_equal(wait_point(on, copied, 0, INT64_MAX), 0);
    assert_int_equal(data.words[32], 33);
}

static void use_a_new_mapping(bool wait_for_it)
{
    gpu *on = open_gpu(0);
    user_queue queue;
    create_queue(on, &queue, describe_queue(on, &queue));
    bo data = make_page(on);
    struct uapi_gem_va map = {data.handle,
                              0,
                              AMDGPU_VA_OP_MAP,
                              ALL_RIGHTS,
                              KRM_GIB(64),
                              0,
                              PAGE,
                              .vm_timeline_point = 1,
                              .vm_timeline_syncobj_out = make_syncobj(on)};
    assert_call(0, on->fd, UAPI_GEM_VA, &map);
    if (wait_for_it)
        assert_int_equal(wait_point(on, map.vm_timeline_syncobj_out, 1, INT64_MAX), 0);
    queue.end = pm4_write(queue.end, KRM_GIB(64), 2);
    assert_int_equal(wait_point(on, ring_and_signal(on, &queue), 0, INT64_MAX), 0);
    assert_int_equal(data.words[0], 2);
}

static void an_awaited_mapping_is_usable(void **state)
{
    (void)state;
    use_a_new_mapping(true);
}

static void a_mapping_in_flight_is_reported(void **state)
{
    (void)state;
    use_a_new_mapping(false);
}

static void use_an_import(bool name_it_first)
{
    gpu *owner = open_gpu(0), *on = open_gpu(1);
    bo shared = make_bo(owner, PAGE, GTT, 0), ib = make_page(on);
    bo imported = import_bo(on, export_bo(&shared));
    user_queue queue;
    create_queue(on, &queue, describe_queue(on, &queue));
    if (name_it_first)
        run_job(on, (submission){.ib = &ib,
                                 .end = pm4_write(ib.words, ib.va + 512, 1),
                                 .listed = &imported});
    queue.end = pm4_write(queue.end, imported.va, 5);
    assert_int_equal(wait_point(on, ring_and_signal(on, &queue), 0, INT64_MAX), 0);
    assert_int_equal(shared.words[0], 5);
}

static void an_import_that_a_job_named_is_usable(void **state)
{
    (void)state;
    use_an_import(true);
}

static void an_import_without_pages_is_reported(void **state)
{
    (void)state;
    use_an_import(false);
}

static void expect_cancelled_fence(const gpu *on, user_queue *queue)
{
    struct sync_file_info info = {0};
    int file;
    assert_int_equal(drmSyncobjExportSyncFile(on->fd, ring_and_signal(on, queue), &file), 0);
    assert_true(is_readable(file, -1));
    assert_call(0, file, SYNC_IOC_FILE_INFO, &info);
    assert_int_equal(info.status, -ECANCELED);
    assert_int_equal(reset_flags(on), AMDGPU_CTX_QUERY2_FLAGS_RESET);
    assert_call(0, on->fd, UAPI_USERQ,
                &(union uapi_userq){.in = {.op = UAPI_USERQ_FREE, .queue_id = queue->id}});
}

static void a_user_queue_fault_ends_its_fences(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    user_queue queue;
    create_queue(on, &queue, describe_queue(on, &queue));
    queue.end = pm4_write(queue.end, 0x5555000, 1);
    expect_cancelled_fence(on, &queue);
    expect_fault_at(on, 0x5555000);
}

static void a_stuck_user_queue_times_out(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    user_queue queue;
    create_queue(on, &queue, describe_queue(on, &queue));
    queue.end = pm4_wait_equal(queue.end, queue.eop.va, 1);
    expect_cancelled_fence(on, &queue);
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {
        SCENARIO(binary_sync_objects, ""),
        SCENARIO(a_timeline_point_waits_for_all_before_it, ""),
        SCENARIO(jobs_wait_for_other_rings, ""),
        SCENARIO(jobs_wait_for_other_rings, "--chip gfx90a --kernel 6.1"),
        SCENARIO(libdrm_submits_with_a_list_and_a_user_fence, ""),
        VIOLATION(an_unlisted_buffer_is_reported, "", "buffer-not-listed"),
        SCENARIO(freeing_waits_for_submitted_jobs, ""),
        SCENARIO(a_shared_buffer_carries_fences, "--gpus 2"),
        VIOLATION(a_fault_makes_the_context_guilty, "", "page-fault"),
        VIOLATION(a_stuck_job_times_out, "--job-timeout 2", "job-timeout"),
        SCENARIO(a_reset_cancels_jobs_and_loses_vram, ""),
        SCENARIO(user_queue_arguments_are_validated, ""),
        SCENARIO(user_queues_wait_for_each_other, ""),
        SCENARIO(user_queues_wait_for_each_other, "--chip gfx1201"),
        SCENARIO(an_awaited_mapping_is_usable, ""),
        VIOLATION(a_mapping_in_flight_is_reported, "", "mapping-not-awaited"),
        SCENARIO(an_import_that_a_job_named_is_usable, "--gpus 2"),
        VIOLATION(an_import_without_pages_is_reported, "--gpus 2", "import-not-resident"),
        VIOLATION(a_user_queue_fault_ends_its_fences, "", "page-fault"),
        VIOLATION(a_stuck_user_queue_times_out, "--job-timeout 0.05", "job-timeout"),
    };
    return run_scenarios(argc, argv, scenarios, KRM_COUNT(scenarios));
}
