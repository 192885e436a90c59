#include "vgpu/driver/vm.h"

#include <search.h>
#include <stdlib.h>

#include "base/util.h"
#include "vgpu/engines/queue.h"

static int compare_ranges(const void *a, const void *b)
{
    const mapping *left = a, *right = b;
    return (left->va >= right->va + right->size) - (right->va >= left->va + left->size);
}

static mapping *find_overlap(vm *space, uint64_t va, uint64_t size)
{
    mapping key = {.va = va, .size = size};
    mapping **found = tfind(&key, &space->tree, compare_ranges);
    return found ? *found : NULL;
}

mapping *vm_lookup(vm *space, uint64_t va)
{
    return va < VM_BYTES ? find_overlap(space, va, 1) : NULL;
}

/* gmc_v9_0_get_coherence_flags. NC there means that the mapping's own type stands. */
static vgpu_mtype cdna_mtype(const vgpu_chip *chip, const buffer_traits *traits, bool local)
{
    bool extended = traits->flags & UAPI_GEM_CREATE_EXT_COHERENT;
    bool coherent = extended || traits->flags & UAPI_GEM_CREATE_COHERENT;
    if (traits->flags & UAPI_GEM_CREATE_UNCACHED)
        return VGPU_MTYPE_UC;
    if (chip->family == VGPU_CDNA2 ? coherent : extended)
        return local ? VGPU_MTYPE_CC : VGPU_MTYPE_UC;
    if (local)
        return VGPU_MTYPE_RW;
    return chip->family == VGPU_CDNA3 && traits->place != BUFFER_VRAM ? VGPU_MTYPE_UC
                                                                      : VGPU_MTYPE_NC;
}

/* gmc_v9_0_get_vm_pte to gmc_v12_0_get_vm_pte */
static vgpu_mtype mtype_of(const mapping *found, bool local)
{
    const vgpu_chip *chip = gpu_chip(found->vm->gpu);
    const buffer_traits *traits = &found->buffer->traits;
    uint32_t major = chip_gc_major(chip), asked = found->flags & AMDGPU_VM_MTYPE_MASK;
    uint64_t uncached = UAPI_GEM_CREATE_UNCACHED;
    if (major < 12)
        uncached |= UAPI_GEM_CREATE_COHERENT | UAPI_GEM_CREATE_EXT_COHERENT;
    if (major > 9 && traits->flags & uncached)
        return VGPU_MTYPE_UC;
    /* Linux 6.1 applies CDNA's rules to KFD's mappings alone, in get_pte_flags. */
    if (major == 9 && (linux_at_least(LINUX_6_12) || found->vm->for_kfd)) {
        vgpu_mtype forced = cdna_mtype(chip, traits, local);
        if (forced != VGPU_MTYPE_NC)
            return forced;
    }
    if (asked == AMDGPU_VM_MTYPE_UC)
        return VGPU_MTYPE_UC;
    if (asked == AMDGPU_VM_MTYPE_CC && major < 12)
        return VGPU_MTYPE_CC;
    return asked == AMDGPU_VM_MTYPE_RW && major == 9 ? VGPU_MTYPE_RW : VGPU_MTYPE_NC;
}

/* What only the driver can know about an access: whether the kernel promised that the page-table
 * entry is there. It usually is on hardware, so the access goes ahead. */
static void check_promised(mapping *found, uint64_t va)
{
    const vm *space = found->vm;
    vgpu_violation violation = {.address = va};
    if (space->for_kfd || !found->update || !driver_machine()->check || driver_is_locked_here())
        return;
    if (space->has_user_queues && found->update > space->updates_awaited) {
        violation.kind = "mapping-not-awaited";
        violation.message =
            "A user queue used an address whose page-table update may still be in flight; pass "
            "vm_timeline_syncobj_out to GEM_VA and wait for that point first.";
    } else if (space->has_user_queues && found->buffer->traits.gpu != space->gpu &&
               !(found->buffer->validated & 1u << space->gpu)) {
        /* amdgpu_dma_buf_create_obj leaves it in the CPU domain, and amdgpu_userq_vm_validate
         * visits only buffers that were evicted or moved. */
        violation.kind = "import-not-resident";
        violation.message =
            "A user queue used another GPU's buffer, which has no pages here until the kernel "
            "validates it; first name it in a classic job's buffer list.";
    } else if (!space->has_user_queues && !found->buffer->always_valid && !found->buffer->listed) {
        violation.kind = "buffer-not-listed";
        violation.message =
            "A job used a buffer that the kernel may have evicted; put it in the submission's "
            "buffer list, or create it with VM_ALWAYS_VALID.";
    }
    if (violation.kind && !found->reported) {
        found->reported = true;
        vgpu_report(&violation);
    }
}

