/* The public calls: a unit for each chip, from the cache or a worker, joined into one result. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"
#include "compiler/cache.h"
#include "compiler/inputs.h"
#include "compiler/pool.h"
#include "compiler/task.h"

#define MAX_CHIPS 64

typedef struct batch {
    krm_task task;
    krm_cache cache;
    krm_bytes file, chips;
    krm_unit *units;
    size_t count;
    atomic_size_t next;
} batch;

typedef struct result {
    krm_compilation public;
    krm_bytes code, diagnostics, paths, pointers;
} result;

static krm_status too_large(const char *name)
{
    return krm_fail(KRM_ERR_INVALID,
                    "%.800s is larger than 256 MiB; split it, or move its data into allocations",
                    name);
}

static krm_status read_source(batch *work, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int error = fd >= 0 && krm_bytes_read(&work->file, fd, KRM_MAX_SOURCE_BYTES) ? 0 : errno;
    if (fd >= 0)
        close(fd);
    work->task.source = work->file.data;
    work->task.source_bytes = work->file.size;
    if (error == EFBIG)
        return too_large(path);
    if (error)
        return krm_fail(error == ENOENT ? KRM_ERR_NOT_FOUND : KRM_ERR_SYSTEM,
                        "could not read %.800s: %s; check the path and its permissions", path,
                        strerror(error));
    return KRM_OK;
}

static krm_status make_units(batch *work)
{
    const char *chips[MAX_CHIPS];
    size_t count = 0;
    krm_bytes_add_string(&work->chips, work->task.options.chips);
    if (work->chips.failed)
        return krm_out_of_host_memory();
    for (char *rest = work->chips.data, *chip; (chip = strtok_r(NULL, ", ", &rest));) {
        size_t i = 0;
        while (i < count && strcmp(chips[i], chip) != 0)
            i++;
        if (i == MAX_CHIPS)
            return krm_fail(KRM_ERR_INVALID, "a bundle takes at most %d chips; give fewer",
                            MAX_CHIPS);
        chips[i] = chip;
        count += i == count;
    }
    if (!count)
        return krm_fail(KRM_ERR_INVALID, "the list of chips is empty; give one such as gfx1100");
    if (count > 1 && work->task.options.output >= KRM_OUTPUT_ASSEMBLY)
        return krm_fail(KRM_ERR_INVALID, "assembly and IR are written for one chip; give only one");
    if (!(work->units = calloc(count, sizeof *work->units)))
        return krm_out_of_host_memory();
    for (work->count = 0; work->count < count; work->count++)
        work->units[work->count].chip = chips[work->count];
    return KRM_OK;
}

/* Several threads may share the units. A failure stops those that have not started. */
static void *compile_missing(void *argument)
{
    batch *work = argument;
    for (size_t i; (i = atomic_fetch_add(&work->next, 1)) < work->count;) {
        krm_unit *unit = &work->units[i];
        if (unit->cached)
            continue;
        if ((unit->status = krm_worker_compile(&work->task, unit))) {
            snprintf(unit->error, sizeof unit->error, "%s", krm_last_error());
            work->next = work->count;
        } else if (unit->repeatable) {
            krm_cache_store(&work->cache, unit);
        }
    }
    return NULL;
}

static void fill_units(batch *work)
{
    size_t missing = 0;
    krm_cache_init(&work->cache, &work->task);
    for (krm_unit *unit = work->units; unit < work->units + work->count; unit++)
        missing += !(unit->cached = krm_cache_load(&work->cache, unit));
    if (!missing)
        return;
    size_t jobs = work->task.options.jobs ? work->task.options.jobs : krm_cpu_count(), helpers = 0;
    pthread_t threads[MAX_CHIPS];
    while (helpers + 1 < KRM_MIN(jobs, missing) &&
           !krm_thread_start(&threads[helpers], compile_missing, work))
        helpers++;
    compile_missing(work);
    while (helpers)
        pthread_join(threads[--helpers], NULL);
}

static void add_dependency(result *joined, const char *path, size_t compared_bytes)
{
    for (size_t at = 0; at < compared_bytes; at += strlen(joined->paths.data + at) + 1)
        if (!strcmp(joined->paths.data + at, path))
            return;
    krm_bytes_add_string(&joined->paths, path);
}

