/* LDS serves an instruction's lanes in phases, each as many as would fill the banks once. A phase
 * takes a cycle for each distinct dword in its busiest bank. Sources: RDNA3 ISA 12.1, and the
 * measured phases in nod-ai/amd-shark-ai, docs/empirical-lds. */
#include "vgpu/timing/banks.h"

#include <math.h>

enum { WRITE_BANKS = 32, MOST_BANKS = 64, MOST_LANES = 2 * LANES };

typedef struct pattern {
    uint32_t address[MOST_LANES];
    uint64_t lanes;
    unsigned bytes, banks;
    bool pairs_quads, broadcasts;
} pattern;

static unsigned phase_of(const pattern *p, unsigned lane)
{
    static const uint8_t of_32_banks[] = {0, 1, 2, 3, 1, 0, 3, 2},
                         of_64_banks[] = {0, 1, 1, 0, 1, 0, 0, 1};
    unsigned width = p->bytes > 8 ? 4 : p->bytes > 4 ? 2 : 1, quad = lane % LANES / 4;
    if (width < 4 || !p->pairs_quads)
        return lane * width / p->banks;
    return lane / LANES * 4 + (p->banks == MOST_BANKS ? of_64_banks : of_32_banks)[quad];
}

static unsigned phase_cycles(const pattern *p, uint64_t lanes)
{
    uint32_t seen[MOST_BANKS][MOST_LANES];
    unsigned depth[MOST_BANKS] = {0}, deepest = 0;
    EACH_BIT(lane, lanes)
    {
        uint32_t first = p->address[lane] / 4, count = (p->address[lane] % 4 + p->bytes + 3) / 4;
        for (uint32_t dword = first; dword != first + count; dword++) {
            unsigned bank = dword % p->banks, i = p->broadcasts ? 0 : depth[bank];
            while (i < depth[bank] && seen[bank][i] != dword)
                i++;
            if (i == depth[bank])
                seen[bank][depth[bank]++] = dword;
            deepest = KRM_MAX(deepest, depth[bank]);
        }
    }
    return deepest;
}

static lds_cost measure(const pattern *p)
{
    uint64_t phases[8] = {0};
    EACH_BIT(lane, p->lanes)
    phases[phase_of(p, (unsigned)lane)] |= UINT64_C(1) << lane;
    lds_cost cost = {0};
    for (size_t i = 0; i < KRM_COUNT(phases); i++) {
        unsigned cycles = phases[i] ? phase_cycles(p, phases[i]) : 0;
        cost.cycles = (uint16_t)(cost.cycles + cycles);
        cost.conflict = (uint16_t)(cost.conflict + (cycles ? cycles - 1 : 0));
    }
    return cost;
}

/* Moving every lane by the same number of dwords only rotates the banks. */
INLINE uint64_t pattern_key(const pattern *p, unsigned lanes)
{
    uint32_t origin = p->address[0] & ~3u, sums[2] = {0};
    for (uint32_t lane = 0; lane < lanes; lane++) {
        uint32_t mixed = (p->address[lane] - origin + (lane << 20)) * 0x9E3779B1u;
        mixed = (mixed ^ mixed >> 15) * 0x85EBCA6Bu;
        sums[0] += mixed ^ mixed >> 13;
        sums[1] ^= mixed;
    }
    unsigned shape = p->bytes | p->banks << 8 | p->pairs_quads << 16 | p->broadcasts << 17;
    return join(sums[0], sums[1]) + p->lanes * 0x9E3779B97F4A7C15u + shape * 0xC2B2AE3D27D4EB4Fu;
}

INLINE lds_cost find_cost(bank_memo *memo, const timing_constants *k, const wave *w,
                          const instruction *in, const step *s)
{
    const memory_op *op = &in->memory;
    bool reads = op->action == ACTION_LOAD;
    unsigned accesses = s->two_addresses ? 2 : 1, lanes = w->run->lanes;
    pattern p = {0};
    p.lanes = wave_mask(w, EXEC);
    p.bytes = op->bytes * op->accesses / accesses; /* the decoder joins neighbouring loads */
    p.banks = reads && k->lds_banks >= MOST_BANKS ? MOST_BANKS : WRITE_BANKS;
    p.pairs_quads = reads && k->lds_pairs_quads;
    p.broadcasts = op->action != ACTION_ATOMIC;
    for (unsigned half = 0; half < w->halves; half++) {
        uint32_t *to = p.address + half * LANES;
        if (op->adds_lane) {
            EACH_LANE(i)
            to[i] = 4 * (half * LANES + i);
        } else {
            row_add(to, w->v[half][op->address], (uint32_t)op->offset[0]);
        }
    }

    uint64_t key = pattern_key(&p, lanes);
    size_t slot = (key >> 32 ^ key) % KRM_COUNT(memo->entries);
    if (memo->entries[slot].key != key) {
        memo->entries[slot].key = key;
        memo->entries[slot].cost = measure(&p);
    }
    lds_cost banks = memo->entries[slot].cost;

    /* The buses to and from the SIMDs carry every lane, whatever the banks do. */
    unsigned data = KRM_MAX(p.bytes, 4) * accesses * lanes;
    double bus = reads ? data / k->lds_bus_bytes : (data + 4 * lanes) / k->lds_store_bytes;
    unsigned least = (unsigned)KRM_MIN(ceil(bus), 4096);
    unsigned cycles = KRM_MAX(banks.cycles * accesses, least),
             unhindered = KRM_MAX((banks.cycles - banks.conflict) * accesses, least);
    return (lds_cost){(uint16_t)cycles, (uint16_t)(cycles - unhindered)};
}

VERSIONED(cost_versions, lds_cost,
          (bank_memo * memo, const timing_constants *k, const wave *w, const instruction *in,
           const step *s),
          return find_cost(memo, k, w, in, s));

lds_cost banks_cost(bank_memo *memo, const timing_constants *k, const wave *w,
                    const instruction *in, const step *s)
{
    return cost_versions[w->run->level](memo, k, w, in, s);
}
