// The header that comes before all CUDA and HIP source.
#pragma once

#include <clang/Frontend/CompilerInvocation.h>

#include "compiler/worker/files.hpp"

// Arranges for the prelude to be read, and returns the files to compile with. It must come before
// the job has looked at any file, and before the invocation names the source.
llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem>
krm_prepare_prelude(krm_job *job, clang::CompilerInvocation &invocation);
