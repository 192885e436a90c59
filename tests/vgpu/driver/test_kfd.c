/* /dev/kfd through raw ioctls, against kfd_chardev.c, kfd_queue.c and kfd_events.c. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/vgpu/driver/rig.h"

#define FLAG(name) ((uint32_t)KFD_IOC_ALLOC_MEM_FLAGS_##name)
#define HOST (FLAG(GTT) | FLAG(WRITABLE) | FLAG(EXECUTABLE) | FLAG(COHERENT) | FLAG(UNCACHED))
#define DEVICE (FLAG(VRAM) | FLAG(WRITABLE))
#define NODES "/sys/devices/virtual/kfd/kfd/topology/nodes"

typedef struct node {
    int kfd, render, index;
    uint32_t id;
} node;

typedef struct memory {
    uint64_t handle, va;
    uint32_t *words;
} memory;

typedef struct queue {
    struct kfd_ioctl_create_queue_args args;
    memory ring, pointers;
    _Atomic uint64_t *doorbell;
    uint32_t *end;
} queue;

/* The number after `name` in one of a node's files, or -1. */
static long long property(int index, const char *file, const char *name)
{
    char path[128], line[128];
    snprintf(path, sizeof path, NODES "/%d/%s", index + 1, file);
    FILE *text = fopen(path, "r");
    long long value = -1;
    while (text && value < 0 && fgets(line, sizeof line, text))
        if (!strncmp(line, name, strlen(name)))
            value = strtoll(line + strlen(name), NULL, 10);
    if (text)
        fclose(text);
    return value;
}

static node open_unbound(int index)
{
    char path[32];
    snprintf(path, sizeof path, "/dev/dri/renderD%lld",
             property(index, "properties", "drm_render_minor"));
    return (node){open_or_fail("/dev/kfd", O_RDWR), open_or_fail(path, O_RDWR), index,
                  (uint32_t)property(index, "gpu_id", "")};
}

static int acquire(const node *on, int render)
{
    return call(on->kfd, AMDKFD_IOC_ACQUIRE_VM,
                &(struct kfd_ioctl_acquire_vm_args){(uint32_t)render, on->id});
}

static node open_node(int index)
{
    node opened = open_unbound(index);
    assert_int_equal(acquire(&opened, opened.render), 0);
    return opened;
}

static int allocate(const node *on, uint64_t size, uint32_t flags, memory *out)
{
    int protection = flags & FLAG(USERPTR) ? PROT_READ | PROT_WRITE : PROT_NONE;
    void *address = mmap(NULL, size ? size : PAGE, protection,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct kfd_ioctl_alloc_memory_of_gpu_args args = {(uintptr_t)address, size,   0,
                                                      (uintptr_t)address, on->id, flags};
    int error = call(on->kfd, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args);
    *out = (memory){args.handle, args.va_addr, address};
    if (!error && size && !(flags & FLAG(USERPTR)))
        assert_ptr_equal(mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                              on->render, (off_t)args.mmap_offset),
                         address);
    return error;
}

static int change_mapping(const node *on, unsigned long request, const memory *changed)
{
    struct kfd_ioctl_map_memory_to_gpu_args args = {changed->handle, (uintptr_t)&on->id, 1, 0};
    int error = call(on->kfd, request, &args);
    assert_int_equal(args.n_success, !error);
    return error;
}
#define map(on, mapped) change_mapping(on, AMDKFD_IOC_MAP_MEMORY_TO_GPU, mapped)
#define unmap(on, mapped) change_mapping(on, AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, mapped)

static int release(const node *on, const memory *freed)
{
    return call(on->kfd, AMDKFD_IOC_FREE_MEMORY_OF_GPU,
                &(struct kfd_ioctl_free_memory_of_gpu_args){freed->handle});
}

static memory make(const node *on, uint64_t size, uint32_t flags)
{
    memory made;
    assert_int_equal(allocate(on, size, flags, &made), 0);
    assert_int_equal(map(on, &made), 0);
    return made;
}

/* The sizes are gfx1100's, worked by hand from kfd_queue_ctx_save_restore_size. */
enum { CONTROL_STACK = 0xa000, WAVE_SAVE = CONTROL_STACK + 96 * 0x75000, DEBUGGER = 96 * 32 * 32 };

