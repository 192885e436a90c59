/* Checks an attention and picks its kernel. */
#include <inttypes.h>
#include <math.h>

#include "base/options.h"
#include "base/util.h"
#include "kernels/attention/attention_kernel.h"
#include "kernels/embedded.h"
#include "kernels/view.h"

static const krm_kernel_source *const variants[] = {KRM_ATTENTION_VARIANTS(KRM_LIST_VARIANT)};

enum { BATCH, HEADS, SEQUENCE, HEAD_SIZE };
enum { Q, K, V, O, TENSORS };

static krm_status check_same_shape(const krm_view *view, const krm_view *model)
{
    if (memcmp(view->shape, model->shape, sizeof view->shape) != 0)
        return krm_fail(KRM_ERR_INVALID, "%s has shape %s; it needs %s's, %s", view->name,
                        krm_shape_of(view).text, model->name, krm_shape_of(model).text);
    return KRM_OK;
}

static krm_status check_shapes(const krm_view views[TENSORS])
{
    const int64_t *q = views[Q].shape, *k = views[K].shape;
    if (q[BATCH] != k[BATCH] || q[HEAD_SIZE] != k[HEAD_SIZE])
        return krm_fail(KRM_ERR_INVALID,
                        "Q has shape %s and K has shape %s; each is [batch, heads, sequence, head "
                        "size], and their batch and head size must agree",
                        krm_shape_of(&views[Q]).text, krm_shape_of(&views[K]).text);
    if (k[HEADS] ? q[HEADS] % k[HEADS] : q[HEADS])
        return krm_fail(KRM_ERR_INVALID,
                        "Q has %" PRId64 " heads and K has %" PRId64
                        "; Q's must be a multiple of K's",
                        q[HEADS], k[HEADS]);
    KRM_TRY(check_same_shape(&views[V], &views[K]));
    KRM_TRY(check_same_shape(&views[O], &views[Q]));
    if (q[HEAD_SIZE] != 64 && q[HEAD_SIZE] != 128)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "the head size is %" PRId64 "; use 64 or 128. To pad it with zeros and "
                        "keep the default scale's result, multiply Q by sqrt(new size / old size)",
                        q[HEAD_SIZE]);
    return KRM_OK;
}

static krm_status check_strides(const krm_view views[TENSORS])
{
    for (int i = 0; i < TENSORS; i++) {
        const int64_t *stride = views[i].stride;
        if (!views[i].empty && stride[HEAD_SIZE] != 1)
            return krm_fail(KRM_ERR_UNSUPPORTED,
                            "the last axis of %s has stride %" PRId64 "; make it contiguous",
                            views[i].name, stride[HEAD_SIZE]);
        if ((i == K || i == V) && (stride[SEQUENCE] < 0 || stride[SEQUENCE] > KRM_MAX_TILE_STRIDE))
            return krm_fail(KRM_ERR_UNSUPPORTED,
                            "the sequence axis of %s has stride %" PRId64
                            "; keep it from 0 to 2^23",
                            views[i].name, stride[SEQUENCE]);
    }
    return KRM_OK;
}

static attention_tensor tensor_of(const krm_view *view)
{
    return (attention_tensor){view->data, view->stride[BATCH], view->stride[HEADS],
                              view->stride[SEQUENCE]};
}

static krm_status launch(krm_stream *stream, const krm_view views[TENSORS],
                         const krm_attention_options *options)
{
    const int64_t *q = views[Q].shape, *k = views[K].shape;
    double scale = options->scale ? options->scale : 1 / sqrt((double)q[HEAD_SIZE]);
    attention_arguments arguments = {
        .q = tensor_of(&views[Q]),
        .k = tensor_of(&views[K]),
        .v = tensor_of(&views[V]),
        .o = tensor_of(&views[O]),
        .queries = (uint32_t)q[SEQUENCE],
        .keys = (uint32_t)k[SEQUENCE],
        .heads_per_key_head = (uint32_t)(q[HEADS] / k[HEADS]),
        .reach = (int32_t)(k[SEQUENCE] - (options->causal ? q[SEQUENCE] : 0)),
        .log2_scale = (float)(scale * M_LOG2E),
    };
    size_t variant = (views[Q].dtype == KRM_BF16) * 2u + (q[HEAD_SIZE] == 128);
    krm_kernel *kernel;
    krm_kernel_info info;
    KRM_TRY(krm_kernel_get(krm_stream_device(stream), variants[variant], &kernel));
    KRM_TRY(krm_kernel_query(kernel, &info));
    uint32_t blocks = (uint32_t)krm_div_up(arguments.queries, ATTENTION_QUERIES(info.wave_size));
    krm_dim3 grid = {blocks, (uint32_t)q[HEADS], (uint32_t)q[BATCH]};
    krm_span spans[TENSORS];
    for (int i = 0; i < TENSORS; i++)
        spans[i] = krm_span_of(&views[i], i == O ? KRM_WRITE : KRM_READ);
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            grid,
                            {ATTENTION_THREADS, 1, 1},
                            .packed_args = &arguments,
                            .packed_size = sizeof arguments,
                            .spans = spans,
                            .span_count = TENSORS};
    return krm_launch_ex(stream, &desc, NULL);
}

krm_status krm_attention(krm_stream *stream, const krm_tensor *q, const krm_tensor *k,
                         const krm_tensor *v, const krm_tensor *o,
                         const krm_attention_options *options)
{
    krm_device *device = krm_stream_device(stream);
    if (!device)
        return krm_null_argument(__func__);
    krm_attention_options chosen;
    KRM_TRY(KRM_READ_OPTIONS(krm_attention_options, options, &chosen));
    if (!(chosen.scale >= 0 && chosen.scale < 1e38f))
        return krm_fail(KRM_ERR_INVALID, "the scale is %g; make it positive and finite",
                        chosen.scale);
    const krm_tensor *tensors[TENSORS] = {q, k, v, o};
    static const char *const names[TENSORS] = {"Q", "K", "V", "O"};
    krm_view views[TENSORS];
    for (int i = 0; i < TENSORS; i++)
        KRM_TRY(krm_view_of(device, names[i], tensors[i], KRM_MAX_RANK, &views[i]));
    KRM_TRY(krm_check_half_inputs(views, TENSORS));
    KRM_TRY(check_shapes(views));
    KRM_TRY(check_strides(views));
    KRM_TRY(krm_check_output(&views[O], views, O));
    return views[O].empty ? KRM_OK : launch(stream, views, &chosen);
}
