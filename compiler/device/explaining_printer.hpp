// Prints clang's diagnostics, and says in an error which NVIDIA-only feature is behind it.
#pragma once

#include <clang/Basic/SourceManager.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>

#include "compiler/device/library.h"

class ExplainingPrinter : public clang::TextDiagnosticPrinter
{
    // Where NVIDIA's own headers are installed, they are found, and fail somewhere deep within.
    static const char *explain_includes(const clang::Diagnostic &error, clang::SourceLocation &at)
    {
        if (at.isInvalid() || !error.hasSourceManager())
            return nullptr;
        const clang::SourceManager &sources = error.getSourceManager();
        const char *why = nullptr;
        for (auto in = sources.getFileLoc(at); in.isValid() && sources.isInSystemHeader(in);) {
            const char *found = krm_explain_header(sources.getFilename(in).str().c_str());
            in = sources.getIncludeLoc(sources.getFileID(in));
            if (found)
                why = found, at = in;
        }
        return why;
    }

  public:
    using TextDiagnosticPrinter::TextDiagnosticPrinter;

    void HandleDiagnostic(clang::DiagnosticsEngine::Level level,
                          const clang::Diagnostic &diagnostic) override
    {
        if (level < clang::DiagnosticsEngine::Error)
            return TextDiagnosticPrinter::HandleDiagnostic(level, diagnostic);
        llvm::SmallString<200> message;
        diagnostic.FormatDiagnostic(message);
        clang::SourceLocation at = diagnostic.getLocation();
        const char *why = explain_includes(diagnostic, at);
        if (!why && !(why = krm_explain_error(message.c_str())))
            return TextDiagnosticPrinter::HandleDiagnostic(level, diagnostic);
        std::string explained = (llvm::Twine(why) + " (" + message + ")").str();
        clang::DiagnosticStorage no_arguments;
        TextDiagnosticPrinter::HandleDiagnostic(level, clang::Diagnostic(diagnostic.getDiags(), at,
                                                                         diagnostic.getID(),
                                                                         no_arguments, explained));
    }
};