static void join_dependencies(const batch *work, result *joined)
{
    if (work->file.data)
        add_dependency(joined, work->task.options.name, 0);
    for (const krm_unit *unit = work->units; unit < work->units + work->count; unit++) {
        size_t earlier = joined->paths.size; /* a unit lists each path once */
        if (!unit->status)
            KRM_FOR_EACH_INPUT (input, &unit->inputs)
                if (input->kind == KRM_INPUT_READ || input->kind == KRM_INPUT_PRESENT)
                    add_dependency(joined, input->path, earlier);
    }
    for (size_t at = 0; at < joined->paths.size; at += strlen(joined->paths.data + at) + 1)
        krm_bytes_add(&joined->pointers, &(char *){joined->paths.data + at}, sizeof(char *));
    krm_bytes_add(&joined->pointers, &(char *){NULL}, sizeof(char *));
}

/* Chips usually have the same to say, which is then said once. */
static void join_diagnostics(const batch *work, krm_bytes *text)
{
    krm_bytes_extend(text, 0);
    for (const krm_unit *unit = work->units; unit < work->units + work->count; unit++) {
        const krm_bytes *own = &unit->diagnostics;
        if (own->size && !text->failed && !memmem(text->data, text->size, own->data, own->size))
            krm_bytes_add(text, own->data, own->size);
    }
}

static krm_status join(batch *work, krm_compilation **out)
{
    result *joined = calloc(1, sizeof *joined);
    if (!joined)
        return krm_out_of_host_memory();
    const krm_unit *failed = NULL;
    bool cached = true;
    for (const krm_unit *unit = work->units; unit < work->units + work->count; unit++) {
        failed = !failed && unit->status ? unit : failed;
        cached &= unit->cached;
    }
    join_diagnostics(work, &joined->diagnostics);
    join_dependencies(work, joined);
    if (!failed && work->count > 1) {
        krm_write_bundle(work->units, work->count, &joined->code);
    } else if (!failed) {
        joined->code = work->units->code;
        work->units->code = (krm_bytes){0};
    }
    joined->public =
        (krm_compilation){joined->code.data, joined->code.size, joined->diagnostics.data,
                          (const char *const *)joined->pointers.data, cached};
    if (joined->code.failed || joined->diagnostics.failed || joined->paths.failed ||
        joined->pointers.failed) {
        krm_compilation_free(&joined->public);
        return krm_out_of_host_memory();
    }
    *out = &joined->public;
    return failed ? krm_fail(failed->status, "%s", failed->error) : KRM_OK;
}

static krm_status run(batch *work, const char *path, const krm_compile_options *options,
                      krm_compilation **out)
{
    KRM_TRY(krm_task_init(&work->task, options, path));
    KRM_TRY(make_units(work));
    if (path)
        KRM_TRY(read_source(work, path));
    if (work->task.source_bytes > KRM_MAX_SOURCE_BYTES)
        return too_large(work->task.options.name);
    fill_units(work);
    return join(work, out);
}

static krm_status compile(const char *path, const void *source, size_t size,
                          const krm_compile_options *options, krm_compilation **out)
{
    /* A cancelled thread would keep its worker for ever. */
    int cancel;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    char directory[PATH_MAX];
    batch work = {.task = {.source = source, .source_bytes = size}};
    work.task.directory = getcwd(directory, sizeof directory) ? directory : "";
    krm_status status = run(&work, path, options, out);
    for (krm_unit *unit = work.units; unit && unit < work.units + work.count; unit++)
        krm_unit_clear(unit);
    free(work.units);
    krm_bytes_free(&work.chips);
    krm_bytes_free(&work.file);
    krm_bytes_free(&work.task.flags);
    pthread_setcancelstate(cancel, NULL);
    return status;
}

krm_status krm_compile(const void *source, size_t size, const krm_compile_options *options,
                       krm_compilation **out)
{
    if (out)
        *out = NULL;
    return source && out ? compile(NULL, source, size, options, out) : krm_null_argument(__func__);
}

krm_status krm_compile_file(const char *path, const krm_compile_options *options,
                            krm_compilation **out)
{
    if (out)
        *out = NULL;
    return path && out ? compile(path, NULL, 0, options, out) : krm_null_argument(__func__);
}

void krm_compilation_free(krm_compilation *compilation)
{
    result *joined = (result *)compilation;
    if (!joined)
        return;
    krm_bytes_free(&joined->code);
    krm_bytes_free(&joined->diagnostics);
    krm_bytes_free(&joined->paths);
    krm_bytes_free(&joined->pointers);
    free(joined);
}
