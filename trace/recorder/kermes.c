/* The hooks of base/trace.h. */
#include <string.h>

#include "base/host.h"
#include "trace/recorder/calls.h"

static void enter(const char *name, const void *return_address)
{
    if (!call_enter(name) || !self.call)
        return;
    self.return_address = (uintptr_t)return_address;
    self.call->site = site_at(self.return_address);
}

static bool is_caller(uintptr_t return_address)
{
    return return_address == self.return_address;
}

/* Unwinding costs many launches, so only a call that has waited anyway gets its callers. */
static void leave(void)
{
    krm_log_call *call = call_leave();
    krm_log_ref callers = call && call->blocked_ns ? site_from_stack(is_caller) : 0;
    if (callers)
        call->site = callers;
}

static void blocked(uint64_t begin_ns)
{
    if (self.call)
        self.call->blocked_ns += krm_now_ns() - begin_ns;
}

static uint64_t command(const krm_trace_command *described)
{
    const uint64_t no_record = 1;
    krm_log_add_command(KRM_LOG_KERMES, described, self.call_ref, &self.last_command);
    return self.last_command ? self.last_command : no_record;
}

static void packets(krm_trace_format format, const uint32_t *dwords, size_t count)
{
    /* The writer joins the pieces of a long graph again. */
    const size_t most = KRM_LOG_SEGMENT_BYTES / 16;
    for (size_t done = 0, piece; done < count; done += piece) {
        krm_log_ref ref;
        piece = KRM_MIN(count - done, most);
        krm_log_packets *record = krm_log_reserve(sizeof *record + piece * sizeof *dwords, &ref);
        if (!record)
            return;
        record->command = self.last_command;
        record->format = format;
        record->count = (uint32_t)piece;
        memcpy(record->dwords, dwords + done, piece * sizeof *dwords);
        krm_log_commit(&record->record, KRM_LOG_PACKETS);
    }
}

static void ran(uint64_t number, uint64_t begin_ns, uint64_t end_ns)
{
    krm_log_command *record = krm_log_find(number, KRM_LOG_COMMAND);
    if (record) {
        record->begin_ns = begin_ns;
        record->end_ns = end_ns;
    }
}

KRM_API krm_trace_hooks hooks __asm__(KRM_TRACE_SYMBOL) = {enter,   leave, blocked,
                                                           command, NULL,  ran};

__attribute__((constructor)) static void open_log(void)
{
    const krm_log_header *log = krm_log_open(KRM_LOG_VARIABLE);
    if (log && log->wants_packets)
        hooks.packets = packets;
}
