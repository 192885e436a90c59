/* Names the things of CUDA's and ROCm's that Kermes lacks, where no declaration can. */
#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "compiler/device/library.h"

#define NO_PTX \
    "PTX assembly is NVIDIA-only; use CUDA's intrinsics, AMD's builtins, or AMDGPU assembly"
#define NO_LIBRARY(name) \
    "Kermes has no " name "; move the kernels to a file that does not include it"

/* Each pattern matches a path, and a name in quotes within a message. */
static const char *const headers[][2] = {
    {"*[/']mma.h*", "wmma (tensor cores) is NVIDIA-only; use <kermes/ops.h>, or AMD's WMMA and "
                    "MFMA builtins"},
    {"*[/']cuda_pipeline*", "asynchronous copies are NVIDIA-only; use loads and stores"},
    {"*[/']memcpy_async.h*", "asynchronous copies are NVIDIA-only; use loads and stores"},
    {"*[/']thrust/*", NO_LIBRARY("Thrust")},
    {"*[/']cub/*", NO_LIBRARY("CUB, which is NVIDIA-only")},
    {"*[/']cutlass/*", NO_LIBRARY("CUTLASS, which is NVIDIA-only")},
    {"*'cuda/*", NO_LIBRARY("libcu++, which is NVIDIA-only")},
    {"*[/']cudnn*", NO_LIBRARY("cuDNN, which is NVIDIA-only")},
    {"*[/']cufft*", NO_LIBRARY("cuFFT, which is NVIDIA-only")},
    {"*[/']curand*", NO_LIBRARY("cuRAND, which is NVIDIA-only")},
    {"*[/']cusolver*", NO_LIBRARY("cuSOLVER, which is NVIDIA-only")},
    {"*[/']cusparse*", NO_LIBRARY("cuSPARSE, which is NVIDIA-only")},
    {"*[/']nccl.h*", NO_LIBRARY("NCCL, which is NVIDIA-only")},
    {"*[/']nvrtc.h*", NO_LIBRARY("NVRTC, which is NVIDIA-only")},
    {"*[/']nvToolsExt*", NO_LIBRARY("NVTX, which is NVIDIA-only")},
    {"*[/']cuda_*_interop.h*", NO_LIBRARY("graphics interoperation")},
    {"*'hip[a-z]*/*", NO_LIBRARY("library of ROCm's")},
    {"*'roc[a-z]*/*", NO_LIBRARY("library of ROCm's")},
};

const char *krm_explain_header(const char *path)
{
    for (size_t i = 0; i < KRM_COUNT(headers); i++)
        if (!fnmatch(headers[i][0], path, 0))
            return headers[i][1];
    return NULL;
}

const char *krm_explain_error(const char *message)
{
    /* PTX's register classes, apart from "r", which is AMDGPU's too. */
    if (!fnmatch("invalid *put constraint '*[hlfd]' in asm", message, 0) ||
        !fnmatch("invalid % escape in inline assembly*", message, 0))
        return NO_PTX;
    if (!fnmatch("device-side kernel call*", message, 0))
        return "dynamic parallelism is NVIDIA-only; launch the kernel from the host";
    return strstr(message, "file not found") ? krm_explain_header(message) : NULL;
}

/* PTX's mnemonics have dots, as in "mov.u32", where AMDGPU's have underscores. Its blocks start
 * with a brace or a predicate. */
static bool is_ptx(const char *text)
{
    text += strspn(text, " \t\r\n");
    size_t letters = 0;
    while (isalnum((unsigned char)text[letters]))
        letters++;
    if (letters)
        return text[letters] == '.' || text[letters] == ';';
    return *text == '{' || *text == '@' || !strncmp(text, "$(", 2) || !strncmp(text, ".reg ", 5);
}

static bool uses_heap(const char *name)
{
    return !strcmp(name, "malloc") || !strcmp(name, "free") || !fnmatch("_Zn[wa]m*", name, 0) ||
           !fnmatch("_Zd[la]Pv*", name, 0);
}

static void check_call(krm_job *job, LLVMValueRef call)
{
    size_t length;
    LLVMValueRef callee = LLVMGetCalledValue(call);
    if (LLVMIsAInlineAsm(callee) && is_ptx(LLVMGetInlineAsmAsmString(callee, &length)))
        krm_job_error(job, call, NO_PTX);
    else if (job->language == KRM_LANGUAGE_CUDA && LLVMIsAFunction(callee) &&
             LLVMIsDeclaration(callee) && uses_heap(LLVMGetValueName2(callee, &length)))
        krm_job_error(job, call,
                      "Kermes has no heap for malloc or new in a kernel; pass in the memory");
}

bool krm_refuse_foreign_code(krm_job *job, LLVMModuleRef module)
{
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
         function = LLVMGetNextFunction(function))
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
             block = LLVMGetNextBasicBlock(block))
            for (LLVMValueRef at = LLVMGetFirstInstruction(block); at && !job->verdict;
                 at = LLVMGetNextInstruction(at))
                if (LLVMIsACallInst(at))
                    check_call(job, at);
    return !job->verdict;
}
