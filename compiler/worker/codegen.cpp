// Keeps target machines and their code generators between jobs. Making them takes longer than
// running them on a small kernel, and LLVM's C interface makes the generator anew each time.
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>
#include <map>

#include "compiler/worker/job.h"

using namespace llvm;

namespace
{

struct Generator {
    SmallString<0> output;
    raw_svector_ostream stream{output};
    legacy::PassManager passes;

    Generator(TargetMachine &machine, CodeGenFileType type)
    {
        machine.addPassesToEmitFile(passes, stream, nullptr, type);
    }
};

struct Backend {
    std::unique_ptr<TargetMachine> machine;
    std::unique_ptr<Generator> generator;
    bool stale;
};

std::map<std::string, Backend> backends;

Backend &backend_for(const krm_job *job)
{
    return backends[std::string{job->level} + job->processor + ' ' + job->features];
}

// A generator remembers some of what it has seen: the features in the code object's target, and
// which debug sections to write. So it is shared only among modules that leave those alone.
bool is_ordinary(const krm_job *job, const Module &module)
{
    for (const Function &function : module) {
        StringRef features = function.getFnAttribute("target-features").getValueAsString();
        for (const char *feature : {"+xnack", "-xnack", "+sramecc", "-sramecc"})
            if (features.contains(feature) && !strstr(job->features, feature))
                return false;
        if (function.hasUWTable())
            return false;
    }
    return job->output != KRM_OUTPUT_ASSEMBLY && module.debug_compile_units().empty() &&
           module.getModuleInlineAsm().empty();
}

// .include and .incbin, which the generator's assembler reads unrecorded.
bool may_read_files(const Module &module)
{
    auto reads = [](StringRef assembly) { return assembly.contains_insensitive(".inc"); };
    for (const Function &function : module)
        for (const Instruction &instruction : instructions(function))
            if (auto *call = dyn_cast<CallBase>(&instruction);
                call && call->isInlineAsm() &&
                reads(cast<InlineAsm>(call->getCalledOperand())->getAsmString()))
                return true;
    return reads(module.getModuleInlineAsm());
}

} // namespace

LLVMTargetMachineRef krm_target_machine(const krm_job *job)
{
    Backend &backend = backend_for(job);
    // A machine reads LLVM's options only once.
    if (!backend.machine || backend.stale || job->spoils_worker) {
        Triple triple(KRM_TRIPLE);
        std::string unused;
        TargetOptions options;
        options.MCOptions.AsmVerbose = true;
        CodeGenOptLevel level =
            CodeGenOpt::parseLevel(job->level).value_or(CodeGenOptLevel::Default);
        backend.generator.reset();
        backend.machine.reset(TargetRegistry::lookupTarget(triple, unused)
                                  ->createTargetMachine(triple, job->processor, job->features,
                                                        options, Reloc::PIC_, {}, level));
        backend.stale = false;
    }
    return reinterpret_cast<LLVMTargetMachineRef>(backend.machine.get());
}

bool krm_generate_code(krm_job *job, LLVMModuleRef handle, krm_bytes *out)
{
    Module &module = *unwrap(handle);
    Backend &backend = backend_for(job);
    bool ordinary = is_ordinary(job, module);
    job->unrepeatable |= may_read_files(module);
    // The machine keeps the addresses of this list's members, which later modules would reuse.
    backend.stale = module.getNamedGlobal("llvm.used");
    std::unique_ptr<Generator> generator = ordinary ? std::move(backend.generator) : nullptr;
    if (!generator)
        generator = std::make_unique<Generator>(
            *backend.machine, job->output == KRM_OUTPUT_ASSEMBLY ? CodeGenFileType::AssemblyFile
                                                                 : CodeGenFileType::ObjectFile);
    generator->output.clear();
    generator->passes.run(module);
    krm_bytes_add(out, generator->output.data(), generator->output.size());
    if (ordinary && !job->verdict)
        backend.generator = std::move(generator);
    return !job->verdict;
}
