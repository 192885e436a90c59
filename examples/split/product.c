#include "product.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

share share_of(int worker, int count)
{
    int first = M * worker / count;
    return (share){first, M * (worker + 1) / count - first};
}

krm_status multiply(krm_stream *stream, void *a, void *b, void *c, int rows)
{
    krm_tensor left = {a, KRM_F16, 2, (int64_t[]){rows, K}, NULL};
    krm_tensor right = {b, KRM_F16, 2, (int64_t[]){K, N}, NULL};
    krm_tensor result = {c, KRM_F32, 2, (int64_t[]){rows, N}, NULL};
    return krm_gemm(stream, &left, &right, &result, NULL);
}

/* With small whole numbers, a row in the wrong place is wrong by at least 1. */
void make_inputs(_Float16 *a, _Float16 *b)
{
    unsigned seed = 1;
    for (int i = 0; i < M * K; i++)
        a[i] = (_Float16)(rand_r(&seed) % 9 - 4);
    for (int i = 0; i < K * N; i++)
        b[i] = (_Float16)(rand_r(&seed) % 9 - 4);
}

int count_wrong(const _Float16 *a, const _Float16 *b, const float *c)
{
    int wrong = 0;
    for (int i = 0; i < M * N; i++) {
        float sum = 0;
        for (int k = 0; k < K; k++)
            sum += (float)a[i / N * K + k] * (float)b[k * N + i % N];
        wrong += !(fabsf(c[i] - sum) < 0.01f); /* so NaN is wrong too */
    }
    printf("%d of %d results are wrong\n", wrong, M * N);
    return wrong;
}
