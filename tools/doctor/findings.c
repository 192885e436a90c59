#include <stdarg.h>

#include "tools/doctor/doctor.h"

void add_finding(doctor *doc, severity level, const char *id, const char *remedy,
                 const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *what = json_vsprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(doc->findings, json_pack("{ss ss so? ss}", "level",
                                                   level == PROBLEM ? "problem" : "note", "id", id,
                                                   "what", what, "remedy", remedy));
}
