/* A GPU address space: one for each open of a DRM node. Addresses here are 48 bits wide. */
#pragma once

#include <pthread.h>

#include "vgpu/driver/buffer.h"
#include "vgpu/memory.h"

#define VM_BYTES (1ull << 48)
#define VM_HOLE_START (1ull << 47)
#define VM_HOLE_END 0xffff800000000000ull
/* Where the kernel maps the values of user queues' fences: AMDGPU_VA_RESERVED_SEQ64_START. */
#define VM_FENCE_VALUES (VM_BYTES - (4ull << 20))
#define VM_FENCE_VALUES_BYTES (2ull << 20)

typedef struct mapping {
    struct vm *vm;
    uint64_t va, size;
    buffer *buffer; /* NULL for a partially resident range */
    uint64_t offset;
    uint32_t flags;    /* AMDGPU_VM_* */
    uint64_t update;   /* the page-table update that made it, where the program must await that */
    uint64_t last_job; /* once unmapped: it stays until this job has finished */
    uint32_t queue_users;         /* KFD queues that were created on it */
    _Atomic bool reported;        /* one violation for each mapping is enough */
    struct mapping *next, **link; /* among its buffer's, or among the unmapped */
} mapping;

typedef struct vm {
    vgpu_memory memory;
    uint32_t gpu;
    pthread_rwlock_t lock; /* taken by the engines to read, and by the driver to write */
    void *tree;
    mapping *unmapped;
    uint64_t last_job, finished_jobs; /* all up to the second have finished */
    uint64_t last_job_before_unmap;
    uint64_t updates;
    _Atomic uint64_t updates_awaited;
    _Atomic bool for_kfd, has_user_queues;
    struct uapi_gpuvm_fault fault;
    struct vm *next_closed;
} vm;

vm *vm_create(uint32_t gpu);
/* Removes every mapping. The structure stays, since fences and the checker point to it. */
void vm_close(vm *space);

/* What a program may map: from the first to just before the second. */
uint64_t vm_lowest_address(void);
uint64_t vm_address_limit(void);

/* `awaited`: the call waits for the page tables, so the program need not. */
int vm_map(vm *space, buffer *mapped, uint64_t va, uint64_t offset, uint64_t size, uint32_t flags,
           bool awaited);
int vm_check_range(const buffer *mapped, uint64_t va, uint64_t offset, uint64_t size);
mapping *vm_lookup(vm *space, uint64_t va);
void vm_unmap(mapping *removed);
void vm_unmap_buffer(vm *space, buffer *mapped);
/* Cuts a range out of whatever mappings it crosses. */
int vm_clear(vm *space, uint64_t va, uint64_t size);
void vm_jobs_finished(vm *space, uint64_t finished_jobs);
/* These two do not need the driver's lock. */
void vm_note_fault(vm *space, uint64_t va, uint32_t rights);
struct uapi_gpuvm_fault vm_last_fault(vm *space);
