/* Attention of a few new tokens to a cache, in one launch. A block takes one piece of one head's
 * context, for all the queries that share that head, or as many as fit.
 *
 * With a short context the time goes on instructions that run once, and on trips to memory. So the
 * waves have two roles, which overlap those. They meet at two barriers: when the queries are in
 * LDS, and when the walkers' results are. */
#include "kernels/decode/merge.h"
#include "kernels/decode/stage.h"
#include "kernels/decode/walk.h"

KRM_KERNEL(DECODE_MAX_HELPERS + DECODE_WALKERS * KRM_WAVE) decode(decode_arguments)
{
    fetch_arguments(sizeof(decode_arguments));
    const decode_arguments *arguments = FRESH_ARGUMENTS;
    uint32_t walker = krm_wave_index() - arguments->helpers / KRM_WAVE;
    piece mine = find_piece(arguments);
    if (mine.index >= mine.count)
        return;
    if (walker < DECODE_WALKERS) {
        walk(arguments, mine, walker);
    } else {
        stage_tokens(arguments, mine);
        merge(FRESH_ARGUMENTS, mine);
    }
}
