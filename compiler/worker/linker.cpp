// Runs lld in this process, since starting it takes many times longer than the link.
#include <lld/Common/Driver.h>

#include "compiler/worker/job.h"

LLD_HAS_DRIVER(elf)

bool krm_run_lld(krm_job *job, const char *input)
{
    std::string text;
    llvm::raw_string_ostream messages(text);
    lld::Result result =
        lld::lldMain({"ld.lld", "-shared", "--no-undefined", "--threads=1", input, "-o", "-"},
                     messages, messages, {{lld::Gnu, lld::elf::link}});
    // The user knows the source, not the file that stood for its object.
    for (const char *stand_in : {input, "ld.lld"})
        for (size_t at = 0; (at = text.find(stand_in, at)) != text.npos; at += strlen(job->name))
            text.replace(at, strlen(stand_in), job->name);
    llvm::errs() << text;
    job->spoils_worker |= !result.canRunAgain;
    return !result.retCode;
}
