/* Source to IR, the device library, optimisation, effects, code generation and linking. */
#include <llvm-c/Analysis.h>
#include <llvm-c/Comdat.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <string.h>

#include "compiler/device/library.h"
#include "compiler/effects/effects.h"
#include "compiler/worker/job.h"

static LLVMModuleRef compile_source(krm_job *job)
{
    krm_bytes flags = {0};
    krm_add_frontend_flags(job, &flags);
    LLVMModuleRef module = krm_run_frontend(job, &flags);
    krm_bytes_free(&flags);
    if (!module || job->language != KRM_LANGUAGE_CUDA)
        return module;
    /* Without relocatable device code, nothing outside the file can call its functions. */
    FOR_EACH_FUNCTION (function, module) {
        if (!LLVMIsDeclaration(function) &&
            LLVMGetFunctionCallConv(function) != LLVMAMDGPUKERNELCallConv) {
            LLVMSetLinkage(function, LLVMInternalLinkage);
            LLVMSetComdat(function, NULL);
        }
    }
    return module;
}

static bool check_ir(krm_job *job, LLVMModuleRef module)
{
    const char *triple = LLVMGetTarget(module);
    if (*triple && strncmp(triple, "amdgcn", strlen("amdgcn")) != 0)
        return krm_job_error(job, NULL, "this IR is for %s%s; generate it for " KRM_TRIPLE, triple,
                             strstr(triple, "nvptx") ? ", which is NVIDIA's PTX" : "");
    LLVMSetTarget(module, KRM_TRIPLE);
    FOR_EACH_FUNCTION (function, module) {
        LLVMAttributeRef cpu = LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                                             "target-cpu", strlen("target-cpu"));
        unsigned length = 0;
        const char *name = cpu ? LLVMGetStringAttributeValue(cpu, &length) : "";
        if (length && strcmp(name, job->processor) != 0)
            return krm_job_error(job, function,
                                 "this IR is for %s, not %s; generate it for that chip, or without "
                                 "\"target-cpu\"",
                                 name, job->processor);
    }
    char *why;
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &why))
        krm_job_error(job, NULL, "the IR is not valid: %.*s", (int)strlen(why) - 1, why);
    LLVMDisposeMessage(why);
    return !job->verdict;
}

static LLVMModuleRef read_ir(krm_job *job)
{
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(krm_target_machine(job));
    char *text = LLVMCopyStringRepOfTargetData(layout);
    LLVMModuleRef module = krm_parse_ir(job, text);
    LLVMDisposeMessage(text);
    LLVMDisposeTargetData(layout);
    return module && check_ir(job, module) ? module : NULL;
}

static bool optimise(krm_job *job, LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    char passes[] = "default<O?>";
    *strchr(passes, '?') = job->level;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetLoopUnrolling(options, job->unrolls);
    LLVMPassBuilderOptionsSetLoopInterleaving(options, job->unrolls);
    LLVMPassBuilderOptionsSetLoopVectorization(options, job->vectorises_loops);
    LLVMPassBuilderOptionsSetSLPVectorization(options, job->vectorises_blocks);
    LLVMCantFail(LLVMRunPasses(module, passes, machine, options));
    LLVMDisposePassBuilderOptions(options);
    return !job->verdict;
}

static bool print_ir(LLVMModuleRef module, krm_bytes *out)
{
    char *text = LLVMPrintModuleToString(module);
    krm_bytes_add(out, text, strlen(text));
    LLVMDisposeMessage(text);
    return true;
}

static bool generate(krm_job *job, krm_bytes *out)
{
    LLVMModuleRef module = job->language == KRM_LANGUAGE_IR ? read_ir(job) : compile_source(job);
    if (!module)
        return false;
    krm_handle_diagnostics(job);
    LLVMTargetMachineRef machine = krm_target_machine(job);
    if (!optimise(job, module, machine) || !krm_link_device_library(job, module, machine) ||
        (job->output == KRM_OUTPUT_LINKED && !krm_check_definitions(job, module)))
        return false;
    /* As text, the note would only be noise: nothing could seal it. */
    if (job->output != KRM_OUTPUT_IR && job->output != KRM_OUTPUT_ASSEMBLY)
        krm_prove_effects(module);
    return job->output == KRM_OUTPUT_IR ? print_ir(module, out)
                                        : krm_generate_code(job, module, out);
}

void krm_run_job(krm_job *job, krm_bytes *out)
{
    krm_avoid_faulty_passes();
    if (!krm_read_job_options(job))
        return;
    if (job->language == KRM_LANGUAGE_ASSEMBLY) {
        krm_assemble(job, out);
    } else {
        job->context = LLVMContextCreate();
        krm_handle_diagnostics(job);
        generate(job, out);
        LLVMContextDispose(job->context); /* with its modules */
    }
    if (!job->verdict && !out->failed && job->output == KRM_OUTPUT_LINKED)
        krm_link_object(job, out);
    if (!job->verdict && !out->failed && job->language != KRM_LANGUAGE_ASSEMBLY)
        krm_seal_effects(out->data, out->size);
}
