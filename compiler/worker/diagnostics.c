/* The worker's own errors, in clang's form. */
#include <stdarg.h>
#include <stdio.h>

#include "compiler/worker/job.h"

static bool fail(krm_job *job, krm_verdict verdict, const char *format, va_list arguments)
{
    fputs("error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    job->verdict = job->verdict ? job->verdict : verdict;
    return false;
}

bool krm_job_error(krm_job *job, LLVMValueRef at, const char *format, ...)
{
    unsigned line = at ? LLVMGetDebugLocLine(at) : 0, length = 0;
    const char *file = line ? LLVMGetDebugLocFilename(at, &length) : NULL;
    if (!length)
        fprintf(stderr, "%s: ", job->name);
    else if (LLVMIsAInstruction(at))
        fprintf(stderr, "%.*s:%u:%u: ", (int)length, file, line, LLVMGetDebugLocColumn(at));
    else
        fprintf(stderr, "%.*s:%u: ", (int)length, file, line);
    va_list arguments;
    va_start(arguments, format);
    fail(job, KRM_REJECTED, format, arguments);
    va_end(arguments);
    return false;
}

bool krm_option_error(krm_job *job, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fail(job, KRM_BAD_OPTION, format, arguments);
    va_end(arguments);
    return false;
}
