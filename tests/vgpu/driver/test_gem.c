/* Discovery, device information, buffers and address spaces, against amdgpu_kms.c, amdgpu_gem.c,
 * amdgpu_vm.c and drm_ioctl.c. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "tests/vgpu/driver/drm_rig.h"

static void libdrm_finds_every_chip(void **state)
{
    (void)state;
    /* From AMD's specifications. */
    static const struct {
        uint32_t device_id, compute_units, graphics_core;
    } cards[] = {{0x73bf, 80, 0x0a0300},  {0x744c, 96, 0x0b0000}, {0x15bf, 12, 0x0b0001},
                 {0x1586, 40, 0x0b0501},  {0x7550, 64, 0x0c0001}, {0x740f, 104, 0x090402},
                 {0x74a1, 304, 0x090403}, {0x75a0, 256, 0x090500}};
    drmDevicePtr devices[16];
    assert_int_equal(drmGetDevices2(DRM_DEVICE_GET_PCI_REVISION, devices, 16), 8);
    for (int i = 0; i < 8; i++) {
        int index = devices[i]->businfo.pci->bus - 1;
        char node[32];
        snprintf(node, sizeof node, "/dev/dri/renderD%d", 128 + index);
        assert_string_equal(devices[i]->nodes[DRM_NODE_RENDER], node);
        assert_int_equal(devices[i]->deviceinfo.pci->vendor_id, 0x1002);
        assert_int_equal(devices[i]->deviceinfo.pci->device_id, cards[index].device_id);

        const gpu *on = open_gpu(index);
        struct amdgpu_gpu_info info;
        struct uapi_hw_ip_info ip;
        assert_int_equal(amdgpu_query_gpu_info(on->device, &info), 0);
        assert_int_equal(info.asic_id, cards[index].device_id);
        assert_int_equal(info.cu_active_number, cards[index].compute_units);
        struct drm_amdgpu_info request = {(uintptr_t)&ip, sizeof ip, AMDGPU_INFO_HW_IP_INFO,
                                          .query_hw_ip.type = AMDGPU_HW_IP_COMPUTE};
        assert_call(0, on->fd, DRM_IOCTL_AMDGPU_INFO, &request);
        assert_int_equal(ip.ip_discovery_version, cards[index].graphics_core);
        int enabled = 0;
        for (int cell = 0; cell < 16; cell++)
            enabled += __builtin_popcount(info.cu_bitmap[cell / 4][cell % 4]);
        assert_int_equal(enabled * (index >= 6 ? 8 : 1), cards[index].compute_units);
    }
    drmFreeDevices(devices, 8);
}

static void nodes_look_like_devices(void **state)
{
    (void)state;
    struct stat by_path, by_descriptor;
    struct statx extended;
    int directory = open_or_fail("/dev//./dri", O_RDONLY | O_DIRECTORY);
    int fd = openat(directory, "renderD129", O_RDWR);
    if (fd < 0)
        abort();
    assert_int_equal(stat("/dev/dri/renderD129", &by_path) | fstat(fd, &by_descriptor), 0);
    assert_int_equal(statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended), 0);
    assert_true(S_ISCHR(by_path.st_mode) && S_ISCHR(by_descriptor.st_mode));
    assert_int_equal(by_path.st_rdev, makedev(226, 129));
    assert_int_equal(by_descriptor.st_rdev, by_path.st_rdev);
    assert_int_equal(extended.stx_rdev_minor, 129);
    assert_int_equal(access("/dev/dri/renderD130", F_OK), -1);
    assert_int_equal(access("/dev/kfd", F_OK), -1);

    char *resolved = realpath("/sys/dev/char/226:129/device", NULL);
    assert_string_equal(resolved, "/sys/devices/pci00fe:00/00fe:02:00.0");
    free(resolved);
    glob_t found;
    assert_int_equal(glob("/sys/bus/pci/devices/*/drm/renderD*", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 2);
    globfree(&found);
}

