// Runs lld in this process, since starting it takes many times longer than the link.
#include <lld/Common/Driver.h>

#include "compiler/worker/job.h"

LLD_HAS_DRIVER(elf)

bool krm_run_lld(krm_job *job, const char *const *arguments, size_t count)
{
    lld::Result result =
        lld::lldMain({arguments, count}, llvm::errs(), llvm::errs(), {{lld::Gnu, lld::elf::link}});
    job->spoils_worker |= !result.canRunAgain;
    return !result.retCode;
}
