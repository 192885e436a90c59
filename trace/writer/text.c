/* Names, sizes and times as people read them. */
#include <stdlib.h>
#include <string.h>

#include "trace/writer/model.h"

char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);

/* A name may be any bytes, and must not steer a terminal. */
const char *text_clean(recording *trace, const char *bytes, size_t capacity)
{
    g_autofree char *valid = g_utf8_make_valid(bytes, (gssize)strnlen(bytes, capacity));
    for (char *at = valid, *next; *at; at = next) {
        next = g_utf8_next_char(at);
        if (g_unichar_iscntrl(g_utf8_get_char(at)))
            memset(at, '?', (size_t)(next - at));
    }
    return g_string_chunk_insert_const(trace->strings, valid);
}

const char *text_format(recording *trace, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_string_chunk_insert_const(trace->strings, text);
}

const char *text_demangle(recording *trace, const char *symbol)
{
    char *plain = g_str_has_prefix(symbol, "_Z") ? __cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
    const char *text = text_clean(trace, plain ? plain : symbol, SIZE_MAX);
    free(plain);
    return text;
}

const char *text_kind(krm_trace_kind kind)
{
    static const char *const names[] = {
        [KRM_TRACE_LAUNCH] = "kernel", [KRM_TRACE_COPY] = "copy",     [KRM_TRACE_FILL] = "fill",
        [KRM_TRACE_AWAIT] = "wait",    [KRM_TRACE_SIGNAL] = "signal", [KRM_TRACE_REPLAY] = "graph",
    };
    return names[kind];
}

static short_text scaled(uint64_t amount, double step, const char *const units[4])
{
    double value = (double)amount;
    size_t unit = 0;
    for (; unit < 3 && value >= step; unit++)
        value /= step;
    short_text out;
    snprintf(out.text, sizeof out.text, value < 100 ? "%.3g %s" : "%.0f %s", value, units[unit]);
    return out;
}

short_text text_bytes(uint64_t bytes)
{
    return scaled(bytes, 1024,
                  (const char *[]){bytes == 1 ? "byte" : "bytes", "KiB", "MiB", "GiB"});
}

short_text text_time(uint64_t ns)
{
    return scaled(ns, 1000, (const char *[]){"ns", "us", "ms", "s"});
}
