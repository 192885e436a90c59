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

void set_text(json_t *object, const char *key, const char *text)
{
    if (text && *text)
        json_object_set_new(object, key, json_string(text));
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