static uint32_t user_queue_mask(const gpu *on)
{
    union uapi_device_info info = {.base_bytes = {0}};
    assert_int_equal(amdgpu_query_info(on->device, AMDGPU_INFO_DEV_INFO, sizeof info, &info), 0);
    return info.userq_ip_mask;
}

static int create(const gpu *on, uint64_t size, uint64_t domains, uint64_t flags, uint32_t *out)
{
    union drm_amdgpu_gem_create args = {.in = {size, 0, domains, flags}};
    int error = call(on->fd, DRM_IOCTL_AMDGPU_GEM_CREATE, &args);
    if (out)
        *out = args.out.handle;
    return error;
}

static void features_follow_the_release(void **state)
{
    (void)state;
    const gpu *on = open_gpu(0);
    drmVersionPtr version = drmGetVersion(on->fd);
    int minor = version->version_minor;
    assert_string_equal(version->name, "amdgpu");
    drmFreeVersion(version);
    assert_true(minor == 49 || minor == 61 || minor == 64);
    struct uapi_gpuvm_fault fault;
    assert_int_equal(amdgpu_query_info(on->device, UAPI_INFO_GPUVM_FAULT, sizeof fault, &fault),
                     minor == 49 ? -EINVAL : 0);
    assert_int_equal(create(on, PAGE, UAPI_GEM_DOMAIN_DOORBELL, 0, NULL), minor == 49 ? EINVAL : 0);
    assert_int_equal(create(on, PAGE, GTT, UAPI_GEM_CREATE_UNCACHED, NULL),
                     minor < 64 ? EINVAL : 0);
    assert_int_equal(user_queue_mask(on), minor < 64 ? 0 : 6);
    union uapi_userq free_queue = {.in = {.op = UAPI_USERQ_FREE, .queue_id = 1}};
    assert_call(minor < 64 ? EINVAL : ENOENT, on->fd, UAPI_USERQ, &free_queue);
}

static void user_queues_can_be_absent(void **state)
{
    (void)state;
    const gpu *on = open_gpu(0);
    assert_int_equal(user_queue_mask(on), 0);
    assert_call(524, on->fd, UAPI_USERQ, &(union uapi_userq){.in.op = UAPI_USERQ_CREATE});
}

static void structures_of_any_size_are_taken(void **state)
{
    (void)state;
    const gpu *on = open_gpu(0);
    uint32_t longer[64];
    memset(longer, 0x55, sizeof longer);
    longer[1] = 0;
    assert_call(0, on->fd, DRM_IOWR(_IOC_NR(DRM_IOCTL_SYNCOBJ_CREATE), uint32_t[64]), longer);
    assert_int_equal(longer[0], 1);
    assert_int_equal(longer[63], 0x55555555);
    uint32_t shorter[2] = {0, 0xbad}; /* the flags lie beyond it, and so count as zero */
    assert_call(0, on->fd, DRM_IOWR(_IOC_NR(DRM_IOCTL_SYNCOBJ_CREATE), uint32_t), shorter);
    assert_int_equal(shorter[0], 2);
    assert_int_equal(shorter[1], 0xbad);

    uint32_t reply[2] = {0, 0xbad};
    assert_int_equal(amdgpu_query_info(on->device, AMDGPU_INFO_DEV_INFO, 4, reply), 0);
    assert_int_equal(reply[0], 0x744c);
    assert_int_equal(reply[1], 0xbad);
    assert_int_equal(amdgpu_query_info(on->device, AMDGPU_INFO_DEV_INFO, 4, (void *)8), -EFAULT);
    assert_call(EFAULT, on->fd, DRM_IOCTL_AMDGPU_INFO, NULL);
    assert_call(EINVAL, on->fd, DRM_IOWR(0x9f, uint32_t), reply);
    assert_call(ENOTTY, on->fd, AMDKFD_IOC_GET_VERSION, reply);
    assert_call(EACCES, on->fd, DRM_IOCTL_GET_CLIENT, &(struct drm_client){0});
}

