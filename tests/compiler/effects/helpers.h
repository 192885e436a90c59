/* What the random kernels are made from. Each pointer that they pass about is one thread's, and
 * has room for two words. */
#pragma once

#include <kermes/device.h>
#include <stdarg.h>

#include "tests/compiler/effects/arguments.h"

#define COMMA ,
#define KERNEL(name) KRM_KERNEL(THREADS) name(PARAMETERS(COMMA))
#define CALLED [[gnu::noinline, maybe_unused]] static
#define USE(value) __asm__ volatile("" : : "v"(value))
#define RESOURCE(pointer) __builtin_amdgcn_make_buffer_rsrc(pointer, 0, -1, 0x31027000)

typedef uint32_t *ptr;
typedef uint64_t two_addresses __attribute__((ext_vector_type(2)));
typedef uint32_t four_words __attribute__((ext_vector_type(4)));

typedef struct pair {
    ptr left;
    uint32_t tag;
    ptr right;
} pair;

typedef union pun {
    ptr pointer;
    uint64_t number;
    uint32_t words[2];
    uint8_t bytes[8];
} pun;

uint32_t variable_exported[BUFFER_WORDS];
[[maybe_unused]] static uint32_t variable_static[BUFFER_WORDS] = {1};
uint32_t variable_listed[BUFFER_WORDS], variable_pointed_at[BUFFER_WORDS];
extern uint32_t other_name[BUFFER_WORDS] __attribute__((alias("variable_exported")));
[[maybe_unused]] static const ptr fixed_list[] = {variable_listed, variable_static};
ptr changing_pointer = variable_pointed_at;
ptr variable_mailbox[THREADS];

CALLED ptr same(ptr p)
{
    return p;
}

CALLED ptr first_of(ptr p, ptr)
{
    return p;
}

CALLED ptr second_of(ptr, ptr q)
{
    return q;
}

[[maybe_unused]] static ptr (*const choosers[])(ptr, ptr) = {first_of, second_of};

CALLED pair make_pair(ptr left, ptr right, uint32_t tag)
{
    return (pair){left, tag, right};
}

CALLED ptr from_pair(pair both)
{
    return both.tag ? both.left : both.right;
}

CALLED ptr from_bundle(const bundle *s, uint32_t index)
{
    return s->array[index];
}

CALLED void assign(ptr *to, ptr from)
{
    *to = from;
}

/* The statement after the call keeps it from becoming a loop. */
CALLED ptr swap_recursively(ptr p, ptr q, uint32_t times)
{
    ptr result = times ? swap_recursively(q, p, times - 1) : p;
    USE(times);
    return result;
}

CALLED ptr variadic(uint32_t skip, ...)
{
    va_list rest;
    va_start(rest);
    ptr found = va_arg(rest, ptr);
    found = skip ? va_arg(rest, ptr) : found;
    va_end(rest);
    return found;
}

CALLED intptr_t distance(ptr from, ptr to)
{
    return to - from;
}

CALLED void read_through(const uint32_t *p)
{
    USE(*p);
}

/* It lies twice. */
CALLED void write_through(const uint32_t *restrict p)
{
    *(ptr)p = 7;
}
