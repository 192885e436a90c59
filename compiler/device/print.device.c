/* The kernel's side of printf and assert. base/print_buffer.h has the layout. */
#include <kermes/device/atomic.h>
#include <kermes/device/grid.h>
#include <kermes/device/print.h>
#include <stdarg.h>

#include "base/print_buffer.h"

/* The runtime sets it as the module loads. */
[[gnu::weak, gnu::visibility("protected")]] krm_print_counters KRM_GLOBAL *krm_print_buffer;

#define announce(flag) __scoped_atomic_store_n(flag, 1, __ATOMIC_RELEASE, KRM_SCOPE_SYSTEM)

/* With no ring it only counts. */
typedef struct writer {
    krm_print_ring KRM_GLOBAL *ring;
    uint32_t word;
} writer;

KRM_DEVICE void put(writer *out, uint64_t value)
{
    if (out->ring)
        out->ring->words[out->word % KRM_PRINT_WORDS] = value;
    out->word++;
}

/* In whole words, since each store crosses the bus. */
KRM_DEVICE void put_string(writer *out, const char *text, uint32_t limit)
{
    uint64_t word = 0;
    for (uint32_t i = 0; i < limit && i < KRM_PRINT_RECORD_WORDS * 8 && text[i]; i++) {
        word |= (uint64_t)(uint8_t)text[i] << i % 8 * 8;
        if (i % 8 == 7) {
            put(out, word);
            word = 0;
        }
    }
    put(out, word);
}

KRM_DEVICE void put_arguments(writer *out, const char *format, va_list arguments)
{
    while (*format) {
        if (*format++ != '%')
            continue;
        krm_conversion conversion = krm_read_conversion(format);
        format = conversion.end;
        if (conversion.takes == KRM_TAKES_NOTHING)
            continue;
        if (conversion.width == KRM_FROM_ARGUMENT)
            put(out, va_arg(arguments, uint32_t));
        uint32_t limit = (uint32_t)conversion.precision;
        if (conversion.precision == KRM_FROM_ARGUMENT)
            put(out, limit = va_arg(arguments, uint32_t));
        if (conversion.takes == KRM_TAKES_STRING) {
            const char *text = va_arg(arguments, const char *);
            put_string(out, text ? text : "(null)", limit);
        } else if (conversion.takes == KRM_TAKES_INTEGER && conversion.bits < 64) {
            put(out, va_arg(arguments, uint32_t));
        } else {
            put(out, va_arg(arguments, uint64_t));
        }
    }
}

/* Never waits, since the host may not be reading. */
KRM_DEVICE bool reserve(krm_print_counters KRM_GLOBAL *counters, uint32_t released, uint32_t words,
                        uint32_t *out_cell)
{
    uint32_t cells = (words + KRM_PRINT_CELL_WORDS - 1) / KRM_PRINT_CELL_WORDS;
    if (words > KRM_PRINT_RECORD_WORDS)
        return false;
    if (krm_atomic_add(&counters->claimed, cells) + cells - released > KRM_PRINT_CELLS) {
        krm_atomic_sub(&counters->claimed, cells);
        return false;
    }
    *out_cell = krm_atomic_add(&counters->next, cells) % KRM_PRINT_CELLS;
    return true;
}

[[gnu::noinline]] int printf(const char *format, ...)
{
    krm_print_counters KRM_GLOBAL *counters = krm_print_buffer;
    if (!counters)
        return -1;
    krm_print_ring KRM_GLOBAL *ring = (krm_print_ring KRM_GLOBAL *)counters->ring;
    writer out = {};
    uint32_t words = 0, cell = 0;
#pragma nounroll
    for (int pass = 0; pass < 2; pass++) {
        va_list arguments;
        va_start(arguments, format);
        put(&out, words);
        put_string(&out, format, UINT32_MAX);
        put_arguments(&out, format, arguments);
        va_end(arguments); // NOLINT(clang-analyzer-security.VAList): it misses C23's va_start
        if (pass)
            break;
        words = out.word;
        uint32_t released =
            __scoped_atomic_load_n(&ring->released, __ATOMIC_ACQUIRE, KRM_SCOPE_SYSTEM);
        if (!reserve(counters, released, words, &cell)) {
            announce(&ring->overflowed);
            return -1;
        }
        out = (writer){ring, cell * KRM_PRINT_CELL_WORDS};
    }
    announce(&ring->complete[cell]);
    announce(&ring->written);
    return 0;
}

KRM_DEVICE void copy_text(char KRM_GLOBAL *to, const char *from, uint32_t size)
{
#pragma nounroll
    for (uint32_t i = 0; i < size && (to[i] = from[i]); i++) {
    }
}

/* A trap needs a handler, which only KFD installs. Ending the wave needs none, and a barrier does
 * not wait for a wave that has ended. */
[[gnu::always_inline]] void krm_assert_failed(bool in_this_lane, const char *what, const char *file,
                                              uint32_t line)
{
    krm_print_counters KRM_GLOBAL *counters = krm_print_buffer;
    if (!counters)
        __builtin_trap();
    if (in_this_lane && !krm_atomic_swap(&counters->failing, 1)) {
        krm_print_ring KRM_GLOBAL *ring = (krm_print_ring KRM_GLOBAL *)counters->ring;
        copy_text(ring->what, what, sizeof ring->what);
        copy_text(ring->file, file, sizeof ring->file);
        ring->line = line;
        for (int axis = 0; axis < 3; axis++) {
            ring->block[axis] = krm_block_index(axis);
            ring->thread[axis] = krm_thread_index(axis);
        }
        announce(&ring->failed);
    }
    /* The lanes meet again here. Otherwise those that lost the swap could end the wave first. */
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_endpgm();
}