static queue describe_queue(const node *on)
{
    queue made = {.ring = make(on, PAGE, HOST), .pointers = make(on, PAGE, HOST)};
    made.end = made.ring.words;
    made.args = (struct kfd_ioctl_create_queue_args){
        .ring_base_address = made.ring.va,
        .write_pointer_address = made.pointers.va,
        .read_pointer_address = made.pointers.va + 128,
        .ring_size = PAGE,
        .gpu_id = on->id,
        .queue_type = KFD_IOC_QUEUE_TYPE_COMPUTE,
        .queue_percentage = 100,
        .eop_buffer_address = make(on, PAGE, DEVICE).va,
        .eop_buffer_size = PAGE,
        .ctx_save_restore_address = make(on, WAVE_SAVE + DEBUGGER, DEVICE).va,
        .ctx_save_restore_size = WAVE_SAVE,
        .ctl_stack_size = CONTROL_STACK,
    };
    return made;
}

static queue make_queue(const node *on)
{
    queue made = describe_queue(on);
    assert_call(0, on->kfd, AMDKFD_IOC_CREATE_QUEUE, &made.args);
    uint64_t offset = made.args.doorbell_offset;
    char *page =
        mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, on->kfd, (off_t)(offset & ~0x1fffull));
    assert_true(page != MAP_FAILED);
    made.doorbell = (_Atomic uint64_t *)(page + (offset & 0x1fff));
    return made;
}

static void ring(queue *rung, uint32_t *end)
{
    uint64_t position = (uint64_t)(end - rung->ring.words);
    rung->end = end;
    atomic_store((_Atomic uint64_t *)rung->pointers.words, position);
    *rung->doorbell = position;
}

static uint32_t make_event(const node *on, uint32_t type, uint64_t page_handle)
{
    struct kfd_ioctl_create_event_args args = {
        .event_page_offset = page_handle, .event_type = type, .auto_reset = 1};
    assert_call(0, on->kfd, AMDKFD_IOC_CREATE_EVENT, &args);
    return args.event_id;
}

/* The wait's result, or minus the errno. */
static int wait_event(const node *on, struct uapi_kfd_event_data *event, uint32_t timeout_ms)
{
    struct kfd_ioctl_wait_events_args args = {(uintptr_t)event, 1, 0, timeout_ms, 0};
    int error = call(on->kfd, AMDKFD_IOC_WAIT_EVENTS, &args);
    return error ? -error : (int)args.wait_result;
}
enum { COMPLETE = KFD_IOC_WAIT_RESULT_COMPLETE, TIMEOUT = KFD_IOC_WAIT_RESULT_TIMEOUT };

static int minor_version(const node *on)
{
    struct kfd_ioctl_get_version_args version;
    assert_call(0, on->kfd, AMDKFD_IOC_GET_VERSION, &version);
    return (int)version.minor_version;
}

static void topology_matches_captured_machines(void **state)
{
    (void)state;
    /* An MI350X's node, as AMD's profiler keeps it for its own tests. */
    static const struct {
        const char *name;
        long long value;
    } captured[] = {{"simd_count", 1024},          {"array_count", 32},
                    {"cu_per_simd_array", 9},      {"lds_size_in_kb", 160},
                    {"gfx_target_version", 90500}, {"num_xcc", 8},
                    {"cwsr_size", 22687744},       {"ctl_stack_size", 12288}};
    for (size_t i = 0; i < KRM_COUNT(captured); i++)
        assert_int_equal(property(0, "properties", captured[i].name), captured[i].value);
    assert_int_equal(count_entries(NODES), 4);
    assert_int_equal(property(-1, "gpu_id", ""), 0);
    assert_int_equal(property(0, "io_links/1/properties", "type"), 11); /* xGMI, to its twin */
    assert_int_equal(property(0, "io_links/1/properties", "node_to"), 3);
    assert_int_equal(property(1, "properties", "p2p_links_count"), 2);
    assert_int_equal(property(1, "properties", "cwsr_size"), WAVE_SAVE);
}

