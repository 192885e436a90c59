/* Modules that a program loads itself. */
#include <elf.h>
#include <string.h>
#include <unistd.h>

#include "bindings/hip/internal.h"

#define BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"

static uint64_t number_at(const char *at, size_t bytes)
{
    uint64_t value = 0;
    memcpy(&value, at, bytes);
    return value;
}

static size_t elf_size(const char *image)
{
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    if (header.e_machine != EM_AMDGPU || header.e_shentsize != sizeof(Elf64_Shdr))
        return sizeof header;
    size_t size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section;
        memcpy(&section, image + header.e_shoff + i * sizeof section, sizeof section);
        if (section.sh_type != SHT_NOBITS)
            size = KRM_MAX(size, section.sh_offset + section.sh_size);
    }
    return size;
}

/* HIP is given no size, so the image's own headers say. Of anything else, Kermes gets enough to
 * refuse. Source: clang's ClangOffloadBundler.rst. */
static size_t image_size(const char *image)
{
    if (!strncmp(image, ELFMAG, SELFMAG))
        return elf_size(image);
    if (!strncmp(image, "CCOB", 4)) {
        uint64_t version = number_at(image + 4, 2);
        return version == 2 ? number_at(image + 8, 4) : version == 3 ? number_at(image + 8, 8) : 8;
    }
    if (strncmp(image, BUNDLE_MAGIC, strlen(BUNDLE_MAGIC)) != 0)
        return 1;
    size_t at = strlen(BUNDLE_MAGIC) + 8, size = 0;
    for (uint64_t left = number_at(image + at - 8, 8); left; left--) {
        size = KRM_MAX(size, number_at(image + at, 8) + number_at(image + at + 8, 8));
        at += 24 + number_at(image + at + 16, 8);
    }
    return KRM_MAX(size, at);
}

static hipError_t loaded(hip_device *device, krm_status status)
{
    if (!status)
        device->has_code = true;
    hipError_t error = hip_from(status);
    /* Kermes has one status for a damaged image and for another chip's, whose text names ours. */
    bool is_foreign = status == KRM_ERR_BAD_CODE &&
                      strstr(krm_last_error(), krm_device_get_info(device->krm)->chip);
    return is_foreign ? hipErrorNoBinaryForGpu : error;
}

hipError_t hip_load(hip_device *device, const void *image, krm_module **out)
{
    return loaded(device, krm_module_load(device->krm, image, image_size(image), out));
}

hipError_t hipModuleLoadData(hipModule_t *out, const void *image)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_NEED(out && image, hipErrorInvalidValue);
    return hip_done(hip_load(device, image, (krm_module **)out));
}

/* The options are for NVIDIA's compiler. */
hipError_t hipModuleLoadDataEx(hipModule_t *out, const void *image, unsigned count,
                               hipJitOption *options, void **values)
{
    (void)count, (void)options, (void)values;
    return hipModuleLoadData(out, image);
}

hipError_t hipModuleLoad(hipModule_t *out, const char *path)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_NEED(out && path, hipErrorInvalidValue);
    HIP_NEED(!access(path, R_OK), hipErrorFileNotFound);
    return hip_done(loaded(device, krm_module_open(device->krm, path, (krm_module **)out)));
}

hipError_t hipModuleUnload(hipModule_t module)
{
    HIP_NEED(module, hipErrorInvalidHandle);
    krm_module_close((krm_module *)module);
    return hip_done(hipSuccess);
}

hipError_t hipModuleGetFunction(hipFunction_t *out, hipModule_t module, const char *name)
{
    HIP_NEED(out && name && *name, hipErrorInvalidValue);
    HIP_NEED(module, hipErrorInvalidHandle);
    return hip_done(hip_from(krm_module_kernel((krm_module *)module, name, (krm_kernel **)out)));
}

hipError_t hipModuleGetGlobal(void **out, size_t *out_size, hipModule_t module, const char *name)
{
    void *unwanted;
    HIP_NEED((out || out_size) && name && *name, hipErrorInvalidValue);
    HIP_NEED(module, hipErrorInvalidHandle);
    return hip_done(
        hip_from(krm_module_global((krm_module *)module, name, out ? out : &unwanted, out_size)));
}
