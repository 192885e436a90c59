/* From machine code to instructions. Each kind of instruction has its decoder beside its meaning.
 */
#pragma once

#include <search.h>

#include "vgpu/shader/instruction.h"
#include "vgpu/shader/isa.h"

typedef struct decode_target {
    const vgpu_chip *chip;
    bool wave32;
    host_level level;
} decode_target;

/* Always fills `out`: what is unknown halts the wave that reaches it. Returns false in that case.
 */
bool decode_instruction(const decode_target *target, uint64_t pc, const uint8_t *code,
                        size_t available, instruction *out);
void instruction_release(instruction *in);

typedef struct decoder {
    const isa_traits *isa;
    bool wave32;
    host_level level;
    statement *line, *second_line; /* the second is for dual issue */
    uint32_t first_word, last_word;
    instruction *out;
} decoder;

/* Each returns false for an instruction that is not its own. */
bool decode_scalar(decoder *d);
bool decode_control(decoder *d);
bool decode_scalar_memory(decoder *d);
bool decode_vector_memory(decoder *d);
bool decode_cache_control(decoder *d);
bool decode_lds(decoder *d);
bool decode_lanes(decoder *d);
bool decode_matrix(decoder *d);
bool decode_convert(decoder *d);
bool decode_valu(decoder *d);

/* These note the registers as used, for the allocation and wait checks. */
scalar_source bind_scalar(decoder *d, const operand *from, value_type type);
scalar_target bind_scalar_target(decoder *d, const operand *to);
uint16_t bind_vector(decoder *d, const operand *reg);
uint16_t bind_late_result(decoder *d, const operand *to);
valu_source bind_source(decoder *d, const operand *from, value_type type);

static inline scalar_source scalar_constant(uint64_t value)
{
    return (scalar_source){{(uint32_t)value, (uint32_t)(value >> 32)}, {ZERO, ZERO}};
}

/* VCC or EXEC, as wide as the wave. */
operand mask_operand(const decoder *d, unsigned slot);

/* A table whose entries each start with a string of space-separated names. */
typedef struct name_table {
    const void *entries;
    size_t count, entry_size;
    struct hsearch_data index;
    char *names;
} name_table;
#define NAME_TABLE(array) \
    {.entries = (array), .count = KRM_COUNT(array), .entry_size = sizeof((array)[0])}

const void *table_find(name_table *table, const char *name);

/* Where a wave can go after `in`, a block's last. None past a barrier, a call or the end. */
size_t control_successors(const instruction *in, uint64_t out[2]);

void run_nothing(wave *w, const instruction *in);
