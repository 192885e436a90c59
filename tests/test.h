/* cmocka, after the headers that it expects. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka's assert_float_equal accepts NaN and infinity as equal to anything. */
#define assert_near(value, wanted, margin)                                 \
    do {                                                                   \
        double got_ = (value), wanted_ = (wanted);                         \
        if (!(__builtin_fabs(got_ - wanted_) <= (margin)))                 \
            fail_msg("%s is %g, and should be %g", #value, got_, wanted_); \
    } while (0)