static void heaps_are_finite(void **state)
{
    (void)state;
    const gpu *on = open_gpu(0);
    uint32_t first;
    assert_int_equal(create(on, KRM_MIB(48), VRAM, 0, &first), 0);
    assert_int_equal(query(on, AMDGPU_INFO_VRAM_USAGE), KRM_MIB(48));
    assert_int_equal(create(on, KRM_MIB(24), VRAM, 0, NULL), 0);
    assert_int_equal(query(on, AMDGPU_INFO_GTT_USAGE), KRM_MIB(24));
    assert_int_equal(create(on, KRM_MIB(24), VRAM, 0, NULL), ENOMEM);
    assert_int_equal(create(on, KRM_MIB(9), GTT, 0, NULL), ENOMEM);
    assert_int_equal(create(on, UINT64_MAX - PAGE, GTT, 0, NULL), ENOMEM);
    assert_int_equal(drmCloseBufferHandle(on->fd, first), 0);
    assert_int_equal(query(on, AMDGPU_INFO_VRAM_USAGE), 0);
    assert_int_equal(create(on, KRM_MIB(60), VRAM, 0, NULL), 0);
    assert_int_equal(create(on, PAGE, 0x80, 0, NULL), EINVAL);
    assert_int_equal(create(on, PAGE, GTT, 1ull << 40, NULL), EINVAL);
}

static void closing_gives_everything_back(void **state)
{
    (void)state;
    const gpu *watcher = open_gpu(0);
    size_t descriptors = count_entries("/proc/self/fd");
    gpu other = {.fd = open_or_fail("/dev/dri/renderD128", O_RDWR)};
    int copy = dup(other.fd);
    uint32_t handle;
    assert_int_equal(create(&other, KRM_MIB(1), VRAM, 0, &handle), 0);
    assert_call(EINVAL, watcher->fd, DRM_IOCTL_GEM_CLOSE,
                &(struct drm_gem_close){.handle = handle});
    close(other.fd);
    assert_int_equal(query(watcher, AMDGPU_INFO_VRAM_USAGE), KRM_MIB(1));
    close(copy);
    assert_int_equal(query(watcher, AMDGPU_INFO_VRAM_USAGE), 0);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
}

static int change(const gpu *on, uint32_t operation, uint32_t handle, uint64_t va, uint64_t offset,
                  uint64_t size)
{
    struct drm_amdgpu_gem_va args = {handle, 0, operation, ALL_RIGHTS, va, offset, size};
    return call(on->fd, DRM_IOCTL_AMDGPU_GEM_VA, &args);
}

static void addresses_are_validated(void **state)
{
    (void)state;
    enum { MAP = AMDGPU_VA_OP_MAP, UNMAP = AMDGPU_VA_OP_UNMAP };
    gpu *on = open_gpu(0);
    bo a = make_bo(on, 4 * PAGE, GTT, 0), b = make_bo(on, PAGE, GTT, 0);
    uint64_t spare = KRM_GIB(8);
    assert_int_equal(change(on, MAP, b.handle, PAGE, 0, PAGE), EINVAL);
    assert_int_equal(change(on, MAP, b.handle, 1ull << 47, 0, PAGE), EINVAL);
    assert_int_equal(change(on, MAP, b.handle, 0xffffffffffbf0000, 0, PAGE), EINVAL);
    assert_int_equal(change(on, MAP, b.handle, 0xffffffffffbef000, 0, PAGE), 0);
    assert_int_equal(change(on, MAP, b.handle, spare + 8, 0, PAGE), EINVAL);
    assert_int_equal(change(on, MAP, b.handle, spare, 0, 0), EINVAL);
    assert_int_equal(change(on, MAP, b.handle, spare, PAGE, PAGE), EINVAL);
    assert_int_equal(change(on, MAP, b.handle, spare, -PAGE, 2 * PAGE), EINVAL);
    assert_int_equal(change(on, MAP, b.handle, a.va + 3 * PAGE, 0, PAGE), EINVAL);
    assert_int_equal(change(on, MAP, 99, spare, 0, PAGE), ENOENT);
    assert_int_equal(change(on, 9, b.handle, spare, 0, PAGE), EINVAL);
    assert_int_equal(change(on, UNMAP, a.handle, a.va + PAGE, 0, PAGE), ENOENT);
    assert_int_equal(change(on, UNMAP, b.handle, a.va, 0, PAGE), ENOENT);
    assert_int_equal(change(on, UNMAP, a.handle, a.va, 0, PAGE), 0);
    assert_int_equal(change(on, MAP, b.handle, a.va + 3 * PAGE, 0, PAGE), 0);
    /* Closing a handle removes its mappings. */
    assert_int_equal(drmCloseBufferHandle(on->fd, b.handle), 0);
    assert_int_equal(change(on, MAP, a.handle, a.va, 0, 4 * PAGE), 0);
}

