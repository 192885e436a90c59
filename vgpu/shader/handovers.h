/* The order that waves make between two barriers, through flags and locks in LDS. A write to one
 * word releases the LDS accesses that its wave has waited for, and a spin loop on that word
 * acquires them (LLVM AMDGPUUsage.rst, "Memory Model", for the local address space). A loop
 * that swaps takes a lock, until its wave writes that word again. */
#pragma once

#include "vgpu/shader/instruction.h"

typedef struct group group;
typedef struct lds_access lds_access;
typedef struct lds_flag lds_flag;
typedef struct lds_use lds_use;

enum { MOST_WAVES = 32 };

typedef struct handover_state {
    lds_flag *flags; /* for each dword */
    lds_use *uses;   /* each wave's latest read and write of each dword */
    size_t dwords, waves;
    uint32_t acquirers;                     /* the waves whose row of `known` is of this interval */
    uint32_t known[MOST_WAVES][MOST_WAVES]; /* each other wave's latest ticket that is behind it */
} handover_state;

/* False if the host has no memory. */
bool handovers_reserve(handover_state *state, size_t dwords, size_t waves);
void handovers_destroy(handover_state *state);

void handovers_note(group *g, const lds_access *access);
/* Whether all other waves' reads, or else writes, of a dword are ordered before `access`. */
bool handovers_order(const group *g, const lds_access *access, uint32_t dword, bool reads);

/* For a write of one word. Returns whether a wave has spun on it. */
bool handovers_release(wave *w, const lds_access *access, bool takes_lock);
/* For a spin loop's read. Returns whether acquiring would order anything more. */
bool handovers_poll(const wave *w, const lds_access *access);
void handovers_acquire(const wave *w, const lds_access *access);
