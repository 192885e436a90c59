/* Shared by the files of `krm inspect`. It describes each object as JSON, and prints text from
 * that.
 */
#pragma once

#include "base/effects_note.h"
#include "loader/internal.h"
#include "tools/json_members.h"

typedef struct inspect_options {
    const krm_chip *chip; /* NULL for the first that each object suits */
    const char *kernel;   /* NULL for all */
    uint32_t threads, shared_bytes;
    bool json, no_code;
} inspect_options;

typedef struct inspected {
    const inspect_options *options;
    krm_code file;   /* only opened, which works for any chip and any version */
    krm_code loaded; /* empty if the loader refuses it */
    const krm_chip *chip;
    const char *processor; /* NULL if it is not known */
    json_t *proofs;        /* the note's entry for each kernel's name */
    bool has_newer_note;
} inspected;

/* object.c */

/* The chip of that name or, without one, the first that the object is for; or NULL. */
const krm_chip *inspect_find_chip(const char *name, const Elf64_Ehdr *header);
/* Fails only if it is no code object. Call inspect_close either way. */
krm_status inspect_open(inspected *object, krm_slice contents, json_t **out_description);
void inspect_close(inspected *object);

/* effects.c */

void inspect_read_proofs(inspected *object);
/* `program` is NULL if the object was not loaded. */
json_t *inspect_effects(const inspected *object, const krm_program *program, const char *name,
                        const json_t *arguments);

/* code.c: returns each function's instructions, or prints them and returns NULL. */
json_t *inspect_code(const inspected *object, const json_t *kernels, bool print);

/* text.c */
void inspect_print(const json_t *description);

/* json.c. In text, control characters and bytes that are not UTF-8 become "?". */

json_t *inspect_string(const char *text, size_t size);
json_t *inspect_from_msgpack(const msgpack_object *object);