static void a_process_binds_one_render_file(void **state)
{
    (void)state;
    node on = open_unbound(0), other = open_unbound(1);
    memory refused;
    assert_int_equal(allocate(&on, PAGE, HOST, &refused), ENODEV);
    assert_int_equal(acquire(&on, STDOUT_FILENO), EINVAL);
    assert_int_equal(acquire(&on, other.render), EINVAL);
    assert_int_equal(acquire(&on, on.render), 0);
    assert_int_equal(acquire(&on, dup(on.render)), 0);
    close(on.kfd);
    node again = open_unbound(0);
    assert_int_equal(acquire(&again, again.render), EBUSY);

    struct kfd_process_device_apertures apertures[2];
    struct kfd_ioctl_get_process_apertures_new_args args = {(uintptr_t)apertures, 0, 0};
    for (int pass = 0; pass < 2; pass++)
        assert_call(0, again.kfd, AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, &args);
    assert_int_equal(args.num_of_nodes, 2);
    assert_int_equal(apertures[1].gpu_id, other.id);
    assert_int_equal(apertures[1].gpuvm_limit, (1ull << 47) - 1);
}

static void runtime_enable_comes_before_queues(void **state)
{
    (void)state;
    node on = open_node(0);
    struct uapi_kfd_runtime_enable enable = {.mode_mask = 1}, disable = {0};
    if (minor_version(&on) == 11) {
        assert_call(ENOTTY, on.kfd, UAPI_KFD_RUNTIME_ENABLE, &enable);
        return;
    }
    assert_call(0, on.kfd, UAPI_KFD_RUNTIME_ENABLE, &enable);
    assert_call(EBUSY, on.kfd, UAPI_KFD_RUNTIME_ENABLE, &enable);
    assert_call(0, on.kfd, UAPI_KFD_RUNTIME_ENABLE, &disable);
    make_queue(&on);
    assert_call(EEXIST, on.kfd, UAPI_KFD_RUNTIME_ENABLE, &enable);
}

static uint64_t available(const node *on)
{
    struct kfd_ioctl_get_available_memory_args args = {.gpu_id = on->id};
    assert_call(0, on->kfd, AMDKFD_IOC_AVAILABLE_MEMORY, &args);
    return args.available;
}

static void memory_has_a_life_cycle(void **state)
{
    (void)state;
    node on = open_node(0);
    memory first = make(&on, KRM_MIB(40), DEVICE | FLAG(PUBLIC)), second;
    assert_int_equal(first.words[9], FRESH_VRAM);
    assert_int_equal(available(&on), KRM_MIB(24));
    assert_int_equal(allocate(&on, KRM_MIB(40), DEVICE, &second), ENOMEM);
    assert_int_equal(allocate(&on, 0, DEVICE, &second), EINVAL);
    assert_int_equal(allocate(&on, PAGE, FLAG(WRITABLE), &second), EINVAL);
    assert_int_equal(allocate(&on, PAGE, FLAG(DOORBELL), &second), EINVAL);
    assert_int_equal(map(&on, &first), 0);
    assert_int_equal(release(&on, &first), EBUSY);
    assert_int_equal(unmap(&on, &first), 0);
    assert_int_equal(unmap(&on, &first), EINVAL);
    assert_int_equal(release(&on, &first), 0);
    assert_int_equal(release(&on, &first), EINVAL);
    assert_int_equal(map(&on, &first), ENOMEM);
    assert_int_equal(available(&on), KRM_MIB(64));
}

static void registered_pages_must_fit_in_the_host(void **state)
{
    (void)state;
    node on = open_node(0);
    uint64_t most = (uint64_t)sysconf(_SC_PHYS_PAGES) / 3 * 2 * PAGE;
    memory first, second;
    assert_int_equal(allocate(&on, most, FLAG(USERPTR), &first), 0);
    assert_int_equal(allocate(&on, most, FLAG(USERPTR), &second), ENOMEM);
    assert_int_equal(release(&on, &first), 0);
    assert_int_equal(allocate(&on, most, FLAG(USERPTR), &second), 0);
}

static void an_apu_serves_vram_from_system_memory(void **state)
{
    (void)state;
    node on = open_node(0);
    memory large;
    bool old = minor_version(&on) == 11;
    assert_int_equal(property(0, "mem_banks/0/properties", "size_in_bytes"),
                     old ? KRM_MIB(512) : KRM_GIB(32));
    assert_int_equal(allocate(&on, KRM_GIB(4), DEVICE, &large), old ? ENOMEM : 0);
}

