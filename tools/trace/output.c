#include "tools/trace/output.h"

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

static bool start_log(trace_output *output, int fd, const char *variable)
{
    const krm_log_header header = {.end = sizeof header, .wants_packets = output->packets != NULL};
    if (fd < 0 || fallocate(fd, 0, 0, KRM_LOG_SEGMENT_BYTES) ||
        write(fd, &header, sizeof header) != sizeof header) {
        warnx("cannot make %s: %s; set TMPDIR to a local disk with room", output->log,
              strerror(errno));
        return false;
    }
    return (output->writer = open_writer()) && child_set(variable, output->log);
}

bool trace_begin(trace_output *output, const char *directory, const char *variable)
{
    snprintf(output->log, sizeof output->log, "%s/log", directory);
    int fd = open(output->log, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool started = start_log(output, fd, variable);
    if (fd >= 0)
        close(fd);
    return started;
}

int trace_begin_in_memory(trace_output *output, const char *variable)
{
    int fd = memfd_create("log", 0);
    snprintf(output->log, sizeof output->log, "/proc/self/fd/%d", fd);
    if (start_log(output, fd, variable))
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

typedef bool log_reader(const trace_output *output, recording *recorded, void *context);

static bool read_log(const trace_output *output, log_reader *reader, void *context)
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
    recording *recorded = output->writer->read(log, (size_t)file.st_size);
    bool done = reader(output, recorded, context);
    output->writer->free(recorded);
    munmap(log, (size_t)file.st_size);
    return done;
}

static bool list_packets(const trace_output *output, recording *recorded, void *out_text)
{
    size_t size;
    FILE *to = open_memstream(out_text, &size);
    if (to)
        output->writer->packets(to, recorded);
    return to && !fclose(to);
}

char *trace_packets(const trace_output *output)
{
    char *text = NULL;
    read_log(output, list_packets, (void *)&text);
    return text;
}

static bool write_files(const trace_output *output, recording *recorded, void *summary_to)
{
    const trace_writer *writer = output->writer;
    writer->summary(summary_to, recorded);
    bool written =
        !output->packets || write_whole_stream(output->packets, writer->packets, recorded);
    return (!output->timeline ||
            write_whole_stream(output->timeline, writer->timeline, recorded)) &&
           written;
}

bool trace_end(const trace_output *output)
{
    return read_log(output, write_files, stderr);
}
