/* Lists the packets of each command, decoded. */
#include <inttypes.h>
#include <string.h>

#include "base/amdhsa.h"
#include "base/pm4.h"
#include "base/registers.h"
#include "base/sdma.h"
#include "trace/writer/model.h"

#define PM4(name) [PM4_##name] = #name
static const char *const pm4_names[256] = {
    PM4(NOP),
    PM4(DISPATCH_DIRECT),
    PM4(DISPATCH_INDIRECT),
    PM4(ATOMIC_MEM),
    PM4(COND_EXEC),
    PM4(PRED_EXEC),
    PM4(WRITE_DATA),
    PM4(WAIT_REG_MEM),
    PM4(INDIRECT_BUFFER),
    PM4(COPY_DATA),
    PM4(EVENT_WRITE),
    PM4(RELEASE_MEM),
    PM4(DMA_DATA),
    PM4(ACQUIRE_MEM),
    PM4(SET_SH_REG),
    PM4(WAIT_REG_MEM64),
    PM4(HDP_FLUSH),
    PM4(SET_SH_REG_INDEX),
    PM4(PROTECTED_FENCE_SIGNAL),
    PM4(FENCE_WAIT_MULTI),
};

/* Each with the number of registers in its run. */
#define REGISTER(name, count) {COMPUTE_##name, count, #name}
static const struct {
    uint32_t first, count;
    const char *name;
} registers[] = {
    REGISTER(START_X, 3),
    REGISTER(NUM_THREAD_X, 3),
    REGISTER(PIPELINESTAT_ENABLE, 1),
    REGISTER(PERFCOUNT_ENABLE, 1),
    REGISTER(PGM_LO, 1),
    REGISTER(PGM_HI, 1),
    REGISTER(DISPATCH_PKT_ADDR_LO, 2),
    REGISTER(DISPATCH_SCRATCH_BASE_LO, 1),
    REGISTER(DISPATCH_SCRATCH_BASE_HI, 1),
    REGISTER(PGM_RSRC1, 1),
    REGISTER(PGM_RSRC2, 1),
    REGISTER(RESOURCE_LIMITS, 1),
    REGISTER(STATIC_THREAD_MGMT_SE0, 2),
    REGISTER(TMPRING_SIZE, 1),
    REGISTER(STATIC_THREAD_MGMT_SE2, 2),
    REGISTER(RESTART_X, 3),
    REGISTER(THREAD_TRACE_ENABLE, 1),
    REGISTER(USER_DATA_0, COMPUTE_USER_DATA_COUNT),
    REGISTER(DISPATCH_TUNNEL, 1),
    /* The rest differ between generations, and are shown by number. */
};

typedef struct flag {
    uint32_t mask;
    const char *name;
} flag;

#define FLAG(group, name) {PM4_##group##_##name, #name}
static const flag gcr_flags[] = {
    FLAG(GCR, GLI_INV), FLAG(GCR, GLM_WB),
    FLAG(GCR, GLM_INV), FLAG(GCR, GLK_WB),
    FLAG(GCR, GLK_INV), FLAG(GCR, GLV_INV),
    FLAG(GCR, GL1_INV), FLAG(GCR, GL2_INV),
    FLAG(GCR, GL2_WB),  {0},
};
static const flag coher_flags[] = {
    FLAG(COHER, TC_NC),  FLAG(COHER, TC_WB),  FLAG(COHER, TCL1),      FLAG(COHER, TC),
    FLAG(COHER, KCACHE), FLAG(COHER, ICACHE), FLAG(COHER, KCACHE_WB), {0},
};

#define EVENT(name) [PM4_EVENT_##name] = #name
static const char *const event_names[64] = {
    EVENT(CACHE_FLUSH_TS),    EVENT(CS_PARTIAL_FLUSH), EVENT(CACHE_FLUSH_AND_INV_TS),
    EVENT(BOTTOM_OF_PIPE_TS), EVENT(CS_DONE),
};

static uint64_t u64_at(const uint32_t *dwords)
{
    return dwords[0] | (uint64_t)dwords[1] << 32;
}

static void write_dwords(FILE *to, const uint32_t *dwords, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fprintf(to, " %08x", dwords[i]);
}