/* Random maps, replaces and clears, against an array with one entry for each page. */
static void page_tables_match_a_flat_model(void **state)
{
    (void)state;
    enum { PAGES = 32, WORDS = PAGE / 4, NONE = -1 };
    gpu *on = open_gpu(0);
    bo source = make_bo(on, PAGES * PAGE, GTT, ALWAYS_VALID);
    bo ib = make_bo(on, PAGE, GTT, ALWAYS_VALID), seen = make_bo(on, PAGE, GTT, ALWAYS_VALID);
    int model[PAGES];
    for (int page = 0; page < PAGES; page++) {
        source.words[page * WORDS] = (uint32_t)page;
        model[page] = NONE;
    }
    uint64_t base = 0xffff900000000000;
    unsigned short seed[3] = {1, 2, 3};
    for (int round = 0; round < 300; round++) {
        int count = 1 + (int)(nrand48(seed) % 6),
            first = (int)(nrand48(seed) % (PAGES - count + 1));
        int offset = (int)(nrand48(seed) % (PAGES - count + 1));
        uint32_t operation =
            (uint32_t[]){AMDGPU_VA_OP_MAP, AMDGPU_VA_OP_REPLACE, AMDGPU_VA_OP_CLEAR}[round % 3];
        bool refused = false;
        for (int i = 0; i < count; i++)
            refused |= operation == AMDGPU_VA_OP_MAP && model[first + i] != NONE;
        assert_int_equal(
            change(on, operation, source.handle, base + first * PAGE, offset * PAGE, count * PAGE),
            refused ? EINVAL : 0);
        for (int i = 0; i < count && !refused; i++)
            model[first + i] = operation == AMDGPU_VA_OP_CLEAR ? NONE : offset + i;

        uint32_t *end = pm4_write(ib.words, seen.va + 4 * PAGES, 0);
        for (int page = 0; page < PAGES; page++)
            if (model[page] != NONE)
                end = pm4_copy_word(end, seen.va + 4 * page, base + page * PAGE);
        run_job(on, (submission){.ib = &ib, .end = end});
        for (int page = 0; page < PAGES; page++)
            assert_true(model[page] == NONE || seen.words[page] == (uint32_t)model[page]);
    }
}

static void fresh_vram_holds_garbage_at_little_cost(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    bo ib = make_bo(on, PAGE, GTT, ALWAYS_VALID), seen = make_bo(on, PAGE, GTT, ALWAYS_VALID);
    bo huge = make_bo(on, KRM_GIB(20), VRAM, ALWAYS_VALID | AMDGPU_GEM_CREATE_NO_CPU_ACCESS);
    bo visible = make_bo(on, KRM_GIB(2), VRAM, 0);
    bo cleared = make_bo(on, PAGE, VRAM, AMDGPU_GEM_CREATE_VRAM_CLEARED);
    assert_null(huge.words);
    assert_int_equal(visible.words[777], FRESH_VRAM);
    assert_int_equal(cleared.words[777] | seen.words[777], 0);
    uint32_t *end = pm4_write(ib.words, huge.va + KRM_GIB(19), 5);
    end = pm4_copy_word(end, seen.va, huge.va + KRM_GIB(19));
    end = pm4_copy_word(end, seen.va + 4, huge.va + KRM_GIB(19) + 4);
    end = pm4_copy_word(end, seen.va + 8, huge.va + KRM_GIB(7));
    run_job(on, (submission){.ib = &ib, .end = end});
    assert_memory_equal(seen.words, ((uint32_t[]){5, FRESH_VRAM, FRESH_VRAM}), 12);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    assert_in_range(usage.ru_maxrss, 1, 256 * 1024);
}