static void a_small_bar_hides_vram(void **state)
{
    (void)state;
    node on = open_node(0), peer = open_node(1);
    memory hidden = make(&on, PAGE, DEVICE), host = make(&on, PAGE, HOST), refused;
    assert_int_equal(property(0, "mem_banks/0/properties", "heap_type"), 2);
    assert_int_equal(allocate(&on, PAGE, DEVICE | FLAG(PUBLIC), &refused), EINVAL);
    assert_int_equal(signal_in_child(read_a_byte, hidden.words), SIGBUS);
    assert_int_equal(signal_in_child(read_a_byte, host.words), 0);
    assert_int_equal(map(&peer, &hidden), property(0, "properties", "hive_id") ? 0 : EINVAL);
    assert_int_equal(map(&peer, &host), 0);
}

static void peers_and_user_pages_reach_a_queue(void **state)
{
    (void)state;
    node on = open_node(0), peer = open_node(1);
    queue compute = make_queue(&on);
    memory far = make(&peer, PAGE, DEVICE | FLAG(PUBLIC) | FLAG(UNCACHED));
    memory user = make(&on, PAGE, FLAG(USERPTR) | FLAG(WRITABLE) | FLAG(UNCACHED));
    struct uapi_kfd_export_dmabuf exported = {.handle = far.handle};
    assert_call(0, on.kfd, UAPI_KFD_EXPORT_DMABUF, &exported);
    struct kfd_ioctl_get_dmabuf_info_args info = {.dmabuf_fd = exported.dmabuf_fd};
    assert_call(0, on.kfd, AMDKFD_IOC_GET_DMABUF_INFO, &info);
    assert_true(info.size == PAGE && info.gpu_id == peer.id &&
                info.flags == (FLAG(VRAM) | FLAG(PUBLIC)));
    struct kfd_ioctl_import_dmabuf_args imported = {KRM_GIB(1), 0, on.id, exported.dmabuf_fd};
    assert_call(0, on.kfd, AMDKFD_IOC_IMPORT_DMABUF, &imported);
    assert_int_equal(map(&on, &far) | map(&on, &(memory){.handle = imported.handle}), 0);
    ring(&compute, pm4_copy_word(pm4_write(compute.end, far.va, 6), user.va, KRM_GIB(1)));
    await_word(user.words, 6);
    assert_int_equal(far.words[0], 6);
}

static void queue_buffers_are_validated(void **state)
{
    (void)state;
    node on = open_node(0), peer = open_node(1);
    queue good = describe_queue(&on);
    memory two_pages = make(&on, 2 * PAGE, HOST), peers_page = make(&peer, PAGE, HOST);
    memory user_page = make(&on, PAGE, FLAG(USERPTR) | FLAG(WRITABLE));
    assert_int_equal(map(&on, &peers_page), 0);
#define CREATE_WITH(field, value, error)                               \
    do {                                                               \
        struct kfd_ioctl_create_queue_args changed = good.args;        \
        changed.field = (value);                                       \
        assert_call(error, on.kfd, AMDKFD_IOC_CREATE_QUEUE, &changed); \
    } while (0)
    CREATE_WITH(queue_percentage, 101, EINVAL);
    CREATE_WITH(queue_priority, 16, EINVAL);
    CREATE_WITH(queue_type, 9, 524);
    CREATE_WITH(gpu_id, 1, EINVAL);
    CREATE_WITH(ring_size, 3000, EINVAL);
    CREATE_WITH(ring_size, 2 * PAGE, EINVAL);
    CREATE_WITH(ring_base_address, two_pages.va, EINVAL);
    CREATE_WITH(read_pointer_address, two_pages.va + PAGE, EINVAL);
    CREATE_WITH(write_pointer_address, peers_page.va, EINVAL);
    CREATE_WITH(write_pointer_address, user_page.va, EPERM);
    CREATE_WITH(eop_buffer_size, 2048, EINVAL);
    CREATE_WITH(ctl_stack_size, CONTROL_STACK + PAGE, EINVAL);
    CREATE_WITH(ctx_save_restore_size, WAVE_SAVE - PAGE, EINVAL);
    assert_int_equal(unmap(&on, &good.ring) | map(&on, &good.ring), 0); /* no refusal held it */

    assert_call(0, on.kfd, AMDKFD_IOC_CREATE_QUEUE, &good.args);
    assert_int_equal(unmap(&on, &good.ring), EBUSY);
    assert_true(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, on.kfd,
                     (off_t)good.args.doorbell_offset) == MAP_FAILED);
    struct kfd_ioctl_destroy_queue_args destroy = {.queue_id = good.args.queue_id};
    assert_call(0, on.kfd, AMDKFD_IOC_DESTROY_QUEUE, &destroy);
    assert_call(EINVAL, on.kfd, AMDKFD_IOC_DESTROY_QUEUE, &destroy);
    assert_int_equal(unmap(&on, &good.ring) | map(&on, &good.ring), 0);

    /* Only kernels that publish the size take a larger area. */
    good.args.ctx_save_restore_address = make(&on, WAVE_SAVE + DEBUGGER + PAGE, DEVICE).va;
    CREATE_WITH(ctx_save_restore_size, WAVE_SAVE + PAGE,
                property(0, "properties", "cwsr_size") < 0 ? EINVAL : 0);
    for (int count = 0; count <= 12; count++) /* two engines, less two queues of each */
        CREATE_WITH(queue_type, KFD_IOC_QUEUE_TYPE_SDMA, count < 12 ? 0 : ENOMEM);
}

