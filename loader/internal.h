/* Shared by the files of the loader, and by `krm inspect`. */
#pragma once

#include <libelf.h>

#include "loader/code.h"

#define KRM_DESCRIPTOR_SUFFIX ".kd"
#define KRM_ENTRY_ALIGNMENT 256
#define KRM_NOT_LOADED UINT64_MAX /* in section_offsets */

/* `what` completes "the code object is damaged: ...". */
#define krm_damaged(what, ...) \
    krm_fail(KRM_ERR_BAD_CODE, \
             "the code object is damaged: " what "; rebuild it or copy it again", ##__VA_ARGS__)

static inline bool krm_range_fits(uint64_t offset, uint64_t size, uint64_t limit)
{
    return offset <= limit && size <= limit - offset;
}

typedef struct krm_slice {
    const char *data;
    size_t size;
} krm_slice;

typedef struct krm_bundle {
    bool is_bundle;
    uint64_t count;
    krm_slice rest;
} krm_bundle;

/* Expands code->file if it is compressed. Each entry can then be taken in turn. */
krm_status krm_open_bundle(krm_code *code, krm_bundle *out);
krm_status krm_next_bundled(const krm_code *code, krm_bundle *bundle, krm_slice *id,
                            krm_slice *contents);

/* Replaces a bundle in code->file with its best entry, and leaves any other file alone. */
krm_status krm_unbundle(krm_code *code, const krm_chip *chip);

/* The first accepts any version of code object, and the second only those that can be loaded. */
krm_status krm_read_header(const char *file, size_t size, Elf64_Ehdr *out);
krm_status krm_check_version(const Elf64_Ehdr *header);

static inline unsigned krm_object_version(const Elf64_Ehdr *header)
{
    return header->e_ident[EI_ABIVERSION] + 2u;
}

/* Reads the header of code->file, and gives the file to libelf. */
krm_status krm_open_elf(krm_code *code, Elf64_Ehdr *out_header);

/* Both take an object's e_flags. The rank is 0 for another chip, 1 for this chip with a setting
 * that is refused, and higher the more particular the target is. */
krm_status krm_check_target(uint32_t flags, const char *target, const krm_chip *chip);
unsigned krm_target_rank(uint32_t flags, const krm_chip *chip);

typedef struct krm_symbols {
    const Elf64_Sym *table;
    size_t count;
    size_t names; /* the string table's section */
} krm_symbols;

size_t krm_fullest_symbol_table(const krm_code *code);
krm_status krm_read_symbols(const krm_code *code, size_t section, krm_symbols *out);
const char *krm_symbol_name(const krm_code *code, const krm_symbols *symbols,
                            const Elf64_Sym *symbol);

/* Where a defined symbol lies in the image; KRM_NOT_LOADED if it does not. */
uint64_t krm_symbol_offset(const krm_code *code, const Elf64_Sym *symbol);

krm_status krm_read_globals(krm_code *code);
bool krm_has_namesake(const krm_code *code, const krm_global *global);

krm_status krm_build_image(krm_code *code);

/* The descriptor goes at the start of the image. */
krm_status krm_build_raw_image(krm_code *code, const void *descriptor, const void *instructions,
                               size_t size);
krm_status krm_relocate(krm_code *code, uint64_t address);

/* Makes room for `count` more programs, zeroed. */
krm_status krm_reserve_programs(krm_code *code, size_t count);

/* Adds the kernels of one metadata note, and copies the name of the chip that it targets. */
#define KRM_TARGET_BYTES 64
krm_status krm_read_metadata(krm_code *code, const char *note, size_t size,
                             char target[KRM_TARGET_BYTES]);

/* Finds each program's descriptor in the relocated image, and adds a program for each descriptor
 * that the metadata left out. */
krm_status krm_read_descriptors(krm_code *code, const krm_chip *chip, uint64_t address);

/* Gives each program the effects that a note proves for it. Any doubt leaves them unknown. */
void krm_read_effects(krm_code *code, uint64_t address);
