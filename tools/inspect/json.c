#include <stdlib.h>
#include <string.h>

#include "tools/inspect/inspect.h"

json_t *inspect_string(const char *text, size_t size)
{
    char *clean = malloc(size + 1);
    if (!clean)
        return NULL;
    json_t *result = NULL;
    for (int only_ascii = 0; only_ascii < 2 && !result; only_ascii++) {
        for (size_t i = 0; i < size; i++) {
            unsigned char c = (unsigned char)text[i];
            bool is_control = c < ' ' || c == 0x7F ||
                              (c == 0xC2 && i + 1 < size && (unsigned char)text[i + 1] < 0xA0);
            clean[i] = (char)(is_control || (only_ascii && c > 0x7F) ? '?' : c);
        }
        result = json_stringn(clean, size);
    }
    free(clean);
    return result;
}

/* msgpack-c limits the depth. */
json_t *inspect_from_msgpack(const msgpack_object *object)
{
    json_t *result;
    switch (object->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(object->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return object->via.u64 <= UINT32_MAX ? json_integer(object->via.i64) : json_null();
    case MSGPACK_OBJECT_STR:
        return inspect_string(object->via.str.ptr, object->via.str.size);
    case MSGPACK_OBJECT_ARRAY:
        result = json_array();
        for (uint32_t i = 0; i < object->via.array.size; i++)
            json_array_append_new(result, inspect_from_msgpack(&object->via.array.ptr[i]));
        return result;
    case MSGPACK_OBJECT_MAP:
        result = json_object();
        for (uint32_t i = 0; i < object->via.map.size; i++) {
            const msgpack_object_kv *pair = &object->via.map.ptr[i];
            if (pair->key.type == MSGPACK_OBJECT_STR)
                json_object_setn_new(result, pair->key.via.str.ptr, pair->key.via.str.size,
                                     inspect_from_msgpack(&pair->val));
        }
        return result;
    default:
        return json_null();
    }
}
