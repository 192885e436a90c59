/* Turns an LLVM code object into a memory image and a description of each kernel. */
#pragma once

#include "base/chips.h"
#include "base/error.h"
#include "base/program.h"

#define KRM_MAX_CODE_BYTES ((uint64_t)1 << 30) /* of the file, and of its image */

typedef struct krm_global {
    const char *name;
    uint64_t offset, size; /* in the image */
    bool local;            /* to one of the files that were linked */
} krm_global;

typedef struct krm_code {
    uint8_t *image;
    uint64_t image_bytes, image_alignment;
    krm_program *programs; /* sorted by name once placed */
    size_t program_count;

    /* The loader's own. */
    char *file;
    size_t file_bytes;
    struct Elf *elf;
    bool linked;
    uint64_t *section_offsets; /* in the image */
    size_t section_count;
    uint64_t got_offset;
    krm_global *globals; /* sorted by name */
    size_t global_count;
} krm_code;

/* Checks the object and lays out its image. Takes ownership of `file`, which came from malloc.
 * Call krm_code_finish whether or not this succeeds. */
krm_status krm_code_parse(char *file, size_t size, const krm_chip *chip, krm_code *out);

/* The same for one kernel's bare instructions. */
krm_status krm_code_from_raw(const char *name, const void *descriptor, const void *instructions,
                             size_t size, krm_code *out);

/* Relocates the image for `address`, and completes each program. */
krm_status krm_code_place(krm_code *code, const krm_chip *chip, uint64_t address);

/* NULL if the object has no such kernel. */
krm_program *krm_code_find(const krm_code *code, const char *name);

/* The first of that name, which is an exported one if there is any; otherwise NULL. */
const krm_global *krm_find_global(const krm_code *code, const char *name);

/* Refuses a name that is missing, or that stands for several variables. */
krm_status krm_code_global(const krm_code *code, const char *name, const krm_global **out);

/* Frees the image, once it is on the GPU. */
void krm_code_drop_image(krm_code *code);
void krm_code_finish(krm_code *code);

uint32_t krm_vgpr_count(const krm_chip *chip, const krm_program *program);

/* A block's waves spread over one CU, or over a pair of them in RDNA's WGP mode. */
uint32_t krm_cus_per_block(const krm_program *program);

/* What those CUs hold at once. The block is one that can be launched. */
uint32_t krm_resident_waves(const krm_chip *chip, const krm_program *program);
uint32_t krm_resident_blocks(const krm_chip *chip, const krm_program *program, uint32_t threads,
                             uint32_t shared_bytes);
uint32_t krm_waves_per_simd(const krm_chip *chip, const krm_program *program, uint32_t threads,
                            uint32_t blocks);
