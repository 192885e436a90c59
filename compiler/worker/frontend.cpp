// Runs clang in this process. It has no C interface, and starting it costs more than a small
// kernel.
#include <clang/Basic/DiagnosticFrontend.h>
#include <clang/Basic/SourceManager.h>
#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Driver/CreateInvocationFromArgs.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Lex/PreprocessorOptions.h>
#include <llvm/IR/Module.h>

#include "compiler/device/explaining_printer.hpp"
#include "compiler/worker/prelude.hpp"

using namespace clang;

// Kept until the next job, so that the back end's diagnostics can name source lines.
static std::unique_ptr<CompilerInstance> instance;

namespace
{

struct DriverPrinter : TextDiagnosticPrinter {
    using TextDiagnosticPrinter::TextDiagnosticPrinter;

    // Clang's own words for this are pages of command lines.
    void HandleDiagnostic(DiagnosticsEngine::Level level, const Diagnostic &diagnostic) override
    {
        if (diagnostic.getID() == diag::err_fe_expected_compiler_job)
            llvm::errs() << "error: a flag names a second source or target; leave it out\n";
        else
            TextDiagnosticPrinter::HandleDiagnostic(level, diagnostic);
    }
};

struct ClockWatcher : PPCallbacks {
    krm_job *job;

    explicit ClockWatcher(krm_job *job) : job(job)
    {
    }

    void MacroExpands(const Token &name, const MacroDefinition &, SourceRange,
                      const MacroArgs *) override
    {
        StringRef macro = name.getIdentifierInfo()->getName();
        job->unrepeatable |= macro == "__DATE__" || macro == "__TIME__" || macro == "__TIMESTAMP__";
    }
};

struct Action : EmitLLVMOnlyAction {
    krm_job *job;

    explicit Action(krm_job *job) : EmitLLVMOnlyAction(llvm::unwrap(job->context)), job(job)
    {
    }

    bool BeginSourceFileAction(CompilerInstance &compiler) override
    {
        compiler.getPreprocessor().addPPCallbacks(std::make_unique<ClockWatcher>(job));
        return EmitLLVMOnlyAction::BeginSourceFileAction(compiler);
    }
};

} // namespace

static std::unique_ptr<CompilerInvocation> run_driver(const krm_job *job, const krm_bytes *flags)
{
    std::vector<const char *> arguments = {KRM_CLANG, "--no-default-config"};
    for (size_t at = 0; at < flags->size; at += strlen(flags->data + at) + 1)
        arguments.push_back(flags->data + at);
    arguments.push_back("/dev/null"); // stands for the source, which may be no file
    for (const char *const *flag = job->flags; *flag; flag++)
        arguments.push_back(*flag);

    DiagnosticOptions options;
    DriverPrinter printer(llvm::errs(), options);
    CreateInvocationOptions how;
    how.Diags = CompilerInstance::createDiagnostics(*llvm::vfs::getRealFileSystem(), options,
                                                    &printer, false);
    auto invocation = createInvocation(arguments, how);
    return how.Diags->hasErrorOccurred() ? nullptr : std::move(invocation);
}

static void set_source(const krm_job *job, CompilerInvocation &invocation)
{
    auto &inputs = invocation.getFrontendOpts().Inputs;
    inputs = {FrontendInputFile(job->name, inputs[0].getKind())};
    invocation.getCodeGenOpts().MainFileName = llvm::sys::path::filename(job->name);
    invocation.getPreprocessorOpts().addRemappedFile(
        job->name,
        llvm::MemoryBuffer::getMemBuffer({job->source, job->source_bytes}, job->name).release());
}

LLVMModuleRef krm_run_frontend(krm_job *job, const krm_bytes *flags)
{
    instance.reset();
    auto invocation = run_driver(job, flags);
    if (!invocation) {
        job->verdict = KRM_BAD_OPTION;
        return nullptr;
    }
    invocation->getFrontendOpts().DisableFree = false;
    invocation->getDependencyOutputOpts() = {};
    CodeGenOptions &generation = invocation->getCodeGenOpts();
    job->level = generation.OptimizeSize ? "sz"[generation.OptimizeSize - 1]
                                         : char('0' + generation.OptimizationLevel);
    job->unrolls = generation.UnrollLoops;
    job->vectorises_loops = generation.VectorizeLoop;
    job->vectorises_blocks = generation.VectorizeSLP;
    generation.DisableFree = false;
    generation.DisableLLVMPasses = true;
    // Without debug information, the output must not depend on the working directory.
    if (generation.getDebugInfo() <= llvm::codegenoptions::LocTrackingOnly) {
        generation.setDebugInfo(llvm::codegenoptions::LocTrackingOnly);
        generation.DebugCompilationDir = ".";
    }
    auto files = job->language == KRM_LANGUAGE_CUDA ? krm_prepare_prelude(job, *invocation)
                                                    : llvm::makeIntrusiveRefCnt<RecordedFiles>(job);
    set_source(job, *invocation);

    instance = std::make_unique<CompilerInstance>(std::move(invocation));
    instance->setVirtualFileSystem(files);
    instance->createDiagnostics(new ExplainingPrinter(llvm::errs(), instance->getDiagnosticOpts()));
    instance->setVerboseOutputStream(llvm::nulls()); // "1 error generated."
    Action action(job);
    std::unique_ptr<llvm::Module> module =
        instance->ExecuteAction(action) ? action.takeModule() : nullptr;
    if (!module) {
        job->verdict = KRM_REJECTED;
        return nullptr;
    }
    return llvm::wrap(module.release());
}

bool krm_locate_cookie(uint64_t cookie, char *out, size_t size)
{
    if (!instance || !instance->hasSourceManager())
        return false;
    const SourceManager &sources = instance->getSourceManager();
    PresumedLoc place = sources.getPresumedLoc(SourceLocation::getFromRawEncoding(cookie));
    return place.isValid() &&
           snprintf(out, size, "%s:%u:%u", place.getFilename(), place.getLine(), place.getColumn());
}
