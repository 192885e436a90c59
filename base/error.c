#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[KRM_ERROR_BYTES];

const char *krm_last_error(void)
{
    return last_error;
}

void krm_set_error(const char *format, ...)
{
    /* The arguments may quote the previous error. */
    char text[KRM_ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
}
