#include "tools/trace_output.h"

#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/trace_log.h"
#include "tools/child.h"
#include "tools/output.h"

/* Before the run, which would otherwise be wasted. */
static const trace_writer *open_writer(void)
{
    char path[PATH_MAX];
    if (!find_library("trace", "kermes/libkermes-trace-writer.so", path))
        return NULL;
    void *library = dlopen(path, RTLD_NOW);
    const trace_writer *writer = library ? dlsym(library, TRACE_WRITER_SYMBOL) : NULL;
    if (!writer)
        warnx("%s; build or install the whole of Kermes", dlerror());
    return writer;
}

bool trace_begin(trace_output *output, const char *directory, const char *variable)
{
    if (!(output->writer = open_writer()))
        return false;
    snprintf(output->log, sizeof output->log, "%s/log", directory);
    const krm_log_header header = {.end = sizeof header, .wants_packets = output->packets != NULL};
    int fd = open(output->log, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool made = fd >= 0 && !fallocate(fd, 0, 0, KRM_LOG_SEGMENT_BYTES) &&
                write(fd, &header, sizeof header) == sizeof header;
    if (!made)
        warnx("cannot make %s: %s; set TMPDIR to a local disk with room", output->log,
              strerror(errno));
    if (fd >= 0)
        close(fd);
    return made && child_set(variable, output->log);
}

bool trace_end(const trace_output *output)
{
    struct stat file = {0};
    int fd = open(output->log, O_RDONLY | O_CLOEXEC);
    void *log = fd >= 0 && !fstat(fd, &file)
                    ? mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_SHARED, fd, 0)
                    : MAP_FAILED;
    if (log == MAP_FAILED)
        warn("cannot read %s, so there is no trace", output->log);
    if (fd >= 0)
        close(fd);
    if (log == MAP_FAILED)
        return false;
    const trace_writer *writer = output->writer;
    recording *recorded = writer->read(log, (size_t)file.st_size);
    writer->summary(stderr, recorded);
    bool written =
        !output->packets || write_whole_stream(output->packets, writer->packets, recorded);
    written &=
        !output->timeline || write_whole_stream(output->timeline, writer->timeline, recorded);
    writer->free(recorded);
    munmap(log, (size_t)file.st_size);
    return written;
}
