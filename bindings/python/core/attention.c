/* Attention, its gradients, and decoding. With `sizes`, a call only gives its workspace's size. */
#include "bindings/python/core/ops.h"

#define ATTENTION_FORMAT "O&O&O&O&pfifO&O&O&O&"
#define ATTENTION(options)                                                           \
    TENSOR(q), TENSOR(k), TENSOR(v), TENSOR(o), &(options).causal, &(options).scale, \
        &(options).window, &(options).soft_cap, OPTIONAL((options).mask),            \
        OPTIONAL((options).query_starts), OPTIONAL((options).key_starts),            \
        OPTIONAL((options).log_sum_exp)

#define CACHE_FORMAT "O&O&O&O&O&O&O&pf"
#define CACHE(cache, rope)                                                                       \
    TENSOR((cache).k), TENSOR((cache).v), TENSOR((cache).lengths), OPTIONAL((cache).page_table), \
        OPTIONAL((cache).k_scale), OPTIONAL((cache).v_scale), OPTIONAL((rope).frequencies),      \
        &(rope).interleaved, &(rope).scale

static PyObject *size_or_raise(krm_status status, const size_t *bytes)
{
    return status ? raise_status(status) : PyLong_FromSize_t(*bytes);
}

static PyObject *attention(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *q, *k, *v, *o;
    krm_attention_options options = {.size = sizeof options};
    workspace work;
    READ_OP(ATTENTION_FORMAT "O&", ATTENTION(options), WORKSPACE(work));
    options.workspace = work.start;
    options.workspace_bytes = work.bytes;
    return command_done(stream, args, krm_attention(stream->native, q, k, v, o, &options));
}

static PyObject *attention_backward(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *q, *k, *v, *o;
    krm_attention_options options = {.size = sizeof options};
    krm_attention_gradients gradients = {.size = sizeof gradients};
    workspace work;
    int sizes;
    READ_OP(ATTENTION_FORMAT "O&O&O&O&O&ip", ATTENTION(options), TENSOR(gradients.d_o),
            TENSOR(gradients.dq), TENSOR(gradients.dk), TENSOR(gradients.dv), WORKSPACE(work),
            &gradients.method, &sizes);
    gradients.workspace = work.start;
    gradients.workspace_bytes = work.bytes;
    if (sizes)
        return size_or_raise(krm_attention_backward_workspace(stream->device->native, q, k, v, o,
                                                              &options, &gradients, &work.bytes),
                             &work.bytes);
    return command_done(stream, args,
                        krm_attention_backward(stream->native, q, k, v, o, &options, &gradients));
}

static PyObject *rope_append(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *q, *k, *v;
    krm_kv_cache cache = {.size = sizeof cache};
    krm_rope_options rope = {.size = sizeof rope};
    READ_OP("O&O&O&" CACHE_FORMAT, OPTIONAL(q), TENSOR(k), TENSOR(v), CACHE(cache, rope));
    return command_done(stream, args, krm_rope_append(stream->native, q, k, v, &cache, &rope));
}

static PyObject *decode_attention(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *q, *o;
    krm_kv_cache cache = {.size = sizeof cache};
    krm_rope_options rope = {.size = sizeof rope};
    krm_decode_options options = {.size = sizeof options};
    workspace work;
    int sizes;
    READ_OP("O&O&" CACHE_FORMAT "fifO&O&O&O&p", TENSOR(q), TENSOR(o), CACHE(cache, rope),
            &options.scale, &options.window, &options.soft_cap, OPTIONAL(options.log_sum_exp),
            OPTIONAL(options.new_k), OPTIONAL(options.new_v), WORKSPACE(work), &sizes);
    options.rope = rope.frequencies ? &rope : NULL;
    options.workspace = work.start;
    options.workspace_bytes = work.bytes;
    if (sizes)
        return size_or_raise(
            krm_decode_workspace(stream->device->native, q, &cache, o, &options, &work.bytes),
            &work.bytes);
    return command_done(stream, args, krm_decode_attention(stream->native, q, &cache, o, &options));
}

PyMethodDef attention_functions[] = {
    {"attention", attention, METH_VARARGS, NULL},
    {"attention_backward", attention_backward, METH_VARARGS, NULL},
    {"rope_append", rope_append, METH_VARARGS, NULL},
    {"decode_attention", decode_attention, METH_VARARGS, NULL},
    {0},
};
