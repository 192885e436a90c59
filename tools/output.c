#include "tools/output.h"

#include <err.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* Closes `file`, which may be NULL. */
static bool fill(FILE *file, output_writer *writer, void *context)
{
    if (!file)
        return false;
    writer(file, context);
    bool written = !ferror(file);
    return !fclose(file) && written;
}

static mode_t new_file_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* Follows symbolic links, even to a file that does not exist yet. */
static const char *final_target(const char *path, char target[PATH_MAX])
{
    snprintf(target, PATH_MAX, "%s", path);
    char link[PATH_MAX];
    ssize_t length;
    for (int hops = 0; hops < MAXSYMLINKS && (length = readlink(target, link, sizeof link - 1)) > 0;
         hops++) {
        link[length] = 0;
        char *slash = strrchr(target, '/'), *name = slash && link[0] != '/' ? slash + 1 : target;
        snprintf(name, (size_t)(target + PATH_MAX - name), "%s", link);
    }
    return target;
}

static bool replace(const char *path, mode_t mode, output_writer *writer, void *context)
{
    char directory[PATH_MAX], temporary[PATH_MAX + sizeof "/.krm-XXXXXX"];
    snprintf(directory, sizeof directory, "%s", path);
    snprintf(temporary, sizeof temporary, "%s/.krm-XXXXXX", dirname(directory));
    int fd = mkstemp(temporary);
    if (fd < 0)
        return false;
    fchmod(fd, mode);
    if (fill(fdopen(fd, "wb"), writer, context) && !rename(temporary, path))
        return true;
    int error = errno;
    unlink(temporary);
    errno = error;
    return false;
}

bool write_whole_stream(const char *path, output_writer *writer, void *context)
{
    struct stat existing;
    bool exists = !stat(path, &existing), written;
    sigset_t all, before;
    sigfillset(&all);
    if (exists && !S_ISREG(existing.st_mode)) {
        /* A pipe or a device cannot be replaced. */
        sigprocmask(SIG_BLOCK, NULL, &before);
        written = fill(fopen(path, "wb"), writer, context);
    } else {
        /* A signal must not strand the temporary file. */
        sigprocmask(SIG_BLOCK, &all, &before);
        char target[PATH_MAX];
        written = replace(final_target(path, target),
                          exists ? existing.st_mode & 0777 : new_file_mode(), writer, context);
    }
    if (!written)
        warnx("could not write %s: %s; check the directory, its permissions and its free space",
              path, strerror(errno));
    sigprocmask(SIG_SETMASK, &before, NULL);
    return written;
}

typedef struct part_list {
    const struct iovec *parts;
    int count;
} part_list;

static void write_parts(FILE *file, void *context)
{
    const part_list *list = context;
    for (int i = 0; i < list->count && !ferror(file); i++)
        fwrite(list->parts[i].iov_base, 1, list->parts[i].iov_len, file);
}

bool write_whole_file(const char *path, const struct iovec *parts, int count)
{
    return write_whole_stream(path, write_parts, &(part_list){parts, count});
}

bool output_is_writable(const char *what, const char *path)
{
    if (!path)
        return true;
    char copy[PATH_MAX];
    struct stat status;
    bool exists = stat(path, &status) == 0;
    snprintf(copy, sizeof copy, "%s", path);
    errno = *path ? EISDIR : ENOENT;
    bool names_a_file =
        *path && path[strlen(path) - 1] != '/' && !(exists && S_ISDIR(status.st_mode));
    if (names_a_file && access(exists ? path : dirname(copy), W_OK) == 0)
        return true;
    warn("cannot write the %s to %s", what, path);
    return false;
}

bool same_file(const char *one, const char *other)
{
    struct stat a, b;
    return !stat(one, &a) && !stat(other, &b) && S_ISREG(a.st_mode) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}
