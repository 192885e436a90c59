/* Takes this chip's code object out of a clang offload bundle.
 * Source: clang's ClangOffloadBundler.rst, "Bundled Binary File Layout" and "Compression". */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/util.h"
#include "loader/internal.h"

#define BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define COMPRESSED_MAGIC "CCOB"
#define USUAL_RATIO 8
enum method { ZLIB, ZSTD };

static bool skip_magic(krm_slice *rest, const char *magic)
{
    size_t length = strlen(magic);
    if (rest->size < length || memcmp(rest->data, magic, length) != 0)
        return false;
    *rest = (krm_slice){rest->data + length, rest->size - length};
    return true;
}

static krm_status truncated(void)
{
    return krm_damaged("it is a truncated offload bundle");
}

static krm_status take(krm_slice *rest, uint64_t size, krm_slice *out)
{
    if (size > rest->size)
        return truncated();
    *out = (krm_slice){rest->data, size};
    *rest = (krm_slice){rest->data + size, rest->size - size};
    return KRM_OK;
}

static krm_status take_number(krm_slice *rest, size_t bytes, uint64_t *out)
{
    krm_slice number;
    KRM_TRY(take(rest, bytes, &number));
    *out = 0;
    memcpy(out, number.data, bytes);
    return KRM_OK;
}

typedef enum outcome { EXPANDED, OUT_OF_ROOM, CORRUPT } outcome;

/* `*size` is the room, and becomes what was written. */
static outcome expand_into(uint64_t method, krm_slice from, char *to, size_t *size)
{
    if (method == ZSTD) {
        *size = ZSTD_decompress(to, *size, from.data, from.size);
        return !ZSTD_isError(*size)                                      ? EXPANDED
               : ZSTD_getErrorCode(*size) == ZSTD_error_dstSize_tooSmall ? OUT_OF_ROOM
                                                                         : CORRUPT;
    }
    uLongf written = *size;
    int result = uncompress((Bytef *)to, &written, (const Bytef *)from.data, from.size);
    *size = written;
    return result == Z_OK ? EXPANDED : result == Z_BUF_ERROR ? OUT_OF_ROOM : CORRUPT;
}

/* The buffer grows only once the stream has filled it, so a false size takes no memory. */
static krm_status expand(uint64_t method, krm_slice from, size_t size, char **out)
{
    outcome result = OUT_OF_ROOM;
    for (size_t room = 0; result == OUT_OF_ROOM && room < size;) {
        size_t written = room = KRM_MIN(room ? 4 * room : USUAL_RATIO * from.size + 1, size);
        if (!(*out = malloc(room)))
            return krm_out_of_host_memory();
        result = expand_into(method, from, *out, &written);
        if (result == EXPANDED && written == size)
            return KRM_OK;
        free(*out);
    }
    return krm_damaged("it does not expand to the %zu bytes that it says", size);
}

static krm_status decompress(krm_code *code, krm_slice rest)
{
    uint64_t version, method, total, size, hash;
    KRM_TRY(take_number(&rest, 2, &version));
    KRM_TRY(take_number(&rest, 2, &method));
    if ((version != 2 && version != 3) || method > ZSTD)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "the offload bundle is compressed in format %" PRIu64 " by method %" PRIu64
                        "; use format 2 or 3 with zlib or zstd, or --no-offload-compress",
                        version, method);
    KRM_TRY(take_number(&rest, version == 2 ? 4 : 8, &total));
    KRM_TRY(take_number(&rest, version == 2 ? 4 : 8, &size));
    KRM_TRY(take_number(&rest, 8, &hash));
    krm_slice stream;
    KRM_TRY(take(&rest, total - (uint64_t)(rest.data - code->file), &stream));
    if (size > KRM_MAX_CODE_BYTES)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the offload bundle expands to more than 1 GiB; build it for fewer chips");
    char *expanded;
    KRM_TRY(expand(method, stream, size, &expanded));
    free(code->file);
    code->file = expanded;
    code->file_bytes = size;
    return KRM_OK;
}

/* An entry's id is its kind, a triple of four parts and the target, joined by dashes. */
static void list_entry(char *list, size_t capacity, krm_slice id)
{
    static const char triple[] = "amdgcn-amd-amdhsa-";
    const char *at = memmem(id.data, id.size, triple, strlen(triple)), *end = id.data + id.size;
    if (!at)
        return;
    at += strlen(triple);
    size_t length = strlen(list);
    if (length && length + 2 < capacity)
        length = (size_t)(stpcpy(list + length, ", ") - list);
    for (at += at < end && *at == '-'; at < end && length + 1 < capacity; at++)
        list[length++] = isgraph((unsigned char)*at) ? *at : '?';
    list[length] = '\0';
}

krm_status krm_open_bundle(krm_code *code, krm_bundle *out)
{
    *out = (krm_bundle){.rest = {code->file, code->file_bytes}};
    if (skip_magic(&out->rest, COMPRESSED_MAGIC)) {
        KRM_TRY(decompress(code, out->rest));
        out->rest = (krm_slice){code->file, code->file_bytes};
    }
    out->is_bundle = skip_magic(&out->rest, BUNDLE_MAGIC);
    return out->is_bundle ? take_number(&out->rest, 8, &out->count) : KRM_OK;
}

krm_status krm_next_bundled(const krm_code *code, krm_bundle *bundle, krm_slice *id,
                            krm_slice *contents)
{
    uint64_t offset, size, id_bytes;
    KRM_TRY(take_number(&bundle->rest, 8, &offset));
    KRM_TRY(take_number(&bundle->rest, 8, &size));
    KRM_TRY(take_number(&bundle->rest, 8, &id_bytes));
    KRM_TRY(take(&bundle->rest, id_bytes, id));
    if (!krm_range_fits(offset, size, code->file_bytes))
        return truncated();
    *contents = (krm_slice){code->file + offset, size};
    return KRM_OK;
}

/* Goes by each entry's ELF header, which says all that its id does and the generic version too. */
static krm_status choose(const krm_code *code, krm_bundle *bundle, const krm_chip *chip,
                         krm_slice *out)
{
    char targets[400] = "";
    unsigned best = 0;
    for (uint64_t i = 0; i < bundle->count; i++) {
        krm_slice id, contents;
        KRM_TRY(krm_next_bundled(code, bundle, &id, &contents));
        list_entry(targets, sizeof targets, id);
        Elf64_Ehdr header = {0};
        memcpy(&header, contents.data, KRM_MIN(contents.size, sizeof header));
        unsigned rank = header.e_machine == EM_AMDGPU ? krm_target_rank(header.e_flags, chip) : 0;
        if (rank > best) {
            best = rank;
            *out = contents;
        }
    }
    if (!best)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the offload bundle has no machine code for %s (its targets: %s); compile "
                        "it with --offload-arch=%s, and without -fgpu-rdc",
                        chip->name, *targets ? targets : "none", chip->name);
    return KRM_OK;
}

krm_status krm_unbundle(krm_code *code, const krm_chip *chip)
{
    krm_bundle bundle;
    krm_slice chosen;
    KRM_TRY(krm_open_bundle(code, &bundle));
    if (!bundle.is_bundle)
        return KRM_OK;
    KRM_TRY(choose(code, &bundle, chip, &chosen));
    memmove(code->file, chosen.data, chosen.size);
    code->file_bytes = chosen.size;
    /* The module keeps its file, and need not keep the other chips' code. */
    char *smaller = realloc(code->file, chosen.size);
    code->file = smaller ? smaller : code->file;
    return KRM_OK;
}
