/* How kernels hand the host their printf output and failed assertions. Code objects that users
 * keep depend on this layout: give a changed one a symbol of another name.
 *
 * Many hosts lack PCIe atomics, so the counters that threads contend for are in device memory, and
 * host memory sees only plain loads and stores. This header is shared by host and device code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A module's pointer to its krm_print_counters. Null means that no host is listening. */
#define KRM_PRINT_SYMBOL "krm_print_buffer"

#define KRM_PRINT_CELL_WORDS 4
#define KRM_PRINT_CELLS (1u << 17)
#define KRM_PRINT_WORDS (KRM_PRINT_CELLS * KRM_PRINT_CELL_WORDS)
#define KRM_PRINT_RECORD_WORDS 8192 /* at most */

/* A record takes whole cells, and may wrap. Its words are its length in words, the format, and
 * each argument that the format names. Strings are padded with at least one zero byte. */
typedef struct krm_print_ring {
    uint32_t released; /* cells that the host has finished with, ever */
    uint32_t apart[63];

    /* The GPU sets these, each after what it announces. */
    uint32_t written, overflowed, failed;
    uint32_t line, block[3], thread[3];
    char file[256], what[472];
    uint8_t complete[KRM_PRINT_CELLS]; /* 1 at a record's first cell */
    uint64_t words[KRM_PRINT_WORDS];
} krm_print_ring;

typedef struct krm_print_counters {
    krm_print_ring *ring;
    uint32_t claimed; /* cells; a claim that does not fit is taken back */
    uint32_t next;    /* cells; only successful claims */
    uint32_t failing;
} krm_print_counters;

#define KRM_FROM_ARGUMENT (-2) /* a width or precision of "*" */
#define KRM_WIDEST_FIELD 9999

typedef enum krm_operand {
    KRM_TAKES_NOTHING,
    KRM_TAKES_INTEGER,
    KRM_TAKES_DOUBLE,
    KRM_TAKES_POINTER,
    KRM_TAKES_STRING,
} krm_operand;

/* One conversion of a format. */
typedef struct krm_conversion {
    const char *flags_end, *end;
    int width, precision; /* 0 and -1 if there is none */
    int bits;             /* of an integer */
    char letter;
    krm_operand takes;
} krm_conversion;

static inline int krm_read_field(const char **at)
{
    if (**at == '*')
        return ++*at, KRM_FROM_ARGUMENT;
    int value = 0;
    for (; **at >= '0' && **at <= '9'; ++*at)
        value = value > KRM_WIDEST_FIELD / 10 ? KRM_WIDEST_FIELD : value * 10 + **at - '0';
    return value;
}

/* `at` follows a '%'. */
static inline krm_conversion krm_read_conversion(const char *at)
{
    krm_conversion found = {.precision = -1, .bits = 32};
    while (*at == '-' || *at == '+' || *at == ' ' || *at == '#' || *at == '0')
        at++;
    found.flags_end = at;
    found.width = krm_read_field(&at);
    if (*at == '.') {
        at++;
        found.precision = krm_read_field(&at);
    }
    for (; *at == 'h' || *at == 'l' || *at == 'L' || *at == 'j' || *at == 'z' || *at == 't'; at++)
        found.bits = *at != 'h' ? 64 : found.bits == 32 ? 16 : 8;
    char letter = found.letter = *at, lower = (char)(letter | 0x20);
    found.end = letter ? at + 1 : at;
    if (letter == 'd' || letter == 'i' || letter == 'u' || letter == 'o' || letter == 'c' ||
        lower == 'x')
        found.takes = KRM_TAKES_INTEGER;
    else if (lower == 'a' || lower == 'e' || lower == 'f' || lower == 'g')
        found.takes = KRM_TAKES_DOUBLE;
    else if (letter == 'p' || letter == 'n')
        found.takes = KRM_TAKES_POINTER;
    else if (letter == 's')
        found.takes = KRM_TAKES_STRING;
    return found;
}
