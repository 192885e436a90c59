/* The log of `krm trace`, with its packets, into each of the three outputs. */
#include <elfutils/libdwfl.h>
#include <jansson.h>

#include "tests/fuzz/fuzz.h"
#include "trace/writer/model.h"

/* The log names files, and a made-up name must open none. */
Dwfl_Module *__wrap_dwfl_report_elf(void)
{
    return NULL;
}

static void check_timeline(recording *trace)
{
    FILE *file = fopen(file_of("", 0), "w+");
    require(file);
    write_timeline(file, trace);
    require(!fseek(file, 0, SEEK_SET));
    json_t *timeline = json_loadf(file, JSON_DECODE_INT_AS_REAL, NULL);
    require(timeline);
    json_decref(timeline);
    fclose(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < sizeof(krm_log_header)) /* `krm` writes that itself */
        return -1;
    recording *trace = trace_read(data, size);
    write_summary(stdout, trace);
    write_packets(stdout, trace);
    check_timeline(trace);
    trace_free(trace);
    return 0;
}