static void a_queue_cannot_change_its_ring(void **state)
{
    (void)state;
    node on = open_node(0);
    queue compute = make_queue(&on);
    struct kfd_ioctl_update_queue_args update = {make(&on, PAGE, HOST).va, compute.args.queue_id,
                                                 PAGE, 100, 0};
    assert_call(EINVAL, on.kfd, AMDKFD_IOC_UPDATE_QUEUE, &update);
}

static void a_queue_can_be_paused(void **state)
{
    (void)state;
    node on = open_node(0);
    queue compute = make_queue(&on);
    memory data = make(&on, PAGE, HOST);
    struct kfd_ioctl_update_queue_args update = {compute.ring.va, compute.args.queue_id, PAGE, 0,
                                                 0};
    assert_call(0, on.kfd, AMDKFD_IOC_UPDATE_QUEUE, &update);
    ring(&compute, pm4_write(compute.end, data.va, 4));
    linger();
    assert_int_equal(data.words[0], 0);
    update.queue_percentage = 100;
    assert_call(0, on.kfd, AMDKFD_IOC_UPDATE_QUEUE, &update);
    await_word(data.words, 4);
}

static void the_gpu_signals_events_through_their_slots(void **state)
{
    (void)state;
    node on = open_node(0);
    queue compute = make_queue(&on);
    memory page = make(&on, 8 * PAGE, HOST), data = make(&on, PAGE, HOST);
    struct kfd_ioctl_create_event_args small = {.event_page_offset = data.handle};
    assert_call(EINVAL, on.kfd, AMDKFD_IOC_CREATE_EVENT, &small);
    struct uapi_kfd_event_data event = {.event_id =
                                            make_event(&on, KFD_IOC_EVENT_SIGNAL, page.handle)};
    assert_int_equal(event.event_id, 1);
    assert_int_equal(release(&on, &page), EPERM);

    ring(&compute, pm4_release(compute.end, data.va, 1, 1)); /* the slot is not written */
    await_word(data.words, 1);
    assert_int_equal(wait_event(&on, &event, 20), TIMEOUT);
    ring(&compute, pm4_release(compute.end, page.va + 8, 1, 0)); /* the interrupt names no event */
    assert_int_equal(wait_event(&on, &event, UINT32_MAX), COMPLETE);
    assert_int_equal(page.words[2], UINT32_MAX);
    assert_int_equal(wait_event(&on, &event, 0), TIMEOUT);
}

static void an_age_remembers_a_consumed_signal(void **state)
{
    (void)state;
    node on = open_node(0);
    uint32_t id = make_event(&on, KFD_IOC_EVENT_SIGNAL, 0);
    struct uapi_kfd_event_data first = {.last_event_age = 1, .event_id = id}, second = first;
    bool ages = minor_version(&on) >= 14;
    assert_call(0, on.kfd, AMDKFD_IOC_SET_EVENT,
                &(struct kfd_ioctl_set_event_args){.event_id = id});
    assert_int_equal(wait_event(&on, &first, 0), COMPLETE);
    assert_int_equal(first.last_event_age, ages ? 2 : 1);
    assert_int_equal(wait_event(&on, &first, 0), TIMEOUT);
    assert_int_equal(wait_event(&on, &second, 0), ages ? COMPLETE : TIMEOUT);
    second.event_id = 99;
    assert_int_equal(wait_event(&on, &second, 0), -EINVAL);
    id = make_event(&on, KFD_IOC_EVENT_MEMORY, 0);
    assert_call(EINVAL, on.kfd, AMDKFD_IOC_SET_EVENT,
                &(struct kfd_ioctl_set_event_args){.event_id = id});
}

