/* Adds a winner to the tuning file. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/output.h"
#include "tools/tune/tune.h"

#define LONGEST_LINE 256

typedef struct update {
    char *lines;
    const tuning_entry *winner;
    double ns;
} update;

static char *existing_lines(const char *path)
{
    char *lines = krm_read_tuning_file(path);
    if (!lines && errno == ENOENT)
        lines = strdup("");
    if (lines && strlen(lines) > TUNING_MAX_BYTES - LONGEST_LINE) {
        free(lines);
        lines = NULL;
        errno = EFBIG;
    }
    if (!lines)
        warnx("%s: %s; it is left as it was, so move it away or name another with -o", path,
              errno == EILSEQ ? "it does not start with \"" TUNING_HEADER "\"" : strerror(errno));
    return lines;
}

bool tune_can_store(const char *path)
{
    char folder[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0777);
    }
    char *lines = output_is_writable("winners", path) ? existing_lines(path) : NULL;
    bool readable = lines;
    free(lines);
    return readable;
}

/* Lines that this release does not understand may be a later one's, so they stay. */
static void write_update(FILE *to, void *context)
{
    update *u = context;
    bool outranked = false;
    fputs(TUNING_HEADER "\n", to);
    for (char *rest = u->lines, *line; (line = strsep(&rest, "\n"));) {
        tuning_entry old;
        if (krm_parse_tuning_line(line, &old) &&
            !memcmp(&old.key, &u->winner->key, sizeof old.key)) {
            if (old.modelled || !u->winner->modelled)
                continue;
            outranked = true;
        }
        if (*line)
            fprintf(to, "%s\n", line);
    }
    if (outranked)
        warnx("the file has a measured winner for that GEMM, which a modelled one never replaces");
    else
        krm_print_tuning_line(to, u->winner, u->ns);
}

bool tune_store(const char *path, const tuning_entry *winner, double ns)
{
    /* Runs on several GPUs may share the file. It is replaced, so the lock is on its folder. */
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        flock(folder, LOCK_EX);
    update u = {existing_lines(path), winner, ns};
    bool stored = u.lines && write_whole_stream(path, write_update, &u);
    free(u.lines);
    if (folder >= 0)
        close(folder);
    return stored;
}
