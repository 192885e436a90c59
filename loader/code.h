/* Turns an LLVM code object into a memory image and a description of each kernel. */
#pragma once

#include "base/chips.h"
#include "base/error.h"
#include "base/program.h"

#define KRM_MAX_CODE_BYTES ((uint64_t)1 << 30) /* of the file, and of its image */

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
} krm_code;

/* Checks the object and lays out its image. Takes ownership of `file`, which came from malloc.
 * Call krm_code_finish whether or not this succeeds. */
krm_status krm_code_parse(char *file, size_t size, const krm_chip *chip, krm_code *out);

/* Relocates the image for `address`, and completes each program. */
krm_status krm_code_place(krm_code *code, const krm_chip *chip, uint64_t address);

/* NULL if the object has no such kernel. */
krm_program *krm_code_find(const krm_code *code, const char *name);

/* Frees the image, once it is on the GPU. */
void krm_code_drop_image(krm_code *code);
void krm_code_finish(krm_code *code);
