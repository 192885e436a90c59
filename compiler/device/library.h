/* The compiler's steps for the device library. */
#pragma once

#include "compiler/worker/job.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Replaces the math intrinsics that the backend lacks, or only approximates, with calls. */
void krm_call_accurate_math(LLVMModuleRef module);

/* Comes before each job's own options, since lld resets all of LLVM's. */
void krm_avoid_faulty_passes(void);

bool krm_avoid_backend_faults(krm_job *job, LLVMModuleRef module);

/* Fails the job if the optimised module holds PTX assembly, or uses the heap. */
bool krm_refuse_foreign_code(krm_job *job, LLVMModuleRef module);

/* What to add to one of clang's errors, or to an error within the system header at `path`, when
 * the cause is something of CUDA's or ROCm's that Kermes lacks; otherwise NULL. */
const char *krm_explain_error(const char *message);
const char *krm_explain_header(const char *path);

#ifdef __cplusplus
}
#endif
