#include "compiler/inputs.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "compiler/protocol.h"

/* FAT's times are the coarsest, in steps of two seconds. */
#define SETTLING_SECONDS 2

uint64_t krm_file_stamp(const struct stat *file)
{
    int64_t facts[] = {(int64_t)file->st_dev, (int64_t)file->st_ino, file->st_size,
                       file->st_mtim.tv_sec,  file->st_mtim.tv_nsec, file->st_ctim.tv_sec,
                       file->st_ctim.tv_nsec};
    return XXH3_64bits(facts, sizeof facts) | 1;
}

uint64_t krm_settled_stamp(const struct stat *file)
{
    /* What has no size, as in /proc, changes without notice. */
    return file->st_size && file->st_ctime + SETTLING_SECONDS < time(NULL) ? krm_file_stamp(file)
                                                                           : 0;
}

krm_input *krm_inputs_add(krm_bytes *list, krm_input_kind kind, const char *path)
{
    size_t length = strlen(path);
    size_t bytes = krm_align_up(sizeof(krm_input) + length + 1, _Alignof(krm_input));
    krm_input *input = krm_bytes_extend(list, bytes);
    if (!input)
        return NULL;
    memset(input, 0, bytes);
    input->kind = kind;
    input->bytes = (uint32_t)bytes;
    memcpy(input->path, path, length + 1);
    return input;
}

static bool has_same_contents(const krm_input *input)
{
    int fd = open(input->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    krm_bytes contents = {0};
    bool same = krm_bytes_read(&contents, fd, KRM_MAX_SOURCE_BYTES) &&
                XXH128_isEqual(XXH3_128bits(contents.data, contents.size), input->hash);
    krm_bytes_free(&contents);
    close(fd);
    return same;
}

static bool holds(krm_input *input, bool *restamped)
{
    struct stat file;
    const krm_input *parent = (const krm_input *)((const char *)input - input->parent);
    input->unchanged = true;
    if ((input->parent && parent->unchanged) || stat(input->path, &file))
        return input->kind == KRM_INPUT_ABSENT;
    if (input->kind == KRM_INPUT_ABSENT ||
        S_ISDIR(file.st_mode) != (input->kind == KRM_INPUT_DIRECTORY))
        return false;
    if (input->stamp == krm_file_stamp(&file))
        return true;
    input->unchanged = false;
    /* Taken before the contents are checked, as a later change must not pass for settled. */
    uint64_t stamp = krm_settled_stamp(&file);
    if (input->kind == KRM_INPUT_DIRECTORY && input->stamp)
        return true; /* it changes, as a working directory does, so a new stamp would not last */
    if (input->kind != KRM_INPUT_DIRECTORY &&
        (input->kind != KRM_INPUT_READ || !S_ISREG(file.st_mode) || !has_same_contents(input)))
        return false;
    *restamped |= stamp != input->stamp;
    input->stamp = stamp;
    return true;
}

bool krm_inputs_hold(krm_bytes *list, bool *restamped)
{
    KRM_FOR_EACH_INPUT (input, list)
        if (!holds(input, restamped))
            return false;
    return true;
}
