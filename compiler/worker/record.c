/* Builds the job's list of inputs, in which each path appears once. */
#include "compiler/worker/record.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compiler/inputs.h"
#include "compiler/worker/job.h"

static krm_bytes tools, inputs;
static void *by_path; /* a tree of offsets into `inputs` */

static void add_tool(const char *path, const char *as_loaded)
{
    struct stat file;
    krm_input *tool = krm_inputs_add(&tools, KRM_INPUT_TOOL, path);
    if (tool && !stat(as_loaded, &file))
        tool->stamp = krm_file_stamp(&file);
}

static int add_if_tool(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    char self[PATH_MAX];
    if (!*object->dlpi_name)
        add_tool(realpath("/proc/self/exe", self) ? self : "", "/proc/self/exe");
    else if (strstr(object->dlpi_name, "/libLLVM") || strstr(object->dlpi_name, "/libclang"))
        add_tool(object->dlpi_name, object->dlpi_name);
    return 0;
}

static void keep(void *offset)
{
    (void)offset;
}

bool krm_record_start(void)
{
    bool first = !tools.size, restamped = false;
    if (first)
        dl_iterate_phdr(add_if_tool, NULL);
    tdestroy(by_path, keep);
    by_path = NULL;
    inputs.size = 0;
    krm_bytes_add(&inputs, tools.data, tools.size);
    return first || krm_inputs_hold(&tools, &restamped);
}

const krm_bytes *krm_recorded_inputs(void)
{
    return &inputs;
}

static krm_input *at(const void *offset)
{
    return (krm_input *)(inputs.data + (size_t)offset);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(at(left)->path, at(right)->path);
}

/* The first look at a path is the one that counts. It comes before the read, so a change between
 * the two leaves a stale stamp, never stale contents. */
static krm_input *add_once(const char *path, const krm_input *directory)
{
    void *offset = (void *)inputs.size;
    size_t parent = directory ? inputs.size - (size_t)((const char *)directory - inputs.data) : 0;
    void **found = krm_inputs_add(&inputs, KRM_INPUT_ABSENT, path)
                       ? tsearch(offset, &by_path, compare_paths)
                       : NULL;
    struct stat file;
    if (!found) {
        inputs.failed = true;
        return NULL;
    }
    krm_input *input = at(*found);
    if (*found != offset) {
        inputs.size = (size_t)offset;
    } else if (!stat(path, &file)) {
        input->kind = S_ISDIR(file.st_mode) ? KRM_INPUT_DIRECTORY : KRM_INPUT_PRESENT;
        input->stamp = krm_settled_stamp(&file);
    } else if (lstat(path, &file) && errno == ENOENT) { /* not a link, whose target may appear */
        input->parent = (uint32_t)parent;
    }
    return input;
}

static krm_input *look_up(const char *path)
{
    if (strlen(path) >= PATH_MAX || !access(path, F_OK))
        return add_once(path, NULL);
    return add_once(path, add_once(dirname(strdupa(path)), NULL));
}

void krm_record_lookup(const char *path)
{
    look_up(path);
}

void krm_record_contents(krm_job *job, const char *path, const void *data, size_t size)
{
    krm_input *input = look_up(path);
    XXH128_hash_t hash = XXH3_128bits(data, size);
    if (!input)
        return;
    /* It appeared or changed while we ran. */
    job->unrepeatable |= input->kind != KRM_INPUT_PRESENT &&
                         (input->kind != KRM_INPUT_READ || !XXH128_isEqual(input->hash, hash));
    input->kind = KRM_INPUT_READ;
    input->hash = hash;
}

void krm_record_copy(krm_bytes *saved)
{
    krm_bytes_add(saved, inputs.data, inputs.size);
    saved->failed |= inputs.failed;
}

bool krm_record_again(krm_bytes *saved)
{
    bool restamped = false;
    if (saved->failed || !krm_inputs_hold(saved, &restamped))
        return false;
    KRM_FOR_EACH_INPUT (input, saved)
        if (input->kind == KRM_INPUT_READ && !input->unchanged)
            return false;
    inputs.size = 0;
    krm_bytes_add(&inputs, saved->data, saved->size);
    KRM_FOR_EACH_INPUT (input, &inputs)
        if (input->kind != KRM_INPUT_TOOL)
            inputs.failed |=
                !tsearch((void *)((char *)input - inputs.data), &by_path, compare_paths);
    return true;
}
