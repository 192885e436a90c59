#include "tests/loader/files.h"

#include <stdio.h>

void read_built(file *out, const char *format, ...)
{
    char name[256], path[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    snprintf(path, sizeof path, "%s/%s", LOADER_CODE_DIRECTORY, name);
    FILE *in = fopen(path, "rb");
    out->size = in ? fread(out->bytes, 1, sizeof out->bytes - 1, in) : 0;
    if (in)
        fclose(in);
    assert_in_range(out->size, 1, sizeof out->bytes - 2);
    out->bytes[out->size] = '\0';
}
