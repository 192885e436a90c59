// Assembles a whole file, which LLVM's C interface cannot.
#include <llvm/MC/MCAsmBackend.h>
#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCCodeEmitter.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCObjectFileInfo.h>
#include <llvm/MC/MCObjectWriter.h>
#include <llvm/MC/MCParser/MCTargetAsmParser.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCStreamer.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/SourceMgr.h>

#include "compiler/worker/files.hpp"

using namespace llvm;

static void add_source(krm_job *job, SourceMgr &sources)
{
    StringRef text(job->source, job->source_bytes);
    text.consume_front("\xEF\xBB\xBF");
    sources.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(text, job->name), SMLoc());
    std::vector<std::string> directories = {sys::path::parent_path(job->name).str()};
    for (const char *const *flag = job->flags; *flag; flag++)
        if (StringRef path = *flag; path.consume_front("-I"))
            directories.push_back(path.str());
    sources.setIncludeDirs(directories);
}

// There is no preprocessor, so a define becomes a symbol, for .if and for expressions.
static bool define_symbols(krm_job *job, MCContext &context, MCStreamer &streamer)
{
    for (const char *const *flag = job->flags; *flag; flag++) {
        StringRef define = *flag;
        if (!define.consume_front("-D"))
            continue;
        auto [name, text] = define.split('=');
        int64_t value = 1;
        if (define.contains('=') && text.getAsInteger(0, value))
            return krm_option_error(job, "in assembly a define is an integer; change %s", *flag);
        context.setSymbolValue(streamer, name, value);
    }
    return true;
}

bool krm_assemble(krm_job *job, krm_bytes *out)
{
    Triple triple(KRM_TRIPLE);
    std::string unused;
    const Target &target = *TargetRegistry::lookupTarget(triple, unused);
    MCTargetOptions options;
    options.MCFatalWarnings = job->warnings_are_errors;
    options.MCNoWarn = job->no_warnings;
    std::unique_ptr<MCRegisterInfo> registers(target.createMCRegInfo(triple));
    std::unique_ptr<MCAsmInfo> syntax(target.createMCAsmInfo(*registers, triple, options));
    std::unique_ptr<MCInstrInfo> instructions(target.createMCInstrInfo());
    std::unique_ptr<MCSubtargetInfo> chip(
        target.createMCSubtargetInfo(triple, job->processor, job->features));

    SourceMgr sources(makeIntrusiveRefCnt<RecordedFiles>(job));
    add_source(job, sources);
    MCContext context(triple, syntax.get(), registers.get(), chip.get(), &sources, &options);
    std::unique_ptr<MCObjectFileInfo> sections(target.createMCObjectFileInfo(context, true));
    context.setObjectFileInfo(sections.get());
    if (SmallString<256> directory; job->debug && !sys::fs::current_path(directory)) {
        context.setCompilationDir(directory);
        context.setGenDwarfForAssembly(true);
        context.setGenDwarfRootFile(job->name, {job->source, job->source_bytes});
    }

    SmallString<0> object;
    raw_svector_ostream stream(object);
    std::unique_ptr<MCAsmBackend> backend(target.createMCAsmBackend(*chip, *registers, options));
    std::unique_ptr<MCObjectWriter> writer = backend->createObjectWriter(stream);
    std::unique_ptr<MCStreamer> streamer(target.createMCObjectStreamer(
        triple, context, std::move(backend), std::move(writer),
        std::unique_ptr<MCCodeEmitter>(target.createMCCodeEmitter(*instructions, context)), *chip));
    std::unique_ptr<MCAsmParser> parser(createMCAsmParser(sources, context, *streamer, *syntax));
    std::unique_ptr<MCTargetAsmParser> chip_parser(
        target.createMCAsmParser(*chip, *parser, *instructions, options));
    parser->setTargetParser(*chip_parser);
    if (!define_symbols(job, context, *streamer))
        return false;
    if (parser->Run(false)) {
        job->verdict = KRM_REJECTED;
        return false;
    }
    krm_bytes_add(out, object.data(), object.size());
    return true;
}
