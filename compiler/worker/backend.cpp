// The few things that LLVM's C interface lacks.
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/TargetParser/TargetParser.h>

#include "compiler/worker/job.h"

using namespace llvm;

bool krm_check_chip(krm_job *job)
{
    AMDGPU::GPUKind kind = AMDGPU::parseArchAMDGCN(job->processor);
    if (kind == AMDGPU::GK_NONE || AMDGPU::getArchNameAMDGCN(kind) != job->processor)
        return krm_option_error(job,
                                "LLVM knows no chip \"%s\"; give one such as gfx1100, gfx942 or "
                                "gfx11-generic, as `krm info` names it",
                                job->processor);
    unsigned has = AMDGPU::getArchAttrAMDGCN(kind);
    if ((strstr(job->chip, "xnack") && !(has & AMDGPU::FEATURE_XNACK)) ||
        (strstr(job->chip, "sramecc") && !(has & AMDGPU::FEATURE_SRAMECC)))
        return krm_option_error(job, "%s lacks a feature that %s names; leave that out",
                                job->processor, job->chip);
    return true;
}

bool krm_set_llvm_option(krm_job *job, const char *option)
{
    const char *arguments[] = {"", option};
    job->spoils_worker = true;
    return cl::ParseCommandLineOptions(2, arguments, "", &nulls()) ||
           krm_option_error(job, "LLVM does not take -mllvm %s; see `llc-22 --help-hidden`",
                            option);
}

void krm_on_failed_allocation(void (*end)())
{
    std::set_new_handler(end);
    install_bad_alloc_error_handler([](void *, const char *, bool) { std::get_new_handler()(); });
}

// Splits a diagnostic into where and what, in the manner of clang's own handler.
static std::string describe(const krm_job *job, const DiagnosticInfo &info, raw_ostream &text)
{
    uint64_t cookie = 0;
    const DiagnosticInfoWithLocationBase *located = nullptr;
    if (auto *assembler = dyn_cast<DiagnosticInfoSrcMgr>(&info)) {
        cookie = assembler->getLocCookie();
        text << assembler->getSMDiag().getMessage();
        if (StringRef line = assembler->getSMDiag().getLineContents().trim(); !line.empty())
            text << ", in the assembly \"" << line << '"';
    } else if (auto *statement = dyn_cast<DiagnosticInfoInlineAsm>(&info)) {
        cookie = statement->getLocCookie();
        text << statement->getMsgStr();
    } else if (auto *unsupported = dyn_cast<DiagnosticInfoUnsupported>(&info)) {
        located = unsupported;
        text << unsupported->getMessage();
    } else if (auto *limit = dyn_cast<DiagnosticInfoResourceLimit>(&info)) {
        located = limit;
        text << limit->getResourceName() << " (" << limit->getResourceSize() << ") exceeds limit ("
             << limit->getResourceLimit() << ") in '" << limit->getFunction().getName() << "'";
    } else if (auto *optimisation = dyn_cast<DiagnosticInfoOptimizationBase>(&info)) {
        located = optimisation;
        text << optimisation->getMsg();
    } else {
        if (auto *call = dyn_cast<DiagnosticInfoDontCall>(&info))
            cookie = call->getLocCookie();
        DiagnosticPrinterRawOStream printer(text);
        info.print(printer);
    }
    if (located && located->isLocationAvailable())
        return located->getLocationStr();
    char place[4200];
    return cookie && job->language != KRM_LANGUAGE_IR &&
                   krm_locate_cookie(cookie, place, sizeof place)
               ? place
               : job->name;
}

static void report(const DiagnosticInfo *info, void *argument)
{
    auto *job = static_cast<krm_job *>(argument);
    DiagnosticSeverity severity = info->getSeverity();
    if (severity == DS_Remark || (severity == DS_Warning && job->no_warnings))
        return;
    if (severity == DS_Warning && job->warnings_are_errors)
        severity = DS_Error;
    std::string text;
    raw_string_ostream stream(text);
    std::string place = describe(job, *info, stream);
    errs() << place << ": " << LLVMContext::getDiagnosticMessagePrefix(severity) << ": "
           << StringRef(text).rtrim() << '\n';
    if (severity == DS_Error)
        job->verdict = KRM_REJECTED;
}

void krm_handle_diagnostics(krm_job *job)
{
    unwrap(job->context)->setDiagnosticHandlerCallBack(report, job, true);
}

// Generators that serve CPUs too, such as tinygrad's, leave an alloca in the flat address space.
// Each becomes what clang writes: a private one, and a cast.
static void make_allocas_private(Function &function)
{
    unsigned space = function.getDataLayout().getAllocaAddrSpace();
    for (Instruction &instruction : instructions(function)) {
        auto *variable = dyn_cast<AllocaInst>(&instruction);
        if (!variable || variable->getAddressSpace())
            continue;
        Type *flat = variable->getType();
        auto *cast =
            new AddrSpaceCastInst(PoisonValue::get(PointerType::get(flat->getContext(), space)),
                                  flat, "", std::next(variable->getIterator()));
        variable->replaceAllUsesWith(cast);
        variable->mutateType(cast->getSrcTy());
        cast->setOperand(0, variable);
        // These take only an alloca itself.
        for (User *user : make_early_inc_range(cast->users()))
            if (auto *marker = dyn_cast<LifetimeIntrinsic>(user))
                marker->eraseFromParent();
    }
}

LLVMModuleRef krm_parse_ir(krm_job *job, const char *data_layout)
{
    StringRef source(job->source, job->source_bytes);
    source.consume_front("\xEF\xBB\xBF");
    // The parser needs the layout, for alignments.
    ParserCallbacks callbacks([&](StringRef, StringRef) { return std::string(data_layout); });
    SMDiagnostic error;
    std::unique_ptr<Module> module =
        parseIR({source, job->name}, error, *unwrap(job->context), callbacks);
    if (!module) {
        error.print(nullptr, errs(), false);
        job->verdict = KRM_REJECTED;
        return nullptr;
    }
    for (Function &function : *module)
        make_allocas_private(function);
    return wrap(module.release());
}

bool krm_link_needed(LLVMModuleRef module, LLVMModuleRef library)
{
    std::unique_ptr<Module> from(unwrap(library));
    Module &to = *unwrap(module);
    from->setTargetTriple(to.getTargetTriple());
    from->setDataLayout(to.getDataLayout());
    auto internalise = [](Module &linked, const StringSet<> &names) {
        for (const auto &name : names)
            if (GlobalValue *value = linked.getNamedValue(name.getKey());
                value && !value->isDeclaration() && !value->hasAppendingLinkage() &&
                !value->hasProtectedVisibility())
                value->setLinkage(GlobalValue::InternalLinkage);
    };
    return !Linker::linkModules(to, std::move(from), Linker::LinkOnlyNeeded, internalise);
}
