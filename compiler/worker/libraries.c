/* Bitcode libraries, linked in on demand. */
#include <llvm-c/BitReader.h>

#include "compiler/worker/job.h"

bool krm_link_bitcode(krm_job *job, LLVMModuleRef module, const char *path)
{
    LLVMMemoryBufferRef file;
    LLVMModuleRef library;
    char *why;
    krm_record_lookup(path);
    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &file, &why)) {
        krm_job_error(job, NULL, "could not read %s: %s; install the whole of Kermes", path, why);
        LLVMDisposeMessage(why);
        return false;
    }
    krm_record_contents(job, path, LLVMGetBufferStart(file), LLVMGetBufferSize(file));
    /* Lazily, so that only the functions which are used get parsed. */
    return (!LLVMGetBitcodeModuleInContext2(job->context, file, &library) &&
            krm_link_needed(module, library)) ||
           krm_job_error(job, NULL, "could not link %s; install the whole of Kermes", path);
}

/* The device library's own sources add their steps here. */
bool krm_link_device_library(krm_job *job, LLVMModuleRef module)
{
    (void)job, (void)module;
    return true;
}
