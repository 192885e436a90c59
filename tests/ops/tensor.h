/* Dense tensors, written in place with their shapes. */
#pragma once

#include <kermes/ops.h>

#define TENSOR(data, type, ...)                                                    \
    (&(krm_tensor){data, type, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
                   (int64_t[]){__VA_ARGS__}, NULL})
#define HALVES(data, ...) TENSOR(data, KRM_F16, __VA_ARGS__)
