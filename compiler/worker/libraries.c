/* Bitcode libraries, linked in on demand. */
#include <llvm-c/BitReader.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>

#include "compiler/device/library.h"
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

static bool calls_outside(LLVMModuleRef module)
{
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
         function = LLVMGetNextFunction(function))
        if (LLVMIsDeclaration(function) && !LLVMGetIntrinsicID(function) &&
            LLVMGetFirstUse(function))
            return true;
    return false;
}

/* The library is optimised already, so it joins late: until then the optimiser knows the math
 * functions by name, and has less to work on. The attributor runs again because calls to the
 * unknown made it keep every hidden argument. */
static bool link_and_inline(krm_job *job, LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    krm_call_accurate_math(module);
    if (!calls_outside(module))
        return true;
    char path[4200];
    snprintf(path, sizeof path, "%s/device-library.bc", job->home);
    if (!krm_link_bitcode(job, module, path))
        return false;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMCantFail(LLVMRunPasses(module,
                               job->level == '0'
                                   ? "always-inline"
                                   : "cgscc(inline),function(sroa,early-cse,"
                                     "instcombine<no-verify-fixpoint>),globaldce,amdgpu-attributor",
                               machine, options));
    LLVMDisposePassBuilderOptions(options);
    return !job->verdict;
}

bool krm_link_device_library(krm_job *job, LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    return krm_refuse_foreign_code(job, module) && link_and_inline(job, module, machine) &&
           krm_avoid_backend_faults(job, module);
}
