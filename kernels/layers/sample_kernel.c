/* Chooses a row's token from the summaries of its pieces. A block takes a row, and has a thread for
 * each piece.
 *
 * Nothing is sorted. It draws a token, and then counts and weighs the likelier ones, which tells
 * whether the filters keep it. If they do not, they drop all that are no likelier too, so it draws
 * again from the rest. Only pieces that have a likelier token are read, and those are usually few.
 */
#define TILE_RUNS 1
#include "kernels/layers/logits.h"

KRM_SHARED float peaks[LAYER_MAX_THREADS], masses[LAYER_MAX_THREADS];

typedef struct sampler {
    const layer_arguments *arguments;
    uint32_t row, threads;
    float peak;
    uint64_t random;
} sampler;

/* The tokens whose logits exceed `floor`. */
typedef struct head {
    float floor;
    uint32_t count;
    float mass, own_mass; /* of the row, and of this thread's piece */
} head;

/* The compiler then knows that every lane takes the same branches on it. */
#define block_sum(value, s) krm_first_lane(group_sum(value, (s)->threads))

/* Source: Steele, Lea and Flood's SplitMix64, with Stafford's constants. */
constexpr uint64_t GOLDEN_STEP = 0x9E3779B97F4A7C15;
KRM_DEVICE uint64_t mix(uint64_t key, uint64_t index)
{
    uint64_t z = key + (index + 1) * GOLDEN_STEP;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

/* Of entrants that each divide their weight by an exponential variate, each is the largest in
 * proportion to its weight. Unlike a search of running sums, that has no edges to round over. */
KRM_DEVICE uint64_t enter_race(const sampler *s, float weight, uint32_t index)
{
    float uniform = ((float)(uint32_t)(mix(s->random, index) >> 32) + 0.5f) * 0x1.fffffep-33f;
    float variate =
        uniform < 0x1p-9f ? uniform + uniform * uniform / 2 : -krm_fast_log(1 - uniform);
    return rank_of(krm_fast_divide(weight, variate), index);
}

KRM_DEVICE uint32_t end_race(sampler *s, uint64_t entry)
{
    s->random += GOLDEN_STEP << 32; /* past every index */
    return krm_first_lane(index_in(group_max(entry, 0, s->threads)));
}

KRM_DEVICE float logit_of(const sampler *s, uint32_t token)
{
    layer_tensor logits = tensor_of(s->arguments, LAYER_X);
    return load_run(logits.matrix, logits.type, element_at(s->row, token),
                    (epilogue_extent){1, 1})[0];
}

KRM_DEVICE uint32_t draw(sampler *s, head from)
{
    uint32_t thread = krm_opaque(krm_thread_index(0));
    uint32_t piece = end_race(s, enter_race(s, from.own_mass, thread));
    place at = place_in(&s->arguments->cut, s->row, piece, 0, 0);
    uint64_t entry = 0;
    for (uint32_t token = at.column + thread; token < at.end; token += s->threads) {
        float logit = logit_of(s, token);
        float weight = logit > from.floor ? weight_of(s->arguments, logit, peaks[piece]) : 0;
        entry = __builtin_elementwise_max(entry, enter_race(s, weight, token));
    }
    krm_barrier_shared();
    return krm_min(end_race(s, entry), s->arguments->cut.columns - 1);
}

KRM_DEVICE head weigh(const sampler *s, float floor)
{
    const layer_cut *cut = &s->arguments->cut;
    uint32_t thread = krm_opaque(krm_thread_index(0)), count = 0;
    for (uint32_t piece = thread / SAMPLE_GROUP; piece < cut->pieces;
         piece += s->threads / SAMPLE_GROUP) {
        if (peaks[piece] <= floor)
            continue;
        float mass = 0;
        for (place at = place_in(cut, s->row, piece, thread % SAMPLE_GROUP, SAMPLE_GROUP);
             has_run(at, 0); at = in_pass(at, 1)) {
            tile x = fill_absent(load_tile(s->arguments, LAYER_X, at), at, -INFINITY);
            tile weights = weights_of(s->arguments, x, s->peak);
            EPILOGUE_EACH(i, LAYER_RUN)
            {
                count += x.runs[0][i] > floor;
                mass += x.runs[0][i] > floor ? weights.runs[0][i] : 0;
            }
        }
        mass = krm_wave_reduce(mass, KRM_PLUS, SAMPLE_GROUP);
        if (thread % SAMPLE_GROUP == 0)
            masses[piece] = mass;
    }
    krm_barrier_shared();
    float own = thread < cut->pieces && peaks[thread] > floor ? masses[thread] : 0;
    return (head){floor, block_sum(count, s), block_sum(own, s), own};
}

/* top_p is a share of the mass that top_k keeps, and that lies between the masses of two heads: one
 * with too few tokens and one with enough. They close in only until the answer is clear. */
KRM_DEVICE bool is_kept(const sampler *s, head likelier, head *enough)
{
    uint32_t top_k = s->arguments->logits.top_k;
    float top_p = s->arguments->logits.top_p, stride = 4 / s->arguments->logits.log2_scale;
    if (likelier.count >= top_k) {
        *enough = likelier.floor > enough->floor ? likelier : *enough;
        return false;
    }
    head few = likelier;
    while (top_p < 1 && likelier.mass < top_p * enough->mass) {
        if (likelier.mass < top_p * few.mass || enough->count <= top_k)
            return true;
        float floor = __builtin_fmaxf(few.floor / 2 + enough->floor / 2, few.floor - stride);
        stride *= 2;
        if (floor <= enough->floor || few.floor / 2 + enough->floor / 2 >= few.floor)
            return true;
        head probe = weigh(s, floor);
        if (probe.count < top_k)
            few = probe;
        else
            *enough = probe;
    }
    return top_p >= 1;
}

KRM_DEVICE uint32_t choose(sampler *s, float peak, float mass)
{
    const layer_arguments *arguments = s->arguments;
    uint64_t seed = *word_of_row(arguments, LAYER_SEEDS, s->row);
    uint32_t counter = *word_of_row(arguments, LAYER_COUNTERS, s->row);
    s->random = mix(mix(krm_first_lane(seed << 32 | counter), 0),
                    arguments->logits.shared_seeds ? flat_row(arguments, s->row) : 0);
    __asm__("" : "+v"(s->random)); /* scalar registers are short */
    peaks[krm_thread_index(0)] = peak;
    krm_barrier_shared();
    s->peak = krm_first_lane(group_max(peak, LEAST_PEAK, s->threads));
    head left = {-INFINITY, arguments->cut.columns, 0, mass * weight_of(arguments, peak, s->peak)};
    bool filtered = is_filtered(arguments);
    head enough = {-INFINITY, left.count, filtered ? block_sum(left.own_mass, s) : 0, 0};
    for (;;) {
        uint32_t token = draw(s, left);
        if (!filtered)
            return token;
        float logit = krm_first_lane(logit_of(s, token));
        /* The floor always rises, so this ends even if something else changes the logits. */
        if (!(logit > left.floor && logit < s->peak))
            return token;
        left = weigh(s, logit);
        if (is_kept(s, left, &enough))
            return token;
    }
}

KRM_KERNEL(LAYER_MAX_THREADS) sample(layer_arguments arguments)
{
    fetch_arguments(sizeof arguments);
    sampler s = {
        .arguments = &arguments, .row = krm_block_index(0), .threads = arguments.cut.group};
    __builtin_assume(s.threads >= KRM_WAVE);
    layer_summary own = {0, LEAST_PEAK, 0};
    if (krm_thread_index(0) < arguments.cut.pieces)
        own = summaries_of(&arguments, s.row)[krm_thread_index(0)];
    uint64_t best = krm_first_lane(group_max(own.best, 0, s.threads));
    bool draws = arguments.logits.log2_scale != 0 && is_finite_rank(best);
    uint32_t token = draws ? choose(&s, own.peak, own.mass) : index_in(best);
    if (krm_thread_index(0))
        return;
    *word_of_row(&arguments, LAYER_Y, s.row) = token;
    if (arguments.tensors[LAYER_COUNTERS].bytes)
        ++*word_of_row(&arguments, LAYER_COUNTERS, s.row);
}