static void ignore(int number)
{
    (void)number;
}

static void *destroy_event_one(void *on)
{
    linger();
    call(((node *)on)->kfd, AMDKFD_IOC_DESTROY_EVENT,
         &(struct kfd_ioctl_destroy_event_args){.event_id = 1});
    return NULL;
}

static void a_wait_ends_on_a_signal_or_a_destroy(void **state)
{
    (void)state;
    node on = open_node(0);
    struct uapi_kfd_event_data event = {.event_id = make_event(&on, KFD_IOC_EVENT_SIGNAL, 0)};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    assert_int_equal(wait_event(&on, &event, UINT32_MAX), -EINTR);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, destroy_event_one, &on), 0);
    int result = wait_event(&on, &event, UINT32_MAX);
    assert_true(result == -EIO || result == -EINVAL); /* the second if the other thread won */
    pthread_join(thread, NULL);
}

/* Neither an old queue nor a new one runs. */
static void expect_evicted(const node *on, queue *old)
{
    queue fresh = make_queue(on);
    memory data = make(on, PAGE, HOST);
    ring(old, pm4_write(old->end, data.va, 1));
    ring(&fresh, pm4_write(fresh.end, data.va + 64, 1));
    linger();
    assert_int_equal(data.words[0] | data.words[16], 0);
}

static void a_fault_stops_one_gpus_queues(void **state)
{
    (void)state;
    node on = open_node(0), peer = open_node(1);
    queue faulty = make_queue(&on), bystander = make_queue(&on), elsewhere = make_queue(&peer);
    memory read_only = make(&on, PAGE, HOST & ~FLAG(WRITABLE)), data = make(&peer, PAGE, HOST);
    struct uapi_kfd_event_data event = {.event_id = make_event(&on, KFD_IOC_EVENT_MEMORY, 0)};
    ring(&faulty, pm4_write(faulty.end, read_only.va + 64, 1));
    assert_int_equal(wait_event(&on, &event, UINT32_MAX), COMPLETE);
    const struct kfd_hsa_memory_exception_data *fault = &event.memory_exception_data;
    assert_true(fault->va == read_only.va && fault->gpu_id == on.id);
    assert_true(fault->failure.ReadOnly && !fault->failure.NotPresent);
    expect_evicted(&on, &bystander);
    ring(&elsewhere, pm4_write(elsewhere.end, data.va, 1));
    await_word(data.words, 1);
}

static void unmapped_user_pages_fault_on_the_gpu(void **state)
{
    (void)state;
    node on = open_node(0);
    queue compute = make_queue(&on);
    memory user = make(&on, 3 * PAGE, FLAG(USERPTR) | FLAG(WRITABLE));
    struct uapi_kfd_event_data event = {.event_id = make_event(&on, KFD_IOC_EVENT_MEMORY, 0)};
    ring(&compute, pm4_write(compute.end, compute.pointers.va + 256, 1));
    await_word(compute.pointers.words + 64, 1);
    munmap((char *)user.words + PAGE, PAGE);
    ring(&compute, pm4_write(compute.end, user.va + PAGE, 1));
    assert_int_equal(wait_event(&on, &event, UINT32_MAX), COMPLETE);
    assert_int_equal(event.memory_exception_data.va, user.va + PAGE);
}

/* A program may free pages that it has registered, so long as the GPU is done with them. */
static void user_pages_may_go_before_their_mapping(void **state)
{
    (void)state;
    node on = open_node(0);
    queue compute = make_queue(&on);
    memory user = make(&on, 2 * PAGE, FLAG(USERPTR) | FLAG(WRITABLE)), data = make(&on, PAGE, HOST);
    uint32_t *end = pm4_write(pm4_copy_word(compute.end, data.va + 64, user.va + PAGE), user.va, 1);
    ring(&compute, pm4_release(end, data.va, 1, 0));
    await_word(data.words, 1);
    assert_int_equal(mprotect(user.words, 2 * PAGE, PROT_NONE), 0);
    ring(&compute, pm4_release(compute.end, data.va, 2, 0));
    await_word(data.words, 2);
    assert_int_equal(unmap(&on, &user) | release(&on, &user), 0);
}

