/* A code object in which the virtual GPU looks for the name and line of a kernel that it reports.
 */
#include "vgpu/shader/locate.h"

#include "base/util.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/loaded.h"
#include "vgpu/shader/code_search.h"

static krm_slice input;
static vgpu_window image;

static bool find(vgpu_memory *memory, uint64_t va, vgpu_window *out)
{
    (void)memory;
    *out = image;
    return va - image.va < image.size;
}

void __wrap_search_code_objects(code_object_visitor *visit, void *context)
{
    uint8_t *file = copy_of(input.data, input.size);
    if (!is_code_object(file) || !visit(file, input.size, context))
        free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const krm_chip *chip = chip_for(data, size);
    krm_code code;
    image.va += KRM_GIB(2); /* it remembers the kernel at each address */
    if (!krm_code_parse(copy_of(data, size), size, chip, &code) &&
        !krm_code_place(&code, chip, image.va) && code.program_count) {
        input = (krm_slice){code.file, code.file_bytes};
        image = (vgpu_window){.va = image.va, .size = code.image_bytes, .host = code.image};
        const krm_program *kernel = code.programs;
        uint64_t entry = kernel->descriptor_address + (uint64_t)kernel->descriptor.entry_offset;
        vgpu_code_location where;
        vgpu_shader_locate(vgpu_chip_find(chip->name), &(vgpu_memory){.find = find}, entry, entry,
                           &where);
        require(memchr(where.kernel, 0, sizeof where.kernel));
    }
    krm_code_finish(&code);
    return 0;
}
