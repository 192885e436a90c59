/* Puts code objects on the GPU. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "runtime/print.h"

static krm_status upload(krm_module *module)
{
    krm_device *device = module->device;
    krm_code *code = &module->code;
    uint64_t bytes = code->image_bytes;
    /* The heap aligns a power of two to itself. */
    if (code->image_alignment > KRM_MIN_ALIGNMENT && bytes < KRM_FRAGMENT_BYTES)
        bytes = (uint64_t)2 << (63 - __builtin_clzll(KRM_MAX(bytes, code->image_alignment) - 1));
    KRM_TRY(krm_allocate(device, KRM_MEMORY_CODE, bytes, &module->memory));
    uint64_t address = module->memory->address;
    KRM_TRY(krm_code_place(code, device->gpu.chip, address));
    KRM_TRY(krm_print_connect(device, code));
    KRM_TRY(krm_stream_upload(device->uploads, address, code->image, code->image_bytes));
    krm_code_drop_image(code);
    return krm_stream_sync(device->uploads);
}

static krm_status make_kernels(krm_module *module)
{
    krm_device *device = module->device;
    module->kernels = calloc(module->code.program_count + 1, sizeof *module->kernels);
    if (!module->kernels)
        return krm_out_of_host_memory();
    /* Numbered after the upload, so that an invalidate for one epoch covers all earlier ones. */
    uint64_t epoch = ++device->code_epoch;
    for (size_t i = 0; i < module->code.program_count; i++) {
        krm_program *program = &module->code.programs[i];
        program->code_epoch = epoch;
        /* Recursion, indirect calls, and any call in unoptimised code. */
        amdhsa_descriptor *descriptor = &program->descriptor;
        if (descriptor->properties & AMDHSA_DYNAMIC_STACK)
            descriptor->private_bytes = (uint32_t)KRM_MIN(
                (uint64_t)descriptor->private_bytes + device->stack_bytes, UINT32_MAX);
        krm_plan_launches(program);
        module->kernels[i] = (krm_kernel){
            device, program, krm_scratch_wave_bytes(device->gpu.chip, program), .module = module};
        KRM_TRY(krm_kernel_take_effects(&module->kernels[i]));
    }
    return KRM_OK;
}

void krm_module_release(krm_module *module)
{
    if (--module->holders)
        return;
    for (size_t i = 0; module->kernels && i < module->code.program_count; i++)
        free(module->kernels[i].sites);
    krm_release_later(module->device, module->memory);
    krm_code_finish(&module->code);
    free(module->kernels);
    free(module);
}

/* Takes ownership of `code`, and `status` says how reading it went. */
static krm_status make_module(krm_device *device, krm_code *code, krm_status status,
                              krm_module **out)
{
    krm_module *module = status ? NULL : calloc(1, sizeof *module);
    if (!module) {
        krm_code_finish(code);
        return status ? status : krm_out_of_host_memory();
    }
    module->device = device;
    module->holders = 1;
    module->code = *code;
    status = upload(module);
    if (!status)
        status = make_kernels(module);
    if (status) {
        krm_module_release(module);
        return status;
    }
    pthread_mutex_lock(&device->lock);
    LIST_INSERT_HEAD(&device->modules, module, link);
    pthread_mutex_unlock(&device->lock);
    *out = module;
    return KRM_OK;
}

/* Takes ownership of `file`. */
static krm_status load(krm_device *device, char *file, size_t size, krm_module **out)
{
    krm_code code;
    return make_module(device, &code, krm_code_parse(file, size, device->gpu.chip, &code), out);
}

static krm_status allocate_file(uint64_t size, char **out)
{
    if (size > KRM_MAX_CODE_BYTES)
        return krm_fail(KRM_ERR_BAD_CODE, "the code object is larger than 1 GiB; split it");
    *out = malloc(size + 1);
    return *out ? KRM_OK : krm_out_of_host_memory();
}

