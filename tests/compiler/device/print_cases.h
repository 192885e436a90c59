/* Calls that the host's printf and the device's must print alike. `n` is 5. */
#pragma once

#define PRINT_CASES(print, n)                                                                  \
    print("plain\n");                                                                          \
    print("exactly8");                                                                         \
    print("%d %i %u %x %#X %o %c %%\n", -(n), n, -(n), 255 * (n), 255, 8, 'a' + (n));          \
    print("%hhd %hu %ld %llu %zu\n", (char)(50 * (n)), (short)-(n), -((long)(n) << 40), ~0ull, \
          sizeof(int));                                                                        \
    print("%f %d %.2e %g %a %+08.3f\n", (n) / 4.0f, n, 1e100 * (n), 1e-5, 1.5, -0.25);         \
    print("[%s] [%8s] [%-8s] [%.2s] [%s]\n", "12345678", "ab", "cd", "efgh", "");              \
    print("[%*d] [%*d] [%.*f] [%.*s] %d\n", n, 1, -(n), 2, n, 0.5, n, "abcdefgh", 7);          \
    print("%p %s\n", (void *)0x1234, (n) > 1 ? "50% d\xC3\xA9j\xC3\xA0 %n" : "")