static bool describe(mapping *found, uint64_t va, vgpu_window *out)
{
    buffer *backing = found->buffer;
    uint64_t offset = found->offset + (va % VM_BYTES - found->va);
    uint64_t start = found->offset, end = start + found->size;
    buffer_touch(backing, offset, &start, &end);
    if (backing->traits.place == BUFFER_USER &&
        !user_pages_are_mapped(backing->block.host + start, end - start)) {
        start = offset - offset % GPU_PAGE;
        end = start + GPU_PAGE;
        if (!user_pages_are_mapped(backing->block.host + start, GPU_PAGE))
            return false;
    }
    check_promised(found, va);
    bool local = backing->traits.place == BUFFER_VRAM && backing->traits.gpu == found->vm->gpu;
    bool writable = found->flags & AMDGPU_VM_PAGE_WRITEABLE && !backing->read_only;
    *out = (vgpu_window){
        .va = va - (offset - start),
        .size = end - start,
        .host = backing->block.host + start,
        .rights = (found->flags & AMDGPU_VM_PAGE_READABLE ? VGPU_READ : 0) |
                  (writable ? VGPU_WRITE : 0) |
                  (found->flags & AMDGPU_VM_PAGE_EXECUTABLE ? VGPU_EXECUTE : 0),
        .mtype = mtype_of(found, local),
        .local = local,
        .host_visible = backing->traits.host_visible,
    };
    return true;
}

static bool find(vgpu_memory *memory, uint64_t va, vgpu_window *out)
{
    vm *space = (vm *)memory;
    if (va >= VM_BYTES && va < VM_HOLE_END)
        return false;
    pthread_rwlock_rdlock(&space->lock);
    mapping *found = NULL;
    for (mapping *old = space->unmapped; old; old = old->next) /* the oldest wins */
        if (va % VM_BYTES - old->va < old->size)
            found = old;
    if (!found)
        found = vm_lookup(space, va % VM_BYTES);
    bool present = found && found->buffer && describe(found, va, out);
    pthread_rwlock_unlock(&space->lock);
    return present;
}

vm *vm_create(uint32_t gpu)
{
    vm *space = calloc(1, sizeof *space);
    if (space) {
        space->memory.find = find;
        space->gpu = gpu;
        space->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    }
    return space;
}

void vm_close(vm *space)
{
    vm_jobs_finished(space, space->last_job);
    for (mapping *left; (left = find_overlap(space, 0, VM_BYTES));)
        vm_unmap(left);
    space->next_closed = driver.closed_vms;
    driver.closed_vms = space;
}

/* AMDGPU_VA_RESERVED_BOTTOM and _TOP; one size for both in 6.1. */
uint64_t vm_lowest_address(void)
{
    return linux_at_least(LINUX_6_12) ? KRM_KIB(64) : KRM_MIB(2);
}

uint64_t vm_address_limit(void)
{
    return linux_at_least(LINUX_6_12) ? VM_FENCE_VALUES - KRM_KIB(64) : VM_BYTES - KRM_MIB(2);
}

/* amdgpu_vm_verify_parameters */
int vm_check_range(const buffer *mapped, uint64_t va, uint64_t offset, uint64_t size)
{
    if ((va | offset | size) % GPU_PAGE || !size || va >= VM_BYTES || size > VM_BYTES - va)
        return -EINVAL;
    if (offset > UINT64_MAX - size || (mapped && offset + size > mapped->traits.size))
        return -EINVAL;
    return 0;
}

static void link_into(mapping **list, mapping *added)
{
    added->next = *list;
    added->link = list;
    if (*list)
        (*list)->link = &added->next;
    *list = added;
}

static void unlink_from_list(mapping *removed)
{
    if (!removed->link)
        return;
    *removed->link = removed->next;
    if (removed->next)
        removed->next->link = removed->link;
    removed->link = NULL;
}

/* With the address space locked for writing. */
static int insert(mapping *added)
{
    if (!tsearch(added, &added->vm->tree, compare_ranges))
        return -ENOMEM;
    if (buffer_retain(added->buffer))
        link_into(&added->buffer->mappings, added);
    return 0;
}

int vm_map(vm *space, buffer *mapped, uint64_t va, uint64_t offset, uint64_t size, uint32_t flags,
           bool awaited)
{
    if (vm_check_range(mapped, va, offset, size) || find_overlap(space, va, size))
        return -EINVAL;
    mapping *added = malloc(sizeof *added);
    if (!added)
        return -ENOMEM;
    *added = (mapping){.vm = space,
                       .va = va,
                       .size = size,
                       .buffer = mapped,
                       .offset = offset,
                       .flags = flags,
                       .update = awaited ? 0 : ++space->updates};
    pthread_rwlock_wrlock(&space->lock);
    int error = insert(added);
    pthread_rwlock_unlock(&space->lock);
    if (error)
        free(added);
    return error;
}