static void mapping_is_checked_but_needs_no_libc(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    bo page = make_bo(on, PAGE, GTT, 0);
    union drm_amdgpu_gem_mmap args = {.in.handle = page.handle};
    assert_call(0, on->fd, DRM_IOCTL_AMDGPU_GEM_MMAP, &args);
    off_t offset = (off_t)args.out.addr_ptr;
    page.words[3] = 42;
    const uint32_t *raw =
        (void *)syscall(SYS_mmap, NULL, PAGE, PROT_READ, MAP_SHARED, on->fd, offset);
    assert_int_equal(raw[3], 42);

    int other = open("/dev/dri/renderD128", O_RDWR);
    assert_true(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, other, offset) == MAP_FAILED);
    assert_int_equal(errno, EACCES);
    assert_true(mmap(NULL, 2 * PAGE, PROT_READ, MAP_SHARED, on->fd, offset) == MAP_FAILED);
    assert_true(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, on->fd, offset) == MAP_FAILED);
    assert_true(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, on->fd, 0) == MAP_FAILED);
    assert_int_equal(errno, EINVAL);
}

static void user_pages_reach_the_gpu(void **state)
{
    (void)state;
    gpu *on = open_gpu(0);
    uint32_t *pages =
        mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    amdgpu_bo_handle object;
    mprotect((char *)pages + PAGE, PAGE, PROT_READ);
    assert_int_equal(amdgpu_create_bo_from_user_mem(on->device, pages, 2 * PAGE, &object), -EFAULT);
    assert_int_equal(amdgpu_create_bo_from_user_mem(on->device, pages + 1, PAGE, &object), -EINVAL);
    assert_call(EACCES, on->fd, DRM_IOCTL_AMDGPU_GEM_USERPTR,
                &(struct drm_amdgpu_gem_userptr){.addr = (uintptr_t)pages, .size = PAGE});
    assert_int_equal(amdgpu_create_bo_from_user_mem(on->device, pages, PAGE, &object), 0);
    bo user = map_object(on, object, PAGE), ib = make_bo(on, PAGE, GTT, ALWAYS_VALID);
    submission job = {.ib = &ib, .end = pm4_write(ib.words, user.va + 8, 7), .listed = &user};
    run_job(on, job);
    assert_int_equal(pages[2], 7);
    mprotect(pages, PAGE, PROT_NONE);
    assert_int_equal(submit(on, &job), EFAULT);
}

static int export(const bo *shared)
{
    uint32_t fd;
    assert_int_equal(amdgpu_bo_export(shared->object, amdgpu_bo_handle_type_dma_buf_fd, &fd), 0);
    return (int)fd;
}

static bo import(gpu *on, int fd)
{
    struct amdgpu_bo_import_result result;
    assert_int_equal(
        amdgpu_bo_import(on->device, amdgpu_bo_handle_type_dma_buf_fd, (uint32_t)fd, &result), 0);
    return map_object(on, result.buf_handle, result.alloc_size);
}

static void copy_word_on(gpu *on, const bo *shared)
{
    bo ib = make_bo(on, PAGE, GTT, ALWAYS_VALID);
    run_job(on, (submission){.ib = &ib,
                             .end = pm4_copy_word(ib.words, shared->va + 4, shared->va),
                             .listed = shared});
}

