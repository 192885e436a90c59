/* An offload bundle, plain or compressed: listed, and then loaded. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/loaded.h"

static bool lies_in_file(const krm_code *code, krm_slice part)
{
    return krm_range_fits((uint64_t)(part.data - code->file), part.size, code->file_bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    krm_code code = {.file = copy_of(data, size), .file_bytes = size};
    krm_bundle bundle;
    krm_slice id, contents;
    bool opened = !krm_open_bundle(&code, &bundle) && bundle.is_bundle;
    for (uint64_t i = 0;
         opened && i < bundle.count && !krm_next_bundled(&code, &bundle, &id, &contents); i++)
        require(lies_in_file(&code, id) && lies_in_file(&code, contents));
    krm_code_finish(&code);
    if (opened) {
        load_and_check(data, size, krm_chip_find(KRM_GC_VERSION(11, 0, 0)));
        load_and_check(data, size, krm_chip_find(KRM_GC_VERSION(9, 4, 3)));
    }
    return 0;
}
