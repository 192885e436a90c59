/* A model's folder, as examples/llm checks it before it loads anything: config.json, the generation
 * config, the index and the weights, with a form feed after each of the first three. The example
 * exits on any fault, so this stands in for its support.c, and frees what it leaves. */
#include <math.h>
#include <setjmp.h>

#include "examples/llm/weights.h"
#include "tests/fuzz/fuzz.h"

#undef MIN /* GLib has its own */
#include <glib.h>

static const char *const names[] = {"/config.json", "/generation_config.json",
                                    "/model.safetensors.index.json", "/model.safetensors"};
static file files[G_N_ELEMENTS(names)];
static GHashTable *live;
static jmp_buf ended;

void *__real_calloc(size_t count, size_t size);
void __real_free(void *memory);

void *__wrap_calloc(size_t count, size_t size)
{
    void *memory = __real_calloc(count, size);
    if (live && memory)
        g_hash_table_add(live, memory);
    return memory;
}

void __wrap_free(void *memory)
{
    if (!live || !g_hash_table_remove(live, memory))
        __real_free(memory);
}

static file find_file(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (!strcmp(path, names[i]))
            return files[i];
    return (file){0};
}

bool has_file(const char *folder, const char *name)
{
    return find_file(path_in(folder, name)).size;
}

void die(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    longjmp(ended, 1);
}

/* A few kilobytes of input must not ask for more than the sanitizer gives. */
void *allocate(int64_t count, size_t size)
{
    void *memory = __wrap_calloc((size_t)count + 1, size);
    require(memory);
    return memory;
}

char *path_in(const char *folder, const char *name)
{
    (void)folder;
    char *path = allocate((int64_t)strlen(name) + 1, 1);
    stpcpy(stpcpy(path, "/"), name);
    return path;
}

file map_file(const char *path)
{
    file found = find_file(path);
    if (!found.size)
        die("%s is missing", path);
    return (file){memcpy(allocate((int64_t)found.size - 1, 1), found.data, found.size), found.size};
}

void unmap_file(file mapped)
{
    __wrap_free((void *)mapped.data);
}

static void *allocate_json(size_t size)
{
    return __wrap_calloc(size, 1);
}

static void read_model(void)
{
    config c = read_config("");
    require(c.head_size > 0 && c.head_size <= MAX_HEAD_SIZE && c.heads % c.key_heads == 0);
    require(isfinite(c.norm_epsilon));
    for (int64_t pair = 0; pair < c.head_size / 2; pair++)
        require(isfinite(c.frequencies[pair]));
    ends_text(&c, 2);
    load_weights(NULL, "", &c, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *at = (const char *)data, *end = at + size;
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        const char *feed =
            i + 1 < G_N_ELEMENTS(files) ? memchr(at, '\f', (size_t)(end - at)) : NULL;
        files[i] = (file){at, (size_t)((feed ? feed : end) - at)};
        at = feed ? feed + 1 : end;
    }
    json_set_alloc_funcs(allocate_json, __wrap_free);
    live = g_hash_table_new_full(NULL, NULL, __real_free, NULL);
    if (!setjmp(ended))
        read_model();
    g_clear_pointer(&live, g_hash_table_destroy);
    return 0;
}
