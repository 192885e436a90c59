/* The ELF note that carries each kernel's effects from the compiler to the loader. Users store it,
 * so a later release may append fields to any of its arrays, and must raise the version for any
 * other change. docs/effects.md has the format. */
#pragma once

#include <libelf.h>
#include <msgpack.h>
#include <stdbool.h>
#include <stdint.h>

#define KRM_NOTE_SECTION ".note.kermes"
#define KRM_NOTE_OWNER "Kermes"
/* "KRME". Some readers go by the type alone, so it is none of AMD's. */
#define KRM_NOTE_EFFECTS 0x454D524Bu
#define KRM_NOTE_VERSION 1

/* The fields of each MessagePack array. */
enum { KRM_ROOT_VERSION, KRM_ROOT_KERNELS, KRM_ROOT_FIELDS };
enum {
    KRM_ENTRY_NAME,
    KRM_ENTRY_SEAL,       /* a krm_seal, as bytes */
    KRM_ENTRY_POINTERS,   /* uses, each of an offset in the argument segment */
    KRM_ENTRY_GLOBALS,    /* uses, each of a symbol's name */
    KRM_ENTRY_UNKNOWN,    /* nil, or a finding */
    KRM_ENTRY_OBSERVABLE, /* the same */
    KRM_ENTRY_FIELDS
};
enum { KRM_USE_TARGET, KRM_USE_ACCESS, KRM_USE_FIELDS };
enum {
    KRM_FINDING_REASON,
    KRM_FINDING_SUBJECT, /* a function's or an instruction's name, or empty */
    KRM_FINDING_FILE,    /* empty without debug information */
    KRM_FINDING_LINE,
    KRM_FINDING_FIELDS
};

/* Ties an entry to the machine code that it was proved for. */
typedef struct krm_seal {
    uint32_t bytes; /* from the kernel's entry point; 0 until the code has been generated */
    uint32_t crc;
} krm_seal;

/* In place of a length, for a kernel that makes calls: every executable section, in order. */
#define KRM_SEAL_ALL_CODE UINT32_MAX

/* Zeros start a search through an object's notes. */
typedef struct krm_note {
    Elf_Scn *section;
    size_t next;
    const char *body;
    size_t size;
    bool skipped; /* a section of notes that could not be read */
} krm_note;

/* An object linked from several files has notes from each. */
bool krm_next_note(Elf *elf, const char *owner, uint32_t type, krm_note *note);

/* The members of an array that has at least `count`; otherwise NULL. */
static inline const msgpack_object *krm_note_fields(const msgpack_object *array, uint32_t count)
{
    return array->type == MSGPACK_OBJECT_ARRAY && array->via.array.size >= count
               ? array->via.array.ptr
               : NULL;
}

/* Unpacks an effects note, and returns its entries: none unless this release knows its version.
 * The caller initialises and destroys `unpacked`. */
msgpack_object_array krm_note_entries(const krm_note *note, msgpack_unpacked *unpacked);

/* Continues a CRC-32 over those bytes of a section, as the file has them. False if it lacks them.
 */
bool krm_checksum_code(Elf_Scn *section, uint64_t offset, uint64_t bytes, uint32_t *crc);
uint32_t krm_checksum_all_code(Elf *elf);
