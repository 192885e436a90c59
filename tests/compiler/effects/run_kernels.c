/* Runs each kernel of a code object on the shader cores, and holds what they saw it touch against
 * the effects that the loader gives it. Prints a line for each: its name, whether it is known, and
 * how many of its recorded accesses were seen, out of how many.
 *
 * usage: run_kernels CHIP FILE */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "compiler/bytes.h"
#include "loader/code.h"
#include "tests/compiler/effects/arguments.h"
#include "tests/seeded.h"
#include "tests/vgpu/shader/rig.h"

#define RUNS 3
#define NO_ARGUMENT UINT32_MAX
#define SEMICOLON ;

typedef struct arguments {
    PARAMETERS(SEMICOLON);
} arguments;

/* A buffer or a variable. */
typedef struct region {
    uint64_t address, size;
    uint32_t offset; /* of the argument that points to it */
    uint32_t seen;
    char name[64];
} region;

static region regions[64];
static size_t region_count;
static arguments values;

static void *add_buffer(uint32_t offset)
{
    size_t size = BUFFER_WORDS * sizeof(uint32_t);
    void *buffer = rig_buffer(size);
    region *r = &regions[region_count++];
    *r = (region){(uintptr_t)buffer, size, offset, .name = "a buffer named in the table"};
    if (offset != NO_ARGUMENT) {
        memcpy((char *)&values + offset, &buffer, sizeof buffer);
        snprintf(r->name, sizeof r->name, "the buffer at offset %u", offset);
    }
    return buffer;
}

static void add_regions(const krm_code *code, uint64_t image)
{
#define AT(member) offsetof(arguments, member)
    static const uint32_t offsets[] = {
        AT(a),          AT(b),          AT(c),        AT(s.first),        AT(s.array[0]),
        AT(s.array[1]), AT(s.array[2]), AT(odd.data), AT(s.rows[0].data), AT(s.rows[1].data),
        AT(address),
    };
    for (size_t i = 0; i < KRM_COUNT(offsets); i++)
        add_buffer(offsets[i]);
    add_buffer(AT(table));
    for (size_t i = 0; i < TABLE_POINTERS; i++)
        values.table[i] = add_buffer(NO_ARGUMENT);
    for (const krm_global *g = code->globals; g < code->globals + code->global_count; g++) {
        if (strncmp(g->name, "variable", strlen("variable")) != 0)
            continue;
        region *r = &regions[region_count++];
        *r = (region){image + g->offset, g->size, NO_ARGUMENT, .seen = 0};
        snprintf(r->name, sizeof r->name, "%s", g->name);
    }
}

static uint32_t recorded(const krm_effects *effects, const region *r)
{
    uint32_t access = 0;
    for (uint32_t i = 0; i < effects->pointer_count; i++)
        access |= effects->pointers[i].offset == r->offset ? effects->pointers[i].access : 0;
    for (uint32_t i = 0; i < effects->global_count; i++)
        if (effects->globals[i].address == r->address && effects->globals[i].size == r->size)
            access |= effects->globals[i].access;
    return access;
}

/* Returns whether it loaded or stored past the workgroup's cache, as if for another agent. */
static bool note_accesses(const vgpu_dispatch_result *result)
{
    bool coherent = false;
    for (const vgpu_access *a = result->accesses; a < result->accesses + result->access_count;
         a++) {
        uint32_t access = a->kind == VGPU_ACCESS_ATOMIC  ? KRM_EFFECT_READS | KRM_EFFECT_WRITES
                          : a->kind == VGPU_ACCESS_WRITE ? KRM_EFFECT_WRITES
                                                         : KRM_EFFECT_READS;
        for (region *r = regions; r < regions + region_count; r++) {
            if (a->va >= r->address + r->size || r->address >= a->va + a->size)
                continue;
            r->seen |= access;
            coherent |= a->kind == VGPU_ACCESS_VECTOR_READ && a->scope != VGPU_SCOPE_CU;
        }
    }
    return coherent;
}

static bool check(const char *chip, const krm_program *program)
{
    const amdhsa_descriptor *descriptor = (const amdhsa_descriptor *)program->descriptor_address;
    rig_kernel kernel = {descriptor, (uint8_t *)descriptor + descriptor->entry_offset, 0};
    const krm_effects *effects = &program->effects;
    bool sound = true, coherent = false;
    for (int run = 0; run < RUNS; run++) {
        values.key = (uint32_t)mrand48();
        values.s.count = random_below(3);
        vgpu_dispatch dispatch = rig_prepare(chip, kernel, 1, THREADS, &values, sizeof values);
        const rig_result *result = rig_run(&dispatch);
        if (result->dispatch.outcome != VGPU_FINISHED && !rig_clean(result))
            errx(2, "%s did not finish", program->name);
        coherent |= note_accesses(&result->dispatch);
    }
    int seen = 0, claimed = 0;
    for (region *r = regions; r < regions + region_count; r++) {
        uint32_t access = recorded(effects, r), excess = effects->known ? r->seen & ~access : 0;
        if (excess)
            warnx("%s %s %s, which its effects leave out", program->name,
                  excess & KRM_EFFECT_WRITES ? "writes" : "reads", r->name);
        sound &= !excess;
        seen += __builtin_popcount(r->seen & access);
        claimed += __builtin_popcount(access);
        r->seen = 0;
    }
    if (coherent && effects->known && !effects->observable) {
        warnx("%s loads coherently, which its effects leave out", program->name);
        sound = false;
    }
    printf("%s %d %d %d\n", program->name, effects->known, seen, claimed);
    return sound;
}

int main(int argc, char **argv)
{
    const vgpu_chip *model = argc == 3 ? vgpu_chip_find(argv[1]) : NULL;
    krm_bytes file = {0};
    if (!model || !krm_bytes_read(&file, open(argv[2], O_RDONLY), KRM_MAX_CODE_BYTES))
        errx(2, "usage: run_kernels CHIP FILE");
    const krm_chip *chip = krm_chip_find(model->gc_version);
    krm_code code;
    if (krm_code_parse(file.data, file.size, chip, &code))
        errx(2, "%s", krm_last_error());
    void *image = rig_allocate(code.image_bytes, VGPU_READ | VGPU_WRITE | VGPU_EXECUTE);
    if (krm_code_place(&code, chip, (uintptr_t)image))
        errx(2, "%s", krm_last_error());
    memcpy(image, code.image, code.image_bytes);
    add_regions(&code, (uintptr_t)image);
    bool sound = true;
    for (size_t i = 0; i < code.program_count; i++)
        sound &= check(model->name, &code.programs[i]);
    krm_code_finish(&code);
    return !sound;
}
