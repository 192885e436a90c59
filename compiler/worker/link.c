/* Links one object, through files that exist only in memory. lld would write a named output beside
 * its path and rename it, so it writes to standard output instead. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compiler/worker/job.h"

bool krm_link_object(krm_job *job, krm_bytes *code)
{
    if (job->language != KRM_LANGUAGE_ASSEMBLY && krm_link_quickly(code))
        return true;
    int input = memfd_create("object", 0), output = memfd_create("code", 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", input);
    const char *arguments[] = {"ld.lld", "-shared", "--no-undefined", "--threads=1", path,
                               "-o",     "-"};
    fflush(stdout);
    /* It would first delete a file named "-". */
    bool ready = !chdir("/proc/self") && write(input, code->data, code->size) == (ssize_t)code->size &&
                 dup2(output, STDOUT_FILENO) >= 0;
    code->size = 0;
    if (ready && !krm_run_lld(job, arguments, KRM_COUNT(arguments)))
        job->verdict = KRM_REJECTED;
    else if (!ready || lseek(output, 0, SEEK_SET) || !krm_bytes_read(code, output, SIZE_MAX))
        krm_job_error(job, NULL, "could not link: %s; free some memory", strerror(errno));
    dup2(STDERR_FILENO, STDOUT_FILENO);
    close(input);
    close(output);
    return !job->verdict;
}
