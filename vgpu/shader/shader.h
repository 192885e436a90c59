/* The shader cores: they run one dispatch's machine code and say what it touched. */
#pragma once

#include <stddef.h>

#include "base/registers.h"
#include "vgpu/chip.h"
#include "vgpu/memory.h"

typedef struct vgpu_observer vgpu_observer;

/* A dispatch as the command processor hands it to the hardware that starts waves. */
typedef struct vgpu_dispatch {
    const vgpu_chip *chip;
    vgpu_memory *memory;
    uint64_t entry;
    uint32_t rsrc1, rsrc2, rsrc3;
    uint32_t user_data[COMPUTE_USER_DATA_COUNT];
    uint32_t user_data_set; /* a bit for each that was ever written; using another is a violation */
    uint32_t first_group[3], groups[3];
    uint32_t block[3];
    uint32_t last_block[3]; /* the last group's size in each dimension */
    bool wave32;
    uint32_t tmpring_size;
    uint64_t scratch_base; /* on chips with architected flat scratch */
    uint64_t lds_aperture, private_aperture;
    bool check;               /* look for missing waits and LDS races, and record accesses */
    const _Atomic bool *stop; /* set when the waves are to be killed */
    /* Takes M0 at each s_sendmsg(MSG_INTERRUPT), which is how a kernel wakes a KFD event. Optional.
     */
    void (*interrupt)(void *context, uint32_t payload);
    void *interrupt_context;
    vgpu_observer *observer; /* optional */
} vgpu_dispatch;

typedef enum vgpu_access_kind {
    VGPU_ACCESS_FETCH,
    VGPU_ACCESS_SCALAR_READ,
    VGPU_ACCESS_VECTOR_READ,
    VGPU_ACCESS_WRITE,
    VGPU_ACCESS_ATOMIC,
    VGPU_ACCESS_KIND_COUNT,
} vgpu_access_kind;

/* How far out an access is coherent, by its own cache bits or the wave's cache instructions. */
typedef enum vgpu_scope { VGPU_SCOPE_CU, VGPU_SCOPE_DEVICE, VGPU_SCOPE_SYSTEM } vgpu_scope;

/* An exact run of bytes within one mapping. A wave's own scratch is left out. */
typedef struct vgpu_access {
    uint64_t va, size;
    const uint8_t *host;
    uint64_t pc; /* an instruction that touched the run */
    vgpu_access_kind kind;
    vgpu_scope scope;
} vgpu_access;

typedef enum vgpu_outcome {
    VGPU_FINISHED,
    VGPU_PAGE_FAULT, /* reported; see fault_va */
    VGPU_HALTED,     /* reported: a trap, or something that the simulator does not know */
    VGPU_STOPPED,
} vgpu_outcome;

typedef struct vgpu_dispatch_result {
    vgpu_outcome outcome;
    uint64_t fault_va;
    uint32_t fault_rights; /* what the faulting access needed */
    vgpu_access *accesses; /* the caller frees it */
    size_t access_count;
} vgpu_dispatch_result;

/* Runs on the calling thread; several threads may run dispatches at once. Counts instructions,
 * and reports the violations that lie within one dispatch. */
void vgpu_shader_run(const vgpu_dispatch *dispatch, vgpu_dispatch_result *out);

typedef struct vgpu_code_location {
    char kernel[256], instruction[160], source[256]; /* empty where unknown */
} vgpu_code_location;

/* Names the instruction at `pc` of the kernel that starts at `entry`. Slow: for reports. */
void vgpu_shader_locate(const vgpu_chip *chip, vgpu_memory *memory, uint64_t entry, uint64_t pc,
                        vgpu_code_location *out);

/* Fills in the kernel's name alone, which is quick if its loader kept the ELF header. */
void vgpu_shader_name(vgpu_memory *memory, uint64_t entry, vgpu_code_location *out);