static void announce_unmap(const mapping *removed)
{
    uint64_t va = removed->va >= VM_HOLE_START ? removed->va | VM_HOLE_END : removed->va;
    vgpu_engines_unmapping(&removed->vm->memory, va, removed->size);
}

/* amdgpu_vm_clear_freed clears the entries only after the jobs already submitted. */
static bool unmap_is_deferred(const vm *space)
{
    return space->finished_jobs < space->last_job;
}

/* Takes a mapping that is out of the tree, with the address space locked, and unlocks it. */
static void retire(mapping *removed)
{
    vm *space = removed->vm;
    bool deferred = unmap_is_deferred(space);
    if (deferred) {
        removed->last_job = space->last_job_before_unmap = space->last_job;
        link_into(&space->unmapped, removed);
    } else {
        space->memory.generation++;
    }
    pthread_rwlock_unlock(&space->lock);
    if (!deferred) {
        buffer_release(removed->buffer);
        free(removed);
    }
}

void vm_unmap(mapping *removed)
{
    vm *space = removed->vm;
    if (!unmap_is_deferred(space))
        announce_unmap(removed);
    pthread_rwlock_wrlock(&space->lock);
    tdelete(removed, &space->tree, compare_ranges);
    unlink_from_list(removed);
    retire(removed);
}

void vm_unmap_buffer(vm *space, buffer *mapped)
{
    for (mapping *each = mapped->mappings, *next; each; each = next) {
        next = each->next;
        if (each->vm == space)
            vm_unmap(each);
    }
}

/* Cuts a mapping in two at `va`, which changes no translation. */
static int split(vm *space, uint64_t va)
{
    mapping *low = vm_lookup(space, va);
    if (!low || low->va == va)
        return 0;
    mapping *high = malloc(sizeof *high);
    if (!high)
        return -ENOMEM;
    uint64_t kept = va - low->va;
    *high = (mapping){.vm = space,
                      .va = va,
                      .size = low->size - kept,
                      .buffer = low->buffer,
                      .offset = low->offset + kept,
                      .flags = low->flags,
                      .update = low->update};
    pthread_rwlock_wrlock(&space->lock);
    low->size = kept;
    int error = insert(high);
    if (error) {
        low->size += high->size;
        free(high);
    }
    pthread_rwlock_unlock(&space->lock);
    return error;
}

int vm_clear(vm *space, uint64_t va, uint64_t size)
{
    int error = vm_check_range(NULL, va, 0, size);
    if (error || (error = split(space, va)) || (error = split(space, va + size)))
        return error;
    for (mapping *inside; (inside = find_overlap(space, va, size));)
        vm_unmap(inside);
    return 0;
}

void vm_jobs_finished(vm *space, uint64_t finished_jobs)
{
    space->finished_jobs = finished_jobs;
    for (mapping *old = space->unmapped, *next; old; old = next) {
        next = old->next;
        if (old->last_job > finished_jobs)
            continue;
        announce_unmap(old);
        pthread_rwlock_wrlock(&space->lock);
        unlink_from_list(old);
        space->memory.generation++;
        pthread_rwlock_unlock(&space->lock);
        buffer_release(old->buffer);
        free(old);
    }
}

/* The status is GCVM_L2_PROTECTION_FAULT_STATUS, from gc_11_0_0_sh_mask.h. */
void vm_note_fault(vm *space, uint64_t va, uint32_t rights)
{
    enum { INVALID = 1 << 4, READ = 1 << 5, WRITE = 1 << 6, EXECUTE = 1 << 7, RW = 1 << 18 };
    uint32_t access = rights & VGPU_WRITE ? WRITE | RW : rights & VGPU_EXECUTE ? EXECUTE : READ;
    pthread_rwlock_wrlock(&space->lock);
    space->fault = (struct uapi_gpuvm_fault){
        .addr = va % VM_BYTES - va % GPU_PAGE,
        .status = access | (vm_lookup(space, va % VM_BYTES) ? 0 : INVALID),
    };
    pthread_rwlock_unlock(&space->lock);
}

struct uapi_gpuvm_fault vm_last_fault(vm *space)
{
    pthread_rwlock_rdlock(&space->lock);
    struct uapi_gpuvm_fault fault = space->fault;
    pthread_rwlock_unlock(&space->lock);
    return fault;
}
