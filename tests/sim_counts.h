/* What the virtual GPU has counted so far, for a test that runs under it. */
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/test.h"
#include "vgpu/run.h"

static inline int64_t sim_word(size_t offset)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/" VGPU_RUN_FILE, getenv(VGPU_RUN_VARIABLE));
    int64_t word = 0;
    int fd = open(path, O_RDONLY);
    assert_int_equal(pread(fd, &word, sizeof word, (off_t)offset), sizeof word);
    close(fd);
    return word;
}

static inline int64_t sim_count(vgpu_counter counter)
{
    return sim_word(offsetof(vgpu_run, counters) + counter * sizeof(int64_t));
}

static inline int64_t sim_violations(void)
{
    return sim_word(offsetof(vgpu_run, violation_count));
}