static void write_register(FILE *to, uint32_t number, uint32_t value)
{
    size_t i = 0;
    while (i < KRM_COUNT(registers) && number - registers[i].first >= registers[i].count)
        i++;
    if (i == KRM_COUNT(registers))
        fprintf(to, " 0x%x=0x%x", number, value);
    else if (number == registers[i].first)
        fprintf(to, " %s=0x%x", registers[i].name, value);
    else
        fprintf(to, ",0x%x", value);
}

static void write_pm4_body(FILE *to, uint32_t opcode, const uint32_t *body, size_t count)
{
    if (opcode == PM4_SET_SH_REG || opcode == PM4_SET_SH_REG_INDEX) {
        uint32_t first = body[0] & 0xFFFF;
        if (first > COMPUTE_USER_DATA_0 && first < COMPUTE_USER_DATA_0 + COMPUTE_USER_DATA_COUNT)
            fprintf(to, " from USER_DATA_%u", first - COMPUTE_USER_DATA_0);
        for (uint32_t i = 1; i < count; i++)
            write_register(to, first + i - 1, body[i]);
    } else if (opcode == PM4_DISPATCH_DIRECT && count == 4) {
        fprintf(to, " %u x %u x %u initiator=0x%x", body[0], body[1], body[2], body[3]);
    } else if (opcode == PM4_ACQUIRE_MEM && count >= 6) {
        uint32_t actions = count > 6 ? body[6] : body[0]; /* gfx9's packet is shorter */
        for (const flag *each = count > 6 ? gcr_flags : coher_flags; each->name; each++)
            if (actions & each->mask)
                fprintf(to, " %s", each->name);
    } else if (opcode == PM4_INDIRECT_BUFFER && count == 3) {
        fprintf(to, " 0x%" PRIx64 " dwords=%u%s", u64_at(body), body[2] & (PM4_IB_CHAIN - 1),
                body[2] & PM4_IB_CHAIN ? " chained" : "");
    } else if (opcode == PM4_DMA_DATA && count == 6) {
        fprintf(to, " control=0x%x from=0x%" PRIx64 " to=0x%" PRIx64 " bytes=%u", body[0],
                u64_at(body + 1), u64_at(body + 3), body[5] & PM4_DMA_BYTES_MASK);
    } else if (opcode != PM4_NOP) {
        if ((opcode == PM4_EVENT_WRITE || opcode == PM4_RELEASE_MEM) && event_names[body[0] % 64])
            fprintf(to, " %s", event_names[body[0] % 64]);
        write_dwords(to, body, count);
    }
}

/* Each of these returns the packet's length, or 0 if it cannot tell. */

static size_t write_pm4(FILE *to, const uint32_t *packet, size_t left)
{
    size_t count = packet[0] == PM4_NOP_DWORD ? 0 : (packet[0] >> 16 & 0x3FFF) + 1;
    uint32_t opcode = packet[0] >> 8 & 0xFF;
    if (packet[0] >> 30 != 3 || count >= left)
        return 0;
    if (pm4_names[opcode])
        fputs(pm4_names[opcode], to);
    else
        fprintf(to, "opcode 0x%02x", opcode);
    write_pm4_body(to, opcode, packet + 1, count);
    return count + 1;
}

static size_t write_aql(FILE *to, const uint32_t *dwords, size_t left)
{
    static const char *const types[256] = {[AMDHSA_PACKET_VENDOR] = "VENDOR",
                                           [AMDHSA_PACKET_DISPATCH] = "DISPATCH",
                                           [AMDHSA_PACKET_BARRIER_AND] = "BARRIER_AND",
                                           [AMDHSA_PACKET_BARRIER_OR] = "BARRIER_OR"};
    static const char *const scopes[] = {"none", "agent", "system", "reserved"};
    amdhsa_dispatch_packet packet;
    const size_t length = sizeof packet / sizeof *dwords;
    if (left < length || !types[dwords[0] & 0xFF])
        return 0;
    memcpy(&packet, dwords, sizeof packet);
    fprintf(to, "%s%s acquire=%s release=%s", types[packet.header & 0xFF],
            packet.header & AMDHSA_HEADER_BARRIER ? " barrier" : "",
            scopes[packet.header >> AMDHSA_HEADER_ACQUIRE_SHIFT & 3],
            scopes[packet.header >> AMDHSA_HEADER_RELEASE_SHIFT & 3]);
    if ((packet.header & 0xFF) == AMDHSA_PACKET_DISPATCH) {
        fprintf(to,
                " threads=%u x %u x %u block=%u x %u x %u lds=%u scratch=%u kernel=0x%" PRIx64
                " arguments=0x%" PRIx64,
                packet.grid[0], packet.grid[1], packet.grid[2], packet.block[0], packet.block[1],
                packet.block[2], packet.lds_bytes, packet.private_bytes, packet.descriptor,
                packet.kernarg);
    } else if (dwords[0] >> 16 == AMDHSA_VENDOR_PM4 && !(packet.header & 0xFF)) {
        fputc(' ', to);
        write_pm4(to, dwords + 1, 4);
    } else {
        write_dwords(to, dwords + 1, length - 3);
    }
    if (packet.completion_signal)
        fprintf(to, " signal=0x%" PRIx64, packet.completion_signal);
    return length;
}

