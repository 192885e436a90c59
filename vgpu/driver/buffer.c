#include "vgpu/driver/buffer.h"

#include <linux/futex.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "vgpu/driver/files.h"

/* Garbage is written a granule at a time, when the GPU first touches it. That would race with the
 * CPU, so a buffer that the CPU can write gets it at once, and only in its first 2 MiB. */
#define GRANULE KRM_KIB(64)
#define GARBAGE 0x7fde7fadu /* a NaN in fp16, bf16 and fp32, and no address */
enum { WINDOW_GRANULES = 256, EXPOSED_GRANULES = KRM_MIB(2) / GRANULE };

static pthread_mutex_t garbage_lock = PTHREAD_MUTEX_INITIALIZER;

static void unlock_garbage_in_child(void)
{
    garbage_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, unlock_garbage_in_child);
}

static int compare_offsets(const void *a, const void *b)
{
    uint64_t left = ((const buffer *)a)->block.offset, right = ((const buffer *)b)->block.offset;
    return (left > right) - (left < right);
}

uint64_t heap_free_bytes(uint32_t gpu, vgpu_heap heap)
{
    return driver_machine()->cards[gpu].heap_bytes[heap] - driver.gpus[gpu].heap_used[heap];
}

static buffer *new_buffer(const buffer_traits *traits)
{
    buffer *created = calloc(1, sizeof *created);
    if (created) {
        created->references = 1;
        created->traits = *traits;
    }
    return created;
}

int buffer_create_uncharged(const buffer_traits *traits, buffer **out)
{
    buffer *created = new_buffer(traits);
    if (!created)
        return -ENOMEM;
    if (arena_allocate(traits->size, &created->block) ||
        !tsearch(created, &driver.buffers, compare_offsets)) {
        buffer_release(created);
        return -ENOMEM;
    }
    *out = created;
    return 0;
}

static vgpu_heap heap_of(const buffer_traits *traits)
{
    return traits->place == BUFFER_VRAM ? VGPU_VRAM : VGPU_GTT;
}

int buffer_create(const buffer_traits *traits, buffer **out)
{
    uint32_t gpu = traits->gpu;
    vgpu_heap heap = heap_of(traits);
    if (traits->size > heap_free_bytes(gpu, heap))
        files_collect();
    buffer *created;
    if (traits->size > heap_free_bytes(gpu, heap) || buffer_create_uncharged(traits, &created))
        return -ENOMEM;
    bool garbage = heap == VGPU_VRAM && !(traits->flags & AMDGPU_GEM_CREATE_VRAM_CLEARED) &&
                   !driver_machine()->null;
    if (garbage && !(created->settled = calloc(krm_div_up(traits->size, GRANULE), 1))) {
        buffer_release(created);
        return -ENOMEM;
    }
    created->charged = true;
    driver.gpus[gpu].heap_used[heap] += traits->size;
    if (heap == VGPU_VRAM && (traits->flags & AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED ||
                              machine_large_bar(driver_machine(), gpu))) {
        created->visible_bytes = KRM_MIN(traits->size, heap_free_bytes(gpu, VGPU_VISIBLE_VRAM));
        driver.gpus[gpu].heap_used[VGPU_VISIBLE_VRAM] += created->visible_bytes;
    }
    *out = created;
    return 0;
}

bool user_pages_are_mapped(const uint8_t *start, uint64_t size)
{
    return msync((void *)start, size, MS_ASYNC) == 0;
}

int buffer_wrap_user_pages(uint32_t gpu, uint64_t address, uint64_t size, uint64_t flags,
                           buffer **out)
{
    buffer_traits traits = {.gpu = gpu,
                            .place = BUFFER_USER,
                            .size = size,
                            .domains = AMDGPU_GEM_DOMAIN_GTT,
                            .flags = flags,
                            .host_visible = true};
    if (!(*out = new_buffer(&traits)))
        return -ENOMEM;
    (*out)->block.host = (uint8_t *)(uintptr_t)address;
    return 0;
}

/* amdgpu_ttm_tt_get_user_pages. Only the ends are tried, which commits no memory between them.
 * The futex operation adds zero: a write that cannot undo another thread's. */
int buffer_fault_in(const buffer *user)
{
    if (!user_pages_are_mapped(user->block.host, user->traits.size))
        return -EFAULT;
    for (int end = 0; end < 2; end++) {
        uint32_t word, *probe = (uint32_t *)(user->block.host + end * (user->traits.size - 4));
        if (user->read_only ? copy_from_user(&word, (uintptr_t)probe, sizeof word)
                            : syscall(SYS_futex, &word, FUTEX_WAKE_OP_PRIVATE, 0, NULL, probe,
                                      FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) < 0)
            return -EFAULT;
    }
    return 0;
}

buffer *buffer_retain(buffer *shared)
{
    if (shared)
        shared->references++;
    return shared;
}

