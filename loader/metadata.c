/* Reads the MessagePack note that describes each kernel's arguments and limits.
 * Source: LLVM AMDGPUUsage.rst, "Code Object V5 Metadata". */
#include <msgpack.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "loader/internal.h"

#define HIDDEN(kind, member) \
    {"hidden_" kind, offsetof(krm_hidden_values, member), sizeof((krm_hidden_values *)0)->member}

static const struct hidden_kind {
    const char *name;
    uint32_t source, size;
} hidden_kinds[] = {
    HIDDEN("block_count_x", block_count[0]),
    HIDDEN("block_count_y", block_count[1]),
    HIDDEN("block_count_z", block_count[2]),
    HIDDEN("group_size_x", group_size[0]),
    HIDDEN("group_size_y", group_size[1]),
    HIDDEN("group_size_z", group_size[2]),
    HIDDEN("remainder_x", remainder[0]),
    HIDDEN("remainder_y", remainder[1]),
    HIDDEN("remainder_z", remainder[2]),
    HIDDEN("global_offset_x", global_offset[0]),
    HIDDEN("global_offset_y", global_offset[1]),
    HIDDEN("global_offset_z", global_offset[2]),
    HIDDEN("grid_dims", grid_dims),
    HIDDEN("dynamic_lds_size", dynamic_lds_bytes),
    HIDDEN("queue_ptr", queue),
    /* Services of ROCm's. The compiler declares them whenever it cannot prove them unused. */
    HIDDEN("hostcall_buffer", null),
    HIDDEN("multigrid_sync_arg", null),
    HIDDEN("heap_v1", null),
    HIDDEN("default_queue", null),
    HIDDEN("completion_action", null),
};

static bool starts_with(msgpack_object_str text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text.size >= length && !memcmp(text.ptr, prefix, length);
}

static bool equals(msgpack_object_str text, const char *other)
{
    return text.size == strlen(other) && starts_with(text, other);
}

/* NULL unless `map` has the key, with a value of that type. */
static const msgpack_object_union *field(const msgpack_object *map, const char *key,
                                         msgpack_object_type type)
{
    for (uint32_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (pair->key.type == MSGPACK_OBJECT_STR && equals(pair->key.via.str, key))
            return pair->val.type == type ? &pair->val.via : NULL;
    }
    return NULL;
}

static krm_status read_number(const msgpack_object *map, const char *key, uint32_t *out)
{
    const msgpack_object_union *value = field(map, key, MSGPACK_OBJECT_POSITIVE_INTEGER);
    if (!value || value->u64 > UINT32_MAX)
        return krm_damaged("its metadata lacks a number for %s", key);
    *out = (uint32_t)value->u64;
    return KRM_OK;
}

static krm_status read_text(const msgpack_object *map, const char *key, msgpack_object_str *out)
{
    const msgpack_object_union *value = field(map, key, MSGPACK_OBJECT_STR);
    if (!value || !value->str.size)
        return krm_damaged("its metadata lacks text for %s", key);
    *out = value->str;
    return KRM_OK;
}

static krm_status copy_text(const msgpack_object *map, const char *key, char **out)
{
    msgpack_object_str text;
    KRM_TRY(read_text(map, key, &text));
    *out = strndup(text.ptr, text.size);
    return *out ? KRM_OK : krm_out_of_host_memory();
}

static krm_status add_hidden(krm_program *program, msgpack_object_str kind, krm_argument argument)
{
    if (equals(kind, "hidden_none"))
        return KRM_OK;
    /* Unlike ROCm's other services, this one is declared only in a module that prints. */
    if (equals(kind, "hidden_printf_buffer"))
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "kernel \"%.200s\" is in a module that calls printf in ROCm's way; compile "
                        "its source with `krm cc`, whose printf Kermes serves",
                        program->name);
    const struct hidden_kind *known = hidden_kinds, *end = known + KRM_COUNT(hidden_kinds);
    while (known < end && !equals(kind, known->name))
        known++;
    if (known == end)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "kernel \"%.200s\" takes %.*s, which Kermes cannot supply; compile it "
                        "with LLVM 22",
                        program->name, (int)KRM_MIN(kind.size, 64), kind.ptr);
    if (argument.size != known->size)
        return krm_damaged("its %s has the wrong size", known->name);
    argument.source = known->source;
    if (program->hidden_count) {
        krm_argument *run = &program->hidden_arguments[program->hidden_count - 1];
        if (run->offset + run->size == argument.offset &&
            run->source + run->size == argument.source) {
            run->size += argument.size;
            return KRM_OK;
        }
    }
    program->hidden_arguments[program->hidden_count++] = argument;
    return KRM_OK;
}

