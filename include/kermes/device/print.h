/* printf, and what assert calls. `krm cc` supplies the code. */
#pragma once

#include <kermes/device/wave.h>

/* Gives 0, or -1 if the output was dropped. Its symbol has another name because LLVM rewrites
 * calls to `printf` for OpenCL's runtime. */
KRM_EXTERN __attribute__((format(printf, 1, 2))) int printf(const char *format,
                                                            ...) __asm__("krm_printf");

KRM_EXTERN __attribute__((noreturn, cold)) void
krm_assert_failed(bool in_this_lane, const char *what, const char *file, uint32_t line);

/* Unless `holds`, ends the wave and makes the host's wait fail. The whole wave takes the branch:
 * the compiler may put off one that only some lanes take until the others have finished. */
KRM_DEVICE void krm_assert(bool holds, const char *what, const char *file, uint32_t line)
{
    if (krm_wave_any(!holds))
        krm_assert_failed(!holds, what, file, line);
}