void buffer_release(buffer *shared)
{
    if (!shared || --shared->references)
        return;
    if (shared->charged) {
        uint64_t *used = driver.gpus[shared->traits.gpu].heap_used;
        used[heap_of(&shared->traits)] -= shared->traits.size;
        used[VGPU_VISIBLE_VRAM] -= shared->visible_bytes;
    }
    if (shared->foreign)
        dmabuf_forget_import(shared);
    if (shared->block.offset) {
        tdelete(shared, &driver.buffers, compare_offsets);
        arena_release(shared->block, shared->traits.size);
    }
    fence_release(shared->readers);
    fence_release(shared->writers);
    free((void *)shared->settled);
    free(shared);
}

buffer *buffer_at_offset(uint64_t offset)
{
    buffer key = {.block.offset = offset % ARENA_BYTES};
    buffer **found = tfind(&key, &driver.buffers, compare_offsets);
    return found && buffer_mmap_offset(*found) == offset ? *found : NULL;
}

uint64_t buffer_mmap_offset(const buffer *mapped)
{
    const buffer_traits *traits = &mapped->traits;
    bool reachable = traits->host_visible || traits->place != BUFFER_VRAM ||
                     machine_large_bar(driver_machine(), traits->gpu);
    return mapped->block.offset + (reachable ? 0 : ARENA_BYTES);
}

static void settle(buffer *fresh, uint64_t granule)
{
    if (fresh->settled[granule])
        return;
    uint64_t start = granule * GRANULE, size = KRM_MIN(GRANULE, fresh->traits.size - start);
    /* A mapping made behind libc's back may have written here already. */
    off_t offset = (off_t)(fresh->block.offset + start);
    off_t written = lseek(arena_descriptor(), offset, SEEK_DATA);
    if (written < 0 || written >= offset + (off_t)size) {
        uint32_t *words = (uint32_t *)(fresh->block.host + start);
        for (uint64_t i = 0; i < size / sizeof *words; i++)
            words[i] = GARBAGE;
    }
    fresh->settled[granule] = true;
}

void buffer_expose(buffer *exposed)
{
    if (!exposed->settled)
        return;
    pthread_mutex_lock(&garbage_lock);
    for (uint64_t i = 0; i < krm_div_up(exposed->traits.size, GRANULE); i++) {
        if (i < EXPOSED_GRANULES)
            settle(exposed, i);
        exposed->settled[i] = true;
    }
    pthread_mutex_unlock(&garbage_lock);
}

void buffer_touch(buffer *touched, uint64_t offset, uint64_t *start, uint64_t *end)
{
    if (!touched->settled)
        return;
    uint64_t granule = offset / GRANULE, first = granule, last = granule;
    if (!touched->settled[granule]) {
        pthread_mutex_lock(&garbage_lock);
        settle(touched, granule);
        pthread_mutex_unlock(&garbage_lock);
    }
    uint64_t group = granule - granule % WINDOW_GRANULES;
    uint64_t limit = KRM_MIN(group + WINDOW_GRANULES, krm_div_up(touched->traits.size, GRANULE));
    while (first > group && touched->settled[first - 1])
        first--;
    while (last + 1 < limit && touched->settled[last + 1])
        last++;
    *start = KRM_MAX(*start, first * GRANULE);
    *end = KRM_MIN(*end, (last + 1) * GRANULE);
}

static void lose_if_vram(const void *node, VISIT order, void *gpu)
{
    const buffer *each = *(buffer *const *)node;
    if ((order == postorder || order == leaf) && each->traits.place == BUFFER_VRAM &&
        each->traits.gpu == *(uint32_t *)gpu && !each->foreign)
        arena_clear(each->block, each->traits.size);
}

void buffers_lose_vram(uint32_t gpu)
{
    twalk_r(driver.buffers, lose_if_vram, &gpu);
}

int buffer_add_holder(buffer *held, struct drm_file *client, uint32_t handle)
{
    buffer_holder *holder = malloc(sizeof *holder);
    if (!holder)
        return -ENOMEM;
    *holder = (buffer_holder){client, handle, held->holders};
    held->holders = holder;
    return 0;
}

void buffer_remove_holder(buffer *held, struct drm_file *client, uint32_t handle)
{
    for (buffer_holder **link = &held->holders; *link; link = &(*link)->next) {
        buffer_holder *holder = *link;
        if (holder->client == client && holder->handle == handle) {
            *link = holder->next;
            free(holder);
            return;
        }
    }
}

const buffer_holder *buffer_find_holder(const buffer *held, const struct drm_file *client)
{
    const buffer_holder *found = NULL;
    for (const buffer_holder *holder = held->holders; holder; holder = holder->next)
        if (holder->client == client && (!found || holder->handle))
            found = holder;
    return found;
}

int buffer_collect_fences(const buffer *shared, bool writing, fence **set)
{
    int error = shared->writers ? fence_append(set, shared->writers, 0) : 0;
    return !error && writing && shared->readers ? fence_append(set, shared->readers, 0) : error;
}
