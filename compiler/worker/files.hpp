// The file system as clang and the assembler see it: the real one, with each look recorded.
#pragma once

#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/VirtualFileSystem.h>

#include "compiler/worker/job.h"

class RecordedFile : public llvm::vfs::File
{
  public:
    RecordedFile(krm_job *job, std::string path, std::unique_ptr<File> file)
        : job(job), path(std::move(path)), file(std::move(file))
    {
    }

    llvm::ErrorOr<llvm::vfs::Status> status() override
    {
        return file->status();
    }
    std::error_code close() override
    {
        return file->close();
    }

    // Read as volatile, and so not mapped: the contents must stay those that were hashed.
    llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>>
    getBuffer(const llvm::Twine &name, int64_t size, bool terminated, bool) override
    {
        auto buffer = file->getBuffer(name, size, terminated, true);
        if (buffer)
            krm_record_contents(job, path.c_str(), (*buffer)->getBufferStart(),
                                (*buffer)->getBufferSize());
        return buffer;
    }

  private:
    krm_job *job;
    std::string path;
    std::unique_ptr<File> file;
};

class RecordedFiles : public llvm::vfs::ProxyFileSystem
{
  public:
    explicit RecordedFiles(krm_job *job) : ProxyFileSystem(llvm::vfs::getRealFileSystem()), job(job)
    {
    }

    llvm::ErrorOr<llvm::vfs::Status> status(const llvm::Twine &path) override
    {
        record(path.str());
        return ProxyFileSystem::status(path);
    }

    bool exists(const llvm::Twine &path) override
    {
        return bool(status(path));
    }

    llvm::ErrorOr<std::unique_ptr<llvm::vfs::File>>
    openFileForRead(const llvm::Twine &path) override
    {
        record(path.str());
        auto file = ProxyFileSystem::openFileForRead(path);
        if (!file)
            return file;
        return std::make_unique<RecordedFile>(job, path.str(), std::move(*file));
    }

  private:
    // The source itself comes with the request, whatever a file of its name holds.
    void record(const std::string &path)
    {
        if (path != job->name)
            krm_record_lookup(path.c_str());
    }

    krm_job *job;
};
