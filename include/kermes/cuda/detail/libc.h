/* The C library's functions that kernels can call, and the host's that nvcc declares unasked. Each
 * of the host's has glibc's own signature, so its real header can follow. */
#pragma once

#include <limits.h>

extern "C" {
void *malloc(size_t) noexcept;
void *calloc(size_t, size_t) noexcept;
void *realloc(void *, size_t) noexcept;
void free(void *) noexcept;
__attribute__((noreturn)) void exit(int) noexcept, abort() noexcept;
int atoi(const char *) noexcept, rand() noexcept, abs(int) noexcept;
long atol(const char *) noexcept;
double atof(const char *) noexcept;
void srand(unsigned) noexcept;
void *memcpy(void *, const void *, size_t) noexcept;
void *memset(void *, int, size_t) noexcept;
int memcmp(const void *, const void *, size_t) noexcept;
int strcmp(const char *, const char *) noexcept;
size_t strlen(const char *) noexcept;
int printf(const char *, ...);
typedef long clock_t, time_t;
clock_t clock() noexcept;
time_t time(time_t *) noexcept;
__attribute__((noreturn)) void __assert_fail(const char *, const char *, unsigned,
                                             const char *) noexcept;
}

static inline void krm_assert(bool holds, const char *what, const char *file, uint32_t line)
{
    if (!holds)
        __assert_fail(what, file, line, nullptr);
}

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647
#define CLOCKS_PER_SEC ((__clock_t)1000000)

typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;

// clang-format off
KRM_DEVICE void *memcpy(void *to, const void *from, size_t size)
{ return __builtin_memcpy(to, from, size); }
KRM_DEVICE void *memmove(void *to, const void *from, size_t size)
{ return __builtin_memmove(to, from, size); }
KRM_DEVICE void *memset(void *to, int byte, size_t size)
{ return __builtin_memset(to, byte, size); }
KRM_MEMBER inline void *operator new(size_t, void *at) noexcept { return at; }
KRM_MEMBER inline void *operator new[](size_t, void *at) noexcept { return at; }
KRM_MEMBER inline void operator delete(void *, void *) noexcept {}
KRM_MEMBER inline void operator delete[](void *, void *) noexcept {}
// clang-format on

namespace krm
{

/* Host and constexpr functions assert too. */
KRM_ANYWHERE constexpr void assert_that(bool holds, const char *what, const char *file, int line)
{
    if (!__builtin_is_constant_evaluated() || !holds)
        krm_assert(holds, what, file, line);
}

} // namespace krm

#define KRM_STOP(name)                                                                          \
    KRM_DEVICE void name(const char *file = __builtin_FILE(), unsigned line = __builtin_LINE()) \
    {                                                                                           \
        krm_assert(false, "no call to " #name, file, line);                                     \
    }
KRM_STOP(__trap)
KRM_STOP(abort)

namespace std
{
using ::abort, ::abs, ::labs, ::llabs, ::memcpy, ::memmove, ::memset, ::printf, ::size_t;
}