static krm_status read_arguments(const msgpack_object_array *list, krm_program *program)
{
    program->explicit_arguments = calloc(list->size + 1, sizeof(krm_argument));
    program->hidden_arguments = calloc(list->size + 1, sizeof(krm_argument));
    if (!program->explicit_arguments || !program->hidden_arguments)
        return krm_out_of_host_memory();
    for (uint32_t i = 0; i < list->size; i++) {
        krm_argument argument = {0};
        msgpack_object_str kind;
        KRM_TRY(read_number(&list->ptr[i], ".offset", &argument.offset));
        KRM_TRY(read_number(&list->ptr[i], ".size", &argument.size));
        KRM_TRY(read_text(&list->ptr[i], ".value_kind", &kind));
        if (!krm_range_fits(argument.offset, argument.size, program->argument_bytes))
            return krm_damaged("an argument of \"%.200s\" lies outside its segment", program->name);
        if (starts_with(kind, "hidden_")) {
            KRM_TRY(add_hidden(program, kind, argument));
        } else {
            program->explicit_arguments[program->explicit_count++] = argument;
            program->explicit_bytes =
                KRM_MAX(program->explicit_bytes, argument.offset + argument.size);
        }
    }
    return KRM_OK;
}

static krm_status read_kernel(const msgpack_object *kernel, krm_program *program)
{
    program->has_metadata = true;
    KRM_TRY(copy_text(kernel, ".name", &program->name));
    KRM_TRY(copy_text(kernel, ".symbol", &program->symbol));
    KRM_TRY(read_number(kernel, ".max_flat_workgroup_size", &program->max_threads));
    KRM_TRY(read_number(kernel, ".kernarg_segment_size", &program->argument_bytes));

    const msgpack_object_union *block = field(kernel, ".reqd_workgroup_size", MSGPACK_OBJECT_ARRAY);
    for (uint32_t i = 0; block && i < KRM_MIN(block->array.size, 3); i++)
        if (block->array.ptr[i].type == MSGPACK_OBJECT_POSITIVE_INTEGER)
            program->required_block[i] = (uint32_t)block->array.ptr[i].via.u64;

    const msgpack_object_union *arguments = field(kernel, ".args", MSGPACK_OBJECT_ARRAY);
    return arguments ? read_arguments(&arguments->array, program) : KRM_OK;
}

static krm_status read_root(krm_code *code, const msgpack_object *root,
                            char target[KRM_TARGET_BYTES])
{
    static const char triple[] = "amdgcn-amd-amdhsa--";
    const msgpack_object_union *full = field(root, "amdhsa.target", MSGPACK_OBJECT_STR);
    if (full && starts_with(full->str, triple))
        snprintf(target, KRM_TARGET_BYTES, "%.*s", (int)(full->str.size - strlen(triple)),
                 full->str.ptr + strlen(triple));

    const msgpack_object_union *kernels = field(root, "amdhsa.kernels", MSGPACK_OBJECT_ARRAY);
    if (!kernels)
        return krm_damaged("its metadata has no list of kernels");
    KRM_TRY(krm_reserve_programs(code, kernels->array.size));
    for (uint32_t i = 0; i < kernels->array.size; i++)
        KRM_TRY(read_kernel(&kernels->array.ptr[i], &code->programs[code->program_count++]));
    return KRM_OK;
}

krm_status krm_read_metadata(krm_code *code, const char *note, size_t size,
                             char target[KRM_TARGET_BYTES])
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    krm_status status = msgpack_unpack_next(&unpacked, note, size, NULL) == MSGPACK_UNPACK_SUCCESS
                            ? read_root(code, &unpacked.data, target)
                            : krm_damaged("its metadata is not MessagePack");
    msgpack_unpacked_destroy(&unpacked);
    return status;
}