static void dmabufs_cross_gpus(void **state)
{
    (void)state;
    gpu *first = open_gpu(0), *second = open_gpu(1);
    bo original = make_bo(first, 3 * PAGE, VRAM, 0);
    uint32_t handle;
    int fd = export(&original), refused;
    assert_int_equal(drmPrimeFDToHandle(first->fd, fd, &handle), 0);
    assert_int_equal(handle, original.handle);
    original.words[0] = 11;
    amdgpu_bo_free(original.object);

    bo imported = import(second, fd);
    assert_int_equal(imported.size, 3 * PAGE);
    copy_word_on(second, &imported);
    uint32_t *direct = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    assert_int_equal(direct[1], 11);
    munmap(direct, PAGE);
    amdgpu_bo_free(imported.object);
    assert_int_equal(query(first, AMDGPU_INFO_VRAM_USAGE), 3 * PAGE);
    close(fd);
    assert_int_equal(query(first, AMDGPU_INFO_VRAM_USAGE), 0);

    bo private = make_bo(first, PAGE, VRAM, ALWAYS_VALID);
    assert_int_equal(drmPrimeHandleToFD(first->fd, private.handle, 0, &refused), -1);
    assert_int_equal(errno, EPERM);
    assert_call(EINVAL, first->fd, DRM_IOCTL_PRIME_FD_TO_HANDLE,
                &(struct drm_prime_handle){.fd = first->fd});
}

static bool use_dmabuf_in_child(void *fd)
{
    gpu *on = open_gpu(1);
    bo imported = import(on, *(int *)fd);
    copy_word_on(on, &imported);
    imported.words[2] = 13;
    return true;
}

static void dmabufs_cross_processes(void **state)
{
    (void)state;
    bo original = make_bo(open_gpu(0), PAGE, GTT, 0);
    int fd = export(&original);
    original.words[0] = 12;
    assert_int_equal(signal_in_child(use_dmabuf_in_child, &fd), 0);
    assert_memory_equal(original.words, ((uint32_t[]){12, 12, 13}), 12);
}

static void calls_fail_on_demand(void **state)
{
    (void)state;
    assert_int_equal(open("/dev/dri/renderD128", O_RDWR), -1);
    assert_int_equal(errno, EACCES);
    const gpu *on = open_gpu(0);
    static const int expected[] = {0, ENOMEM, 0, EIO, EIO};
    for (size_t i = 0; i < KRM_COUNT(expected); i++)
        assert_int_equal(create(on, PAGE, GTT, 0, NULL), expected[i]);
    assert_int_equal(query(on, AMDGPU_INFO_GTT_USAGE), 2 * PAGE);
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {
        SCENARIO(libdrm_finds_every_chip,
                 "--chip gfx1030,gfx1100,gfx1103,gfx1151,gfx1201,gfx90a,gfx942,gfx950"),
        SCENARIO(nodes_look_like_devices, "--gpus 2 --no-kfd"),
        SCENARIO(features_follow_the_release, "--kernel 6.1"),
        SCENARIO(features_follow_the_release, "--kernel 6.12"),
        SCENARIO(features_follow_the_release, "--kernel 7.0"),
        SCENARIO(user_queues_can_be_absent, "--no-user-queues"),
        SCENARIO(user_queues_can_be_absent, "--chip gfx1151"),
        SCENARIO(structures_of_any_size_are_taken, ""),
        SCENARIO(heaps_are_finite, "--vram 64M --gtt 32M"),
        SCENARIO(closing_gives_everything_back, ""),
        SCENARIO(addresses_are_validated, ""),
        SCENARIO(page_tables_match_a_flat_model, ""),
        SCENARIO(fresh_vram_holds_garbage_at_little_cost, ""),
        SCENARIO(mapping_is_checked_but_needs_no_libc, ""),
        SCENARIO(user_pages_reach_the_gpu, ""),
        SCENARIO(dmabufs_cross_gpus, "--gpus 2"),
        SCENARIO(dmabufs_cross_processes, "--gpus 2"),
        SCENARIO(calls_fail_on_demand,
                 "--fail open:1=EACCES --fail AMDGPU_GEM_CREATE:2 --fail AMDGPU_GEM_CREATE:4+=EIO"),
    };
    return run_scenarios(argc, argv, scenarios, KRM_COUNT(scenarios));
}
