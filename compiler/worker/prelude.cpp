// Parsing the prelude takes longer than compiling a small kernel. So a worker that meets the same
// options twice precompiles it, in memory, and uses that for as long as its files are unchanged.
#include "compiler/worker/prelude.hpp"

#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Lex/PreprocessorOptions.h>
#include <clang/Serialization/ASTWriter.h>
#include <llvm/ADT/StringExtras.h>
#include <map>

using namespace clang;

namespace
{

const char DEFINES_PATH[] = "/<command line>", PRECOMPILED_PATH[] = "/<prelude>";
const size_t MOST_KEPT = 16;

struct Precompiled {
    std::shared_ptr<PCHBuffer> contents;
    krm_bytes inputs = {};

    ~Precompiled()
    {
        krm_bytes_free(&inputs);
    }
};

std::map<std::string, Precompiled> by_options;

struct Precompile : ASTFrontendAction {
    std::shared_ptr<PCHBuffer> contents = std::make_shared<PCHBuffer>();

    std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &compiler, StringRef) override
    {
        return std::make_unique<PCHGenerator>(compiler.getPreprocessor(), compiler.getModuleCache(),
                                              "", "", contents, compiler.getCodeGenOpts(),
                                              ArrayRef<std::shared_ptr<ModuleFileExtension>>());
    }

    TranslationUnitKind getTranslationUnitKind() override
    {
        return TU_Prefix;
    }
};

bool configures_prelude(StringRef macro)
{
    return macro.starts_with("_") || macro.starts_with("KRM_") || macro.starts_with("HIP_") ||
           macro.starts_with("NDEBUG");
}

// Takes the other defines out of the options, and returns them as directives to follow the prelude.
// Before it, one such as -Dwidth=640 would replace the name of a parameter.
std::string take_own_defines(PreprocessorOptions &options)
{
    std::string text;
    llvm::erase_if(options.Macros, [&](const auto &macro) {
        if (configures_prelude(macro.first))
            return false;
        StringRef line = StringRef(macro.first).take_until(isVerticalWhitespace);
        auto [head, body] = line.split('=');
        text += ("#undef " + head.split('(').first + "\n").str();
        // The empty line is for a value that ends in a backslash.
        if (!macro.second)
            text += ("#define " + head + " " + (line.contains('=') ? body : "1") + "\n\n").str();
        return true;
    });
    return text;
}

// Gives nothing if there is anything to say, which the job's own parse then does.
std::shared_ptr<PCHBuffer> precompile(krm_job *job, const CompilerInvocation &invocation)
{
    DiagnosticConsumer counter;
    CompilerInstance compiler(std::make_shared<CompilerInvocation>(invocation));
    auto &inputs = compiler.getFrontendOpts().Inputs;
    inputs = {FrontendInputFile(llvm::MemoryBufferRef("", "<prelude>"), inputs[0].getKind())};
    compiler.getPreprocessorOpts().Includes.resize(1);
    compiler.setVirtualFileSystem(llvm::makeIntrusiveRefCnt<RecordedFiles>(job));
    compiler.createDiagnostics(&counter, false);
    compiler.setVerboseOutputStream(llvm::nulls());
    Precompile action;
    return compiler.ExecuteAction(action) && !counter.getNumWarnings() ? action.contents : nullptr;
}

const PCHBuffer *find_precompiled(krm_job *job, const CompilerInvocation &invocation)
{
    if (by_options.size() > MOST_KEPT)
        by_options.clear();
    auto [found, is_new] = by_options.try_emplace(llvm::join(invocation.getCC1CommandLine(), "\n"));
    Precompiled &kept = found->second;
    if (kept.contents && !krm_record_again(&kept.inputs)) {
        by_options.erase(found);
        return nullptr;
    }
    if (!is_new && !kept.contents && (kept.contents = precompile(job, invocation)))
        krm_record_copy(&kept.inputs);
    return kept.contents.get();
}

} // namespace

llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> krm_prepare_prelude(krm_job *job,
                                                                    CompilerInvocation &invocation)
{
    PreprocessorOptions &options = invocation.getPreprocessorOpts();
    auto made = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
    made->addFile(DEFINES_PATH, 0, llvm::MemoryBuffer::getMemBufferCopy(take_own_defines(options)));
    options.Includes.insert(options.Includes.begin(),
                            {std::string(job->headers) + "/kermes/cuda/prelude.h", DEFINES_PATH});
    // What -imacros names would be read again after it, and debug information would differ.
    bool is_plain = options.MacroIncludes.empty() && invocation.getCodeGenOpts().getDebugInfo() ==
                                                         llvm::codegenoptions::LocTrackingOnly;
    if (const PCHBuffer *contents = is_plain ? find_precompiled(job, invocation) : nullptr) {
        StringRef bytes(contents->Data.data(), contents->Data.size());
        made->addFile(PRECOMPILED_PATH, 0, llvm::MemoryBuffer::getMemBuffer(bytes, "", false));
        options.ImplicitPCHInclude = PRECOMPILED_PATH;
        options.DisablePCHOrModuleValidation = DisableValidationForModuleKind::PCH;
        // Without validation, clang would define each again after the prelude.
        options.Macros.clear();
    }
    auto files = llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(
        llvm::makeIntrusiveRefCnt<RecordedFiles>(job));
    files->pushOverlay(made);
    return files;
}
