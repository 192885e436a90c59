#include "kernels/gemm/access.h"

#include "base/util.h"

/* 256 such rows span 2 GiB, the most that a load's offset reaches. */
#define MAX_STRIDE_BYTES ((int64_t)1 << 23)

/* Gives true if 128-bit loads run along the operand's rows, and lowers `loaded_k` to what they can
 * take. The rules are those of krm_tile_load(), and that rows which overlap are whole dwords apart.
 */
static bool plan_operand(const gemm_matrix *operand, uint32_t rows, uint32_t k, int64_t bytes,
                         uint32_t *loaded_k)
{
    int64_t row_stride = operand->row_stride * bytes, k_stride = operand->inner_stride * bytes;
    bool along_k = k_stride == bytes && row_stride >= 0 && row_stride < MAX_STRIDE_BYTES &&
                   (row_stride % 4 == 0 || row_stride >= k * bytes);
    bool along_rows = !along_k && (row_stride == bytes || rows == 1) && k_stride >= 8 &&
                      k_stride < MAX_STRIDE_BYTES;
    uint32_t usable = along_k ? k : along_rows ? k - (k && (rows * bytes | k_stride) % 4) : 0;
    /* Along K it must be whole chunks, whichever operand lowers it. */
    if (usable < k || along_k)
        usable -= usable % (uint32_t)(16 / bytes);
    *loaded_k = KRM_MIN(*loaded_k, usable);
    return along_rows;
}

void krm_plan_loads(const gemm_problem *p, gemm_arguments *out)
{
    uint32_t bytes = krm_dtype_bytes(p->type);
    out->loaded_k = p->k;
    bool a = plan_operand(&p->a, p->epilogue.m, p->k, bytes, &out->loaded_k);
    bool b = plan_operand(&p->b, p->epilogue.n, p->k, bytes, &out->loaded_k);
    out->orders = a * GEMM_A_ALONG_ROWS | b * GEMM_B_ALONG_ROWS;
}

bool krm_crowds_channels(const gemm_problem *p)
{
    int64_t period = 8 * KRM_CHANNEL_BYTES / krm_dtype_bytes(p->type);
    return (p->a.inner_stride == 1 && p->a.row_stride % period == 0) ||
           (p->b.inner_stride == 1 && p->b.row_stride % period == 0);
}

static bool has_near_rows(const gemm_matrix *matrix)
{
    return matrix->row_stride >= 0 && 4 * matrix->row_stride < MAX_STRIDE_BYTES;
}

/* False if any term is of another kind. */
static bool plan_packed_terms(const gemm_epilogue *e, gemm_packed_terms *out)
{
    *out = (gemm_packed_terms){0};
    for (gemm_term which = 0; e->term_types >> GEMM_TERM_BITS * which; which++) {
        const gemm_matrix *term = &e->terms[which];
        uint32_t bits = e->term_types & GEMM_TERM_MASK(which);
        bool is_last = !(e->term_types >> GEMM_TERM_BITS * (which + 1)) && !e->gated &&
                       (which >= GEMM_MULTIPLIER || !e->activation);
        if (!bits || (which <= GEMM_BIAS && term->row_stride == 0))
            out->columns |= bits;
        else if (which < GEMM_BIAS && !out->row && term->inner_stride == 0 && has_near_rows(term) &&
                 bits >> GEMM_TERM_BITS * which == KRM_F32)
            out->row = bits;
        else if (is_last && term->inner_stride == 1 && has_near_rows(term))
            out->matrix = bits;
        else
            return false;
    }
    return true;
}

gemm_output krm_plan_output(const gemm_problem *p, gemm_packed_terms *out_terms)
{
    const gemm_epilogue *e = &p->epilogue;
    if (!plan_packed_terms(e, out_terms) || e->c.inner_stride != 1 || !has_near_rows(&e->c))
        return GEMM_STRIDED;
    bool plain = !e->term_types && !e->activation && !e->gated && e->alpha == 1;
    return plain && e->c_type == p->type && p->type <= KRM_BF16 && e->c.row_stride >= e->n
               ? GEMM_NARROWED
               : GEMM_PACKED;
}