/* Source: Linux sdma_v6_0_0_pkt_open.h. */
static size_t write_sdma(FILE *to, const uint32_t *packet, size_t left)
{
#define SDMA(name, dwords) [SDMA_##name] = { #name, dwords }
    static const struct {
        const char *name;
        size_t length;
    } opcodes[256] = {
        SDMA(NOP, 1),  SDMA(COPY, 7),   SDMA(INDIRECT, 6), SDMA(FENCE, 4),     SDMA(TRAP, 2),
        SDMA(POLL, 6), SDMA(ATOMIC, 8), SDMA(FILL, 5),     SDMA(TIMESTAMP, 3), SDMA(GCR, 5),
    };
    uint32_t opcode = packet[0] & 0xFF, sub_opcode = packet[0] >> 8 & 0xFF;
    size_t length = opcodes[opcode].length + (opcode == SDMA_NOP ? packet[0] >> 16 & 0x3FFF : 0);
    if (!length || length > left || (opcode == SDMA_COPY && sub_opcode != SDMA_COPY_LINEAR))
        return 0;
    fputs(opcodes[opcode].name, to);
    if (opcode == SDMA_COPY)
        fprintf(to, " from=0x%" PRIx64 " to=0x%" PRIx64 " bytes=%u", u64_at(packet + 3),
                u64_at(packet + 5), packet[1] + 1);
    else if (opcode != SDMA_NOP)
        write_dwords(to, packet, length);
    return length;
}

static void write_run(FILE *to, krm_trace_format format, const GArray *run)
{
    static const struct {
        const char *name;
        size_t (*write)(FILE *to, const uint32_t *packet, size_t left);
    } formats[] = {[KRM_TRACE_PM4] = {"PM4", write_pm4},
                   [KRM_TRACE_AQL] = {"AQL", write_aql},
                   [KRM_TRACE_SDMA] = {"SDMA", write_sdma}};
    for (size_t at = 0, length; at < run->len; at += length) {
        const uint32_t *packet = &g_array_index(run, uint32_t, at);
        fprintf(to, "  %-4s ", formats[format].name);
        if (!(length = formats[format].write(to, packet, run->len - at))) {
            fputs("not decoded:", to);
            write_dwords(to, packet, length = run->len - at);
        }
        fputc('\n', to);
    }
}

void write_packets(FILE *to, void *context)
{
    const recording *recorded = context;
    g_autoptr(GArray) run = g_array_new(false, false, sizeof(uint32_t));
    const krm_log_packets *const *all = (const krm_log_packets *const *)recorded->packets->pdata;
    for (guint i = 0, count = recorded->packets->len; i < count; i++) {
        const command *owner = trace_object(recorded, all[i]->command, KRM_LOG_COMMAND);
        bool is_first = !i || all[i - 1]->command != all[i]->command;
        if (is_first && owner)
            fprintf(to, "%" PRIu64 ": %s, on queue %u of GPU %u%s%s\n", owner->number, owner->name,
                    owner->queue->id.index, owner->queue->id.device, owner->reason ? "; " : "",
                    owner->reason ? owner->reason : "");
        else if (is_first)
            fputs("before any command\n", to);
        g_array_append_vals(run, all[i]->dwords, all[i]->count);
        if (i + 1 == count || all[i + 1]->command != all[i]->command ||
            all[i + 1]->format != all[i]->format) {
            write_run(to, all[i]->format, run);
            g_array_set_size(run, 0);
        }
    }
}