static void expect_reset(void (*cause)(queue *))
{
    node on = open_node(0);
    queue first = make_queue(&on), second = make_queue(&on);
    struct uapi_kfd_event_data event = {.event_id = make_event(&on, KFD_IOC_EVENT_HW_EXCEPTION, 0)};
    cause(&first);
    assert_int_equal(wait_event(&on, &event, UINT32_MAX), COMPLETE);
    assert_true(event.hw_exception_data.gpu_id == on.id && event.hw_exception_data.memory_lost);
    expect_evicted(&on, &second);
}

static void read_recover_file(queue *unused)
{
    (void)unused;
    close(open(RECOVER_PATH, O_RDONLY));
}

static void send_nonsense(queue *victim)
{
    victim->end[0] = 0xc000fe00;
    ring(victim, victim->end + 2);
}

static void a_reset_can_be_asked_for(void **state)
{
    (void)state;
    expect_reset(read_recover_file);
}

static void a_hung_queue_resets_the_gpu(void **state)
{
    (void)state;
    expect_reset(send_nonsense);
}

static bool start_again_in_child(void *parents)
{
    assert_call(EBADF, ((node *)parents)->kfd, AMDKFD_IOC_GET_VERSION,
                &(struct kfd_ioctl_get_version_args){0});
    node on = open_node(0);
    queue compute = make_queue(&on);
    memory data = make(&on, PAGE, HOST);
    ring(&compute, pm4_write(compute.end, data.va, 2));
    await_word(data.words, 2);
    return true;
}

static void a_child_of_fork_starts_again(void **state)
{
    (void)state;
    node on = open_node(0);
    queue compute = make_queue(&on);
    memory data = make(&on, PAGE, HOST);
    assert_int_equal(signal_in_child(start_again_in_child, &on), 0);
    assert_int_equal(signal_in_child(read_a_byte, (void *)compute.doorbell), SIGSEGV);
    assert_int_equal(data.words[0], 0);
    ring(&compute, pm4_write(compute.end, data.va, 1));
    await_word(data.words, 1);
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {
        SCENARIO(topology_matches_captured_machines, "--chip gfx950,gfx1100 --gpus 3"),
        SCENARIO(a_process_binds_one_render_file, "--gpus 2"),
        SCENARIO(runtime_enable_comes_before_queues, ""),
        SCENARIO(runtime_enable_comes_before_queues, "--kernel 6.1"),
        SCENARIO(memory_has_a_life_cycle, "--vram 64M"),
        SCENARIO(registered_pages_must_fit_in_the_host, ""),
        SCENARIO(an_apu_serves_vram_from_system_memory, "--chip gfx1103"),
        SCENARIO(an_apu_serves_vram_from_system_memory, "--chip gfx1103 --kernel oldest"),
        SCENARIO(a_small_bar_hides_vram, "--small-bar --gpus 2"),
        SCENARIO(a_small_bar_hides_vram, "--small-bar --gpus 2 --chip gfx90a"),
        SCENARIO(peers_and_user_pages_reach_a_queue, "--gpus 2"),
        SCENARIO(queue_buffers_are_validated, "--gpus 2"),
        SCENARIO(queue_buffers_are_validated, "--gpus 2 --kernel 6.12.0"),
        VIOLATION(a_queue_cannot_change_its_ring, "", "not-modelled"),
        SCENARIO(a_queue_can_be_paused, ""),
        SCENARIO(the_gpu_signals_events_through_their_slots, ""),
        SCENARIO(an_age_remembers_a_consumed_signal, ""),
        SCENARIO(an_age_remembers_a_consumed_signal, "--kernel 6.1"),
        SCENARIO(a_wait_ends_on_a_signal_or_a_destroy, ""),
        VIOLATION(a_fault_stops_one_gpus_queues, "--gpus 2", "page-fault"),
        VIOLATION(unmapped_user_pages_fault_on_the_gpu, "", "page-fault"),
        SCENARIO(user_pages_may_go_before_their_mapping, ""),
        SCENARIO(a_reset_can_be_asked_for, ""),
        VIOLATION(a_hung_queue_resets_the_gpu, "", "bad-packet"),
        SCENARIO(a_child_of_fork_starts_again, ""),
    };
    return run_scenarios(argc, argv, scenarios, KRM_COUNT(scenarios));
}
