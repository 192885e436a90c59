/* Source: clang's ClangOffloadBundler.rst, "Bundled Binary File Layout". */
#include <string.h>

#include "compiler/unit.h"

#define MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define HOST_ID "host-x86_64-unknown-linux-gnu-" /* an empty entry, which the format requires */
#define DEVICE_ID "hipv4-amdgcn-amd-amdhsa--"
#define ENTRY_BYTES (3 * sizeof(uint64_t))
#define CODE_ALIGNMENT 8 /* readers take an ELF file's tables in place */

static void add_entry(krm_bytes *out, uint64_t offset, uint64_t size, const char *kind,
                      const char *chip)
{
    uint64_t numbers[] = {offset, size, strlen(kind) + strlen(chip)};
    krm_bytes_add(out, numbers, sizeof numbers);
    krm_bytes_add(out, kind, strlen(kind));
    krm_bytes_add(out, chip, strlen(chip));
}

void krm_write_bundle(const krm_unit *units, size_t count, krm_bytes *out)
{
    uint64_t entries = count + 1;
    uint64_t offset = strlen(MAGIC HOST_ID) + sizeof entries + entries * ENTRY_BYTES;
    for (size_t i = 0; i < count; i++)
        offset += strlen(DEVICE_ID) + strlen(units[i].chip);

    krm_bytes_add(out, MAGIC, strlen(MAGIC));
    krm_bytes_add(out, &entries, sizeof entries);
    add_entry(out, offset, 0, HOST_ID, "");
    for (size_t i = 0; i < count; i++) {
        offset = krm_align_up(offset, CODE_ALIGNMENT);
        add_entry(out, offset, units[i].code.size, DEVICE_ID, units[i].chip);
        offset += units[i].code.size;
    }
    static const char padding[CODE_ALIGNMENT];
    for (size_t i = 0; i < count; i++) {
        krm_bytes_add(out, padding, -out->size % CODE_ALIGNMENT);
        krm_bytes_add(out, units[i].code.data, units[i].code.size);
    }
}
