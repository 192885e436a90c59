#include "tools/bench/simulator.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

const vgpu_run *bench_simulator(void)
{
    static const vgpu_run *run;
    const char *directory = getenv(VGPU_RUN_VARIABLE);
    if (run || !directory)
        return run;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" VGPU_RUN_FILE, directory);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    const vgpu_run *shared = mmap(NULL, sizeof *shared, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    return run = shared != MAP_FAILED && shared->size == sizeof *shared ? shared : NULL;
}
