/* Steers around faults of LLVM 22's that would give wrong results. docs/instruction-set.md has
 * them. */
#include <llvm-c/Support.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/device/library.h"

#define FEATURES "target-features"

/* This pass makes a 24-bit multiply of a 64-bit one, which then loses the masks on its operands,
 * and is fused with an addition into a 32-bit one (LLVM VOP3Instructions.td, IMAD32_Mul24_Pats).
 * Instruction selection still finds 24-bit multiplies by itself. */
void krm_avoid_faulty_passes(void)
{
    LLVMParseCommandLineOptions(2, (const char *[]){"", "-amdgpu-codegenprepare-mul24=0"}, "");
}

/* With gfx11's 16-bit register halves, a pair can lose a uniform member when the other is loaded
 * beside it. Loads are narrowed too late for the IR to show which functions are safe. A function's
 * own features replace the target machine's, so each is given the change. */
bool krm_avoid_backend_faults(krm_job *job, LLVMModuleRef module)
{
    if (strncmp(job->processor, "gfx11", strlen("gfx11")) != 0)
        return true;
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
         function = LLVMGetNextFunction(function)) {
        LLVMAttributeRef own = LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                                             FEATURES, strlen(FEATURES));
        unsigned length;
        const char *features = own ? LLVMGetStringAttributeValue(own, &length) : job->features;
        if (LLVMIsDeclaration(function) || (features && strstr(features, "real-true16")))
            continue;
        char *changed;
        if (asprintf(&changed, "-real-true16,%s", features ? features : "") < 0)
            return krm_job_error(job, NULL, "the compiler is out of memory");
        LLVMAddTargetDependentFunctionAttr(function, FEATURES, changed);
        free(changed);
    }
    return true;
}
