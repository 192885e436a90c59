/* Calls that each pass a limit of docs/limits.md, on a gfx1201 and a gfx942. test_limits.py caps
 * its memory and its time. */
#include <kermes/graph.h>
#include <kermes/ops.h>

#include "tests/fixture.h"
#include "tests/ops/tensor.h"

static void launches(void **state)
{
    (void)state;
    const krm_kernel *kernel = kernel_from("v6", "nothing");
    assert_refused(krm_launch(stream, kernel, dim(1), dim(1025), 0, NULL), KRM_ERR_INVALID, "1025");
    void *null = NULL, *nulls[] = {&null, &null, &null};
    assert_refused(krm_launch(stream, kernel_from("v6", "add"), dim(1u << 31), dim(2), 0, nulls),
                   KRM_ERR_INVALID, "2^32");
    assert_refused(krm_launch(stream, kernel, (krm_dim3){1, 65537, 1}, dim(1), 0, NULL),
                   KRM_ERR_INVALID, "65536");
    assert_refused(krm_launch(stream, kernel, dim(1), dim(1), 65537, NULL), KRM_ERR_INVALID,
                   "shared");
}

static void memory(void **state)
{
    (void)state;
    void *unused;
    size_t all = krm_device_get_info(device)->memory_bytes;
    assert_refused(krm_malloc(device, all + 1, &unused), KRM_ERR_NO_MEMORY, "");
    assert_refused(krm_malloc_host(device, SIZE_MAX, &unused), KRM_ERR_NO_MEMORY, "");
}

static void sections(void **state)
{
    (void)state;
    krm_device_close(device);
    assert_ok(krm_device_open(1, NULL, &device));
    assert_ok(krm_stream_create(device, NULL, &stream));
    uint32_t *condition = device_memory(sizeof *condition);
    krm_graph *graph;
    assert_ok(krm_graph_begin(stream));
    for (int i = 0; i < KRM_MAX_SECTION_DEPTH; i++)
        assert_ok(krm_section_begin(stream, condition, UINT32_MAX));
    assert_refused(krm_section_begin(stream, condition, 1), KRM_ERR_UNSUPPORTED, "nest");
    assert_ok(krm_fill(stream, condition, 0, sizeof *condition));
    for (int i = 0; i < KRM_MAX_SECTION_DEPTH; i++)
        assert_ok(krm_section_end(stream));
    assert_refused(krm_graph_end(stream, &graph), KRM_ERR_UNSUPPORTED, "max_runs");
}

static void tensors(void **state)
{
    (void)state;
    char *in = device_memory(1 << 20), *out = device_memory(1 << 20);
    const int64_t too_long = 1ll << 31;
    assert_refused(
        krm_gemm(stream, HALVES(in, 1, too_long), HALVES(in, too_long, 1), HALVES(out, 1, 1), NULL),
        KRM_ERR_INVALID, "2^31");
    assert_refused(krm_softmax(stream, HALVES(in, 1, 1, 1, 1, 1), HALVES(out, 1, 1, 1, 1, 1), NULL),
                   KRM_ERR_INVALID, "axes");
    const krm_tensor *wide = HALVES(in, 1, 1, 1, 257);
    assert_refused(krm_attention(stream, wide, wide, wide, HALVES(out, 1, 1, 1, 257), NULL),
                   KRM_ERR_UNSUPPORTED, "256");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(launches),
        device_test(memory),
        device_test(sections),
        device_test(tensors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
