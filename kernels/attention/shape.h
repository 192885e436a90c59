/* The sizes of the attention kernel's tiles. The build sets ELEMENT and HEAD_SIZE. */
#pragma once

#include <kermes/tile/square.h>

#include "kernels/attention/attention_kernel.h"

constexpr uint32_t THREADS = 8 * KRM_WAVE;
constexpr uint32_t PARTS = ATTENTION_PARTS(HEAD_SIZE);
constexpr uint32_t PART_SIZE = HEAD_SIZE / PARTS;

/* So many columns surely exist, or the host would have chosen a smaller kernel in variants.h. */
constexpr uint32_t SURE_SIZE = HEAD_SIZE - (HEAD_SIZE > 128                      ? 64
                                            : HEAD_SIZE == 80 || HEAD_SIZE == 96 ? 16
                                                                                 : 32);

/* Two stages of this many keys and values fit in 64 KiB. */
constexpr uint32_t TILE_KEYS = PARTS == 1 ? 2 * KRM_SIDE : 32;

/* A row in LDS is a power of two wide, so that the threads share its loads evenly. */
constexpr uint32_t KEY_WIDTH = HEAD_SIZE <= 64 ? 64 : HEAD_SIZE <= 128 ? 128 : 256;
constexpr uint32_t VALUE_WIDTH = KEY_WIDTH / PARTS;

constexpr uint32_t HEAD_STEPS = HEAD_SIZE / 16, KEY_STEPS = TILE_KEYS / 16;
constexpr uint32_t SCORE_SQUARES = TILE_KEYS / KRM_SIDE;
constexpr uint32_t OUTPUT_SQUARES = (PART_SIZE + KRM_SIDE - 1) / KRM_SIDE;
constexpr uint32_t SQUARE_SUMS = KRM_SIDE / 2, LANE_SCORES = TILE_KEYS / 2;

/* How many strips are on their way from LDS, to hide its latency. */
constexpr uint32_t STRIPS_AHEAD = KRM_WAVE == 64 && HEAD_SIZE > 64 ? 6 : 64 / sizeof(krm_strip);

/* With only two waves to a SIMD, one that waits at the barrier leaves these multiplications to
 * cover the time that the other takes to start. */
constexpr uint32_t AFTER_BARRIER = KRM_WAVE == 64 ? STRIPS_AHEAD / 2 : 0;

/* Where both lanes of a row hold whole strips, a wide query fits only as halves. */
constexpr bool HALVES_QUERY = sizeof(krm_strip) * HEAD_STEPS > 256;

typedef krm_chunk unaligned_chunk __attribute__((aligned(2)));

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define EACH(i, count) KRM_UNROLL for (uint32_t i = 0; i < (count); i++)
#define RARELY(condition) __builtin_expect(condition, false)
