/* The body of an effects note or, if it starts as a map, of the metadata. It takes the place of
 * that note in a sound object, so it can change its length, and its seals can hold. */
#include "base/util.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/loaded.h"
#include "tools/inspect/inspect.h"

static _Alignas(8) char object[1 << 20];
static size_t object_bytes;

/* Points the section that has such a note at a new one, after the object. Returns the new size. */
static size_t replace_note(char *file, const char *owner, uint32_t type, krm_slice body)
{
    krm_code sound = {.file = object, .file_bytes = object_bytes};
    Elf64_Ehdr header;
    krm_note note = {0};
    require(!krm_open_elf(&sound, &header) && krm_next_note(sound.elf, owner, type, &note));
    Elf64_Shdr *section = (Elf64_Shdr *)(file + header.e_shoff) + elf_ndxscn(note.section);
    elf_end(sound.elf);

    const Elf64_Nhdr start = {(uint32_t)strlen(owner) + 1, (uint32_t)body.size, type};
    size_t body_offset = sizeof start + krm_align_up(start.n_namesz, 4);
    section->sh_offset = krm_align_up(object_bytes, 8);
    section->sh_size = body_offset + krm_align_up(body.size, 4);
    memcpy(mempcpy(file + section->sh_offset, &start, sizeof start), owner, start.n_namesz);
    memcpy(file + section->sh_offset + body_offset, body.data, body.size);
    return section->sh_offset + section->sh_size;
}

static void describe(krm_slice file)
{
    inspected described = {.options = &(inspect_options){0}};
    json_t *description;
    require(!inspect_open(&described, file, &description) && description);
    inspect_print(description);
    json_decref(description);
    inspect_close(&described);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!object_bytes) {
        const char *path = getenv("FUZZ_OBJECT");
        FILE *file = path ? fopen(path, "rb") : NULL;
        require(file);
        object_bytes = fread(object, 1, sizeof object, file);
        fclose(file);
    }
    char *file = calloc(object_bytes + size + 64, 1);
    require(file);
    memcpy(file, object, object_bytes);
    const krm_slice body = {(const char *)data, size};
    const uint8_t short_map = 0x80;
    size_t bytes = size && (data[0] & 0xF0) == short_map
                       ? replace_note(file, AMDHSA_NOTE_OWNER, AMDHSA_NOTE_METADATA, body)
                       : replace_note(file, KRM_NOTE_OWNER, KRM_NOTE_EFFECTS, body);
    load_and_check(file, bytes, chip_for((const uint8_t *)file, bytes));
    if (size % 8 == 0) /* it takes ten times as long */
        describe((krm_slice){file, bytes});
    free(file);
    return 0;
}
