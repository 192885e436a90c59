/* Links one object, through files that exist only in memory. lld would write a named output beside
 * its path and rename it, so it writes to standard output instead. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compiler/worker/job.h"

#define LDS_ADDRESS_SPACE 3

char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

static void check_defined(krm_job *job, LLVMModuleRef module, LLVMValueRef symbol)
{
    size_t length;
    const char *name = LLVMGetValueName2(symbol, &length);
    LLVMUseRef use = LLVMGetFirstUse(symbol);
    if (!use || !LLVMIsDeclaration(symbol) || LLVMGetLinkage(symbol) == LLVMExternalWeakLinkage ||
        strstr(LLVMGetModuleInlineAsm(module, &length), name))
        return;
    char *readable = strncmp(name, "_Z", 2) ? NULL : __cxa_demangle(name, NULL, NULL, NULL);
    krm_job_error(job, LLVMIsAInstruction(LLVMGetUser(use)),
                  "'%s' is used and never defined; define it in this source or a header",
                  readable ? readable : name);
    free(readable);
}

bool krm_check_definitions(krm_job *job, LLVMModuleRef module)
{
    FOR_EACH_FUNCTION (function, module)
        if (!LLVMGetIntrinsicID(function))
            check_defined(job, module, function);
    /* Shared memory that is only declared is the launch's. */
    for (LLVMValueRef global = LLVMGetFirstGlobal(module); global;
         global = LLVMGetNextGlobal(global))
        if (LLVMGetPointerAddressSpace(LLVMTypeOf(global)) != LDS_ADDRESS_SPACE)
            check_defined(job, module, global);
    return !job->verdict;
}

bool krm_link_object(krm_job *job, krm_bytes *code)
{
    if (job->language != KRM_LANGUAGE_ASSEMBLY && krm_link_quickly(code))
        return true;
    int input = memfd_create("object", 0), output = memfd_create("code", 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", input);
    fflush(stdout);
    /* It would first delete a file named "-". */
    bool ready = !chdir("/proc/self") &&
                 write(input, code->data, code->size) == (ssize_t)code->size &&
                 dup2(output, STDOUT_FILENO) >= 0;
    code->size = 0;
    if (ready && !krm_run_lld(job, path))
        job->verdict = KRM_REJECTED;
    else if (!ready || lseek(output, 0, SEEK_SET) || !krm_bytes_read(code, output, SIZE_MAX))
        krm_job_error(job, NULL, "could not link: %s; free some memory", strerror(errno));
    dup2(STDERR_FILENO, STDOUT_FILENO);
    close(input);
    close(output);
    return !job->verdict;
}
