/* <kermes/device.h> in C. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "checks.h"

CHECKS(shuffles)
{
    unsigned lane = t % KRM_WAVE_SIZE, first = t - lane;
    CHECK(KRM_WAVE_SIZE == __builtin_amdgcn_wavefrontsize() && krm_lane_index() == lane);
    CHECK(krm_shuffle(input(t), lane * 5 + 3) == input(first + (lane * 5 + 3) % KRM_WAVE_SIZE));
    CHECK(krm_first_lane(input(t)) == input(first));
#pragma unroll
    for (unsigned mask = 0; mask < KRM_WAVE_SIZE; mask++)
        CHECK(krm_shuffle_xor(input(t), mask) == input(t ^ mask));
    CHECK(krm_shuffle_xor(input(t) / 3.0, opaque(4)) == input(t ^ 4) / 3.0);
    CHECK(krm_shuffle_xor((krm_f16)input(t), 16) == input(t ^ 16));
    struct odd {
        char bytes[7];
    } odd = krm_shuffle_xor(((struct odd){{1, [6] = (char)t}}), 1);
    CHECK(odd.bytes[0] == 1 && odd.bytes[6] == (char)(t ^ 1));
}

CHECKS(reductions)
{
    unsigned lane = t % KRM_WAVE_SIZE, first = t - lane;
    int sum = 0, prefix = 0, eight = 0, least = 999, most = -999;
    uint64_t positive = 0;
    for (unsigned i = 0; i < KRM_WAVE_SIZE; i++) {
        int value = input(first + i);
        sum += value;
        prefix += i <= lane ? value : 0;
        eight += i / 8 == lane / 8 ? value : 0;
        least = value < least ? value : least;
        most = value > most ? value : most;
        positive |= (uint64_t)(value > 0) << i;
    }
    CHECK(krm_wave_sum(input(t)) == sum && krm_wave_sum((double)input(t)) == sum);
    CHECK(krm_wave_min(input(t)) == least && krm_wave_max((float)input(t)) == most);
    CHECK(krm_wave_prefix_sum(input(t)) == prefix);
    CHECK(krm_wave_reduce(input(t), KRM_PLUS, 8) == eight);
    CHECK(krm_ballot(input(t) > 0) == positive);
    CHECK(krm_wave_any(lane == KRM_WAVE_SIZE - 1));
    CHECK(!krm_wave_all(lane != KRM_WAVE_SIZE - 1));
    CHECK(krm_barrier_count(t % 3 == 0) == 43);
    CHECK(krm_barrier_count(t == 100) == 1);
}

#define CHECK_ARITHMETIC(T, cells)                                                        \
    krm_atomic_add((T *)&(cells)[0], t % 2 * 2);                                          \
    krm_atomic_sub((T *)&(cells)[1], 1);                                                  \
    krm_atomic_max((T *)&(cells)[2], t);                                                  \
    krm_atomic_min((T *)&(cells)[3], -(int)t);                                            \
    krm_barrier();                                                                        \
    CHECK(krm_atomic_load((T *)&(cells)[0]) == THREADS && *(T *)&(cells)[1] == -THREADS); \
    CHECK(*(T *)&(cells)[2] == THREADS - 1 && *(T *)&(cells)[3] == 1 - THREADS)

CHECKS(atomics)
{
    unsigned long long *cells = results->memory + 32 * krm_block_index(0);
    CHECK_ARITHMETIC(int, cells);
    CHECK_ARITHMETIC(long, cells + 4);
    CHECK_ARITHMETIC(float, cells + 8);
    CHECK_ARITHMETIC(double, cells + 12);
    CHECK_ARITHMETIC(krm_f16, cells + 16);
    CHECK_ARITHMETIC(krm_bf16, cells + 20);
    krm_atomic_or(&cells[24], 1ull << t % 64);
    krm_atomic_xor(&cells[25], t + 1);
    // NOLINTNEXTLINE(bugprone-branch-clone): the branches differ by an attribute
    krm_atomic(fetch_max, &cells[26], t, KRM_SCOPE_SYSTEM);
    CHECK(krm_barrier_count(krm_atomic_swap((double *)&cells[27], 1) == 0) == 1);
    CHECK(krm_barrier_count(krm_atomic_cas((float *)&cells[28], 0, 0.5f) == 0) == 1);
    CHECK(cells[24] == UINT64_MAX && cells[25] == THREADS && cells[26] == THREADS - 1);

    KRM_SHARED float total;
    krm_atomic_store(&total, 0);
    krm_barrier_shared();
    krm_atomic_add(&total, 0.5f);
    krm_barrier_shared();
    CHECK(total == THREADS / 2.0f);
}

CHECKS(c_library)
{
    float whole, sine, cosine;
    int exponent, quotient;
    CHECK(modff(opaque(-2.25f), &whole) == -0.25f && whole == -2);
    CHECK(frexpf(opaque(12.0f), &exponent) == 0.75f && exponent == 4);
    CHECK(remquof(opaque(7.0f), 2, &quotient) == -1 && quotient % 8 == 4);
    CHECK(ldexp(opaque(3.0f), 40) == 0x3p40 && ilogbf(opaque(0.3f)) == -2);
    CHECK(lroundf(opaque(2.5f)) == 3 && lrintf(opaque(2.5f)) == 2);
    CHECK(fmaf(opaque(0x1.000002p0f), 0x1.000002p0f, -0x1.000004p0f) == 0x1p-46f);
    CHECK(isnan(sqrtf(opaque(-1.0f))) && isinf(logf(opaque(0.0f))) && signbit(opaque(-0.0f)));
    sincosf(opaque(1e9f), &sine, &cosine);
    CHECK(fabsf(sine - 0.5458434494f) < 2e-7f && fabsf(cosine - 0.8378871814f) < 2e-7f);
    CHECK(fabsf(krm_fast_sin(opaque(1.0f)) - 0.84147098f) < 1e-6f);
    CHECK(fabsf(krm_fast_exp(opaque(1.0f)) - (float)M_E) < 1e-6f);
    char text[4];
    memcpy(text, "abc", sizeof text);
    assert(text[2] == 'c');

    unsigned reversed;
    __asm__("v_bfrev_b32 %0, %1" : "=v"(reversed) : "v"(t));
    CHECK(reversed == __builtin_bitreverse32(t));
}

/* Clang alone gets these wrong. */
CHECKS(backend_faults)
{
    uint64_t a = opaque(0xFF000003 + t), b = opaque(0x7F800000), c = opaque(5);
    uint64_t sum = (a & 0xFFFFFF) * (b & 0xFFFFFF) + c;
    CHECK(opaque((unsigned)sum) == (3 + t) * 0x800000 + 5 && !opaque((unsigned)(sum >> 32)));

    krm_f16 *halves = (krm_f16 *)(results->memory + 32 * krm_block_index(0));
    if (t < 64)
        halves[t] = (krm_f16)(t + 2);
    krm_barrier();
    krm_f16 uniform = krm_block_index(0) ? halves[6] : halves[6] / halves[0];
    krm_f16x2 pair = opaque(((krm_f16x2){uniform, halves[t % 64]}));
    CHECK(pair.x == (krm_block_index(0) ? 8 : 4) && pair.y == t % 64 + 2);
}

KRM_KERNEL(256) convert_fp8(const float *in, uint8_t *codes, float *values)
{
    uint32_t i = krm_global_index(0);
#pragma unroll
    for (krm_fp8_format format = 0; format < 4; format++) {
        codes[4 * i + format] = krm_float_to_fp8(in[i], format);
        values[4 * i + format] = krm_fp8_to_float((uint8_t)i, format);
    }
}