krm_status krm_module_load(krm_device *device, const void *image, size_t size, krm_module **out)
{
    KRM_TRACE_CALL();
    if (out)
        *out = NULL;
    if (!device || !image || !out)
        return krm_null_argument(__func__);
    char *file;
    KRM_TRY(allocate_file(size, &file));
    return load(device, memcpy(file, image, size), size, out);
}

krm_status krm_module_load_raw(krm_device *device, const char *name, const void *descriptor,
                               const void *code, size_t size, krm_module **out)
{
    KRM_TRACE_CALL();
    if (out)
        *out = NULL;
    if (!device || !name || !descriptor || !code || !out)
        return krm_null_argument(__func__);
    if (!*name)
        return krm_fail(KRM_ERR_INVALID, "the kernel's name is empty; give it one to be found by");
    krm_code raw;
    return make_module(device, &raw, krm_code_from_raw(name, descriptor, code, size, &raw), out);
}

static krm_status load_file(krm_device *device, FILE *stream, krm_module **out)
{
    struct stat status;
    if (fstat(fileno(stream), &status) || !S_ISREG(status.st_mode))
        return krm_fail(KRM_ERR_INVALID, "this is not a regular file; name the code object itself");
    char *file;
    KRM_TRY(allocate_file((uint64_t)status.st_size, &file));
    size_t size = fread(file, 1, (size_t)status.st_size, stream);
    if (ferror(stream)) {
        free(file);
        return krm_fail(KRM_ERR_SYSTEM, "reading it failed: %s; check the disk", strerror(errno));
    }
    return load(device, file, size, out);
}

krm_status krm_module_open(krm_device *device, const char *path, krm_module **out)
{
    KRM_TRACE_CALL();
    if (out)
        *out = NULL;
    if (!device || !path || !out)
        return krm_null_argument(__func__);
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return krm_fail(errno == ENOENT ? KRM_ERR_NOT_FOUND : KRM_ERR_SYSTEM,
                        "could not open %.400s: %s; check the path and its permissions", path,
                        strerror(errno));
    krm_status status = load_file(device, stream, out);
    fclose(stream);
    return status ? krm_fail(status, "%.400s: %s", path, krm_last_error()) : KRM_OK;
}

void krm_module_close(krm_module *module)
{
    if (!module || krm_is_inherited(module->device))
        return;
    krm_device *device = module->device;
    pthread_mutex_lock(&device->lock);
    LIST_REMOVE(module, link);
    pthread_mutex_unlock(&device->lock);
    krm_module_release(module);
}

/* Checked here and not at load, so that one such kernel leaves the rest of its module usable. */
static krm_status check_stack(const krm_chip *chip, const krm_kernel *kernel)
{
    const krm_program *program = kernel->program;
    if (!krm_scratch_fits(kernel))
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "kernel \"%.200s\" needs %u bytes of scratch for each thread, more than %s "
                        "can give; shrink its private arrays, or stack_bytes",
                        program->name, program->descriptor.private_bytes, chip->name);
    return KRM_OK;
}

krm_status krm_module_kernel(krm_module *module, const char *name, krm_kernel **out)
{
    if (out)
        *out = NULL;
    if (!module || !name || !out)
        return krm_null_argument(__func__);
    const krm_code *code = &module->code;
    const krm_program *program = krm_code_find(code, name);
    if (!program)
        return krm_fail(KRM_ERR_NOT_FOUND,
                        "the module has no kernel \"%.200s\"; use the name of one of its %zu, such "
                        "as \"%.200s\"",
                        name, code->program_count, code->program_count ? code->programs->name : "");
    krm_kernel *kernel = &module->kernels[program - code->programs];
    KRM_TRY(check_stack(module->device->gpu.chip, kernel));
    *out = kernel;
    return KRM_OK;
}

krm_status krm_module_global(krm_module *module, const char *name, void **out, size_t *out_size)
{
    if (out)
        *out = NULL;
    if (!module || !name || !out)
        return krm_null_argument(__func__);
    const krm_global *global;
    KRM_TRY(krm_code_global(&module->code, name, &global));
    *out = (void *)(uintptr_t)(module->memory->address + global->offset);
    if (out_size)
        *out_size = global->size;
    return KRM_OK;
}
