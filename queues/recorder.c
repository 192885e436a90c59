#include "queues/recorder.h"

#include "queues/transfer.h"

#define BUFFER_ALIGNMENT 64
#define COMMAND_BYTES \
    512                 /* more than a launch or a section's ends take, or a transfer's barriers */
#define DMA_BYTES 40    /* a packet, and its share of further barriers */
#define BATCH_BYTES 256 /* what a batch of its own adds */
#define MAX_BATCHED_DMA_PACKETS 64
#define FULL_BUFFER_DWORDS (PM4_IB_MAX_DWORDS - 1024)

void krm_room_for_launch(krm_room *room, const krm_program *program)
{
    room->data += program->layout.slot_bytes;
    room->packets += COMMAND_BYTES + BATCH_BYTES;
}

static uint64_t dma_packets(const krm_chip *chip, const krm_transfer *transfer)
{
    return transfer->rows * (krm_div_up(transfer->width, chip->max_dma_bytes) + 2 * transfer->fill);
}

void krm_room_for_transfer(krm_room *room, const krm_chip *chip, const krm_transfer *transfer)
{
    const uint64_t most_parts = transfer->fill ? 12 : 1;
    room->data += transfer->fill ? most_parts * KRM_ARGUMENT_ALIGNMENT : 0;
    room->packets += dma_packets(chip, transfer) * DMA_BYTES +
                     (most_parts + 1) * COMMAND_BYTES / 4 + BATCH_BYTES;
}

void krm_room_for_section(krm_room *room)
{
    room->data += 2 * (uint64_t)KRM_ARGUMENT_ALIGNMENT;
    room->packets += COMMAND_BYTES + BATCH_BYTES;
}

uint64_t krm_image_bytes(krm_room room)
{
    return room.data + room.packets + BUFFER_ALIGNMENT;
}

bool krm_transfer_suits_batch(const krm_gpu *gpu, const krm_transfer *transfer)
{
    return !krm_prefers_sdma(gpu->chip, transfer) &&
           dma_packets(gpu->chip, transfer) <= MAX_BATCHED_DMA_PACKETS;
}

void krm_recorder_init(krm_recorder *recorder, krm_image *image, krm_room room,
                       krm_hazards *hazards)
{
    *recorder =
        (krm_recorder){image, image->emitter, hazards, .p = (uint32_t *)(image->bytes + room.data)};
}

static krm_slot take_data(krm_recorder *recorder, uint32_t bytes)
{
    const krm_image *image = recorder->image;
    uint64_t offset = (recorder->data += bytes) - bytes;
    return (krm_slot){image->bytes + offset, image->address + offset};
}

uint64_t krm_record_word(krm_recorder *recorder)
{
    return take_data(recorder, KRM_ARGUMENT_ALIGNMENT).address;
}

static void open_buffer(krm_recorder *recorder, uint32_t *jump, uint32_t *other_jump)
{
    recorder->buffer = recorder->p;
    recorder->jumps[0] = jump;
    recorder->jumps[1] = other_jump;
}

/* Pads the buffer so that it is whole with a last packet of `dwords`, and returns that one's place.
 */
static uint32_t *close_buffer(krm_recorder *recorder, uint32_t dwords)
{
    uint32_t *last = recorder->p;
    while ((last + dwords - recorder->buffer) % (BUFFER_ALIGNMENT / 4) ||
           last + dwords == recorder->buffer)
        *last++ = PM4_NOP_DWORD;
    recorder->p = last + dwords;
    const krm_image *image = recorder->image;
    uint64_t address = image->address + (uint64_t)((char *)recorder->buffer - image->bytes);
    for (int i = 0; i < 2 && recorder->jumps[i]; i++)
        *krm_pm4_u64(recorder->jumps[i], address) |= (uint32_t)(recorder->p - recorder->buffer);
    return last;
}

/* Both end the buffer, and return a target to be filled in. A branch's second follows its first. */
static uint32_t *chain(krm_recorder *recorder)
{
    return krm_pm4_jump(close_buffer(recorder, KRM_PM4_JUMP_DWORDS), 0, 0, PM4_IB_CHAIN) -
           KRM_PM4_TARGET_DWORDS;
}

static uint32_t *branch(krm_recorder *recorder, uint64_t address)
{
    return krm_pm4_branch(close_buffer(recorder, KRM_PM4_BRANCH_DWORDS), address) -
           2 * (size_t)KRM_PM4_TARGET_DWORDS;
}

static void make_room(krm_recorder *recorder)
{
    if (recorder->p - recorder->buffer > FULL_BUFFER_DWORDS)
        open_buffer(recorder, chain(recorder), NULL);
}

static bool stands_alone(const krm_recorder *recorder)
{
    return !recorder->batch->aql && recorder->emitter.gpu->transport != KRM_TRANSPORT_PM4;
}

void krm_record_begin(krm_recorder *recorder, krm_batch *batch, bool aql)
{
    recorder->batch = batch;
    *batch = (krm_batch){.offset = krm_recorded_bytes(recorder), .aql = aql};
    /* The queue deals with whatever came before. */
    krm_hazards_apply(recorder->hazards, KRM_HEAVIEST);
    recorder->hazards->owed = 0;
    krm_forget_registers(&recorder->emitter);
    memset(recorder->entry, 0, sizeof recorder->entry);
    open_buffer(recorder, recorder->entry, NULL);
    if (stands_alone(recorder))
        recorder->p = krm_emit_barrier(
            &recorder->emitter, krm_emit_preamble(&recorder->emitter, recorder->p), KRM_HEAVIEST);
}

void krm_record_end(krm_recorder *recorder)
{
    krm_batch *batch = recorder->batch;
    if (stands_alone(recorder))
        recorder->p = krm_pm4_wait_for_dispatches(recorder->p);
    if (!batch->aql) {
        close_buffer(recorder, 0);
        batch->length = recorder->entry[KRM_PM4_TARGET_DWORDS - 1];
    }
    recorder->batch = NULL;
}

static uint32_t note_barrier(krm_recorder *recorder, uint32_t barrier)
{
    krm_batch *batch = recorder->batch;
    batch->waits |= barrier & KRM_WAIT && !recorder->depth;
    batch->uses |= barrier & KRM_SHARED ? KRM_USES_L2_STATE : 0;
    return barrier | (recorder->emitter.gpu->full_sync ? KRM_HEAVIEST : 0);
}

static void note_program(krm_batch *batch, const krm_program *program)
{
    const amdhsa_descriptor *descriptor = &program->descriptor;
    if (descriptor->private_bytes && !batch->aql)
        batch->uses |= KRM_USES_SCRATCH;
    if (descriptor->properties & AMDHSA_QUEUE_POINTER ||
        krm_takes_hidden(program, offsetof(krm_hidden_values, queue)))
        batch->uses |= KRM_USES_QUEUE;
    batch->code_epoch = KRM_MAX(batch->code_epoch, program->code_epoch);
    size_t i = 0;
    while (i < KRM_NAMED_PROGRAMS - 1 && batch->programs[i] && batch->programs[i] != program)
        i++;
    batch->programs[i] = program;
}

krm_place krm_record_launch(krm_recorder *recorder, const krm_program *program,
                            const krm_launch_desc *launch, const krm_footprint *footprint,
                            bool alongside)
{
    krm_hazards *hazards = recorder->hazards;
    krm_emitter *emitter = &recorder->emitter;
    recorder->batch->writes_image |=
        launch->indirect_grid &&
        krm_takes_hidden(program, offsetof(krm_hidden_values, block_count));
    bool covered = alongside && !launch->indirect_grid && hazards->last_ordered > hazards->finished;
    uint32_t barrier = note_barrier(recorder, covered ? 0 : krm_track_kernel(hazards, footprint));
    note_program(recorder->batch, program);

    krm_place place = {recorder->data, .aql = recorder->batch->aql};
    krm_slot slot = take_data(recorder, program->layout.slot_bytes);
    krm_write_arguments(emitter, slot, program, launch);
    if (place.aql) {
        place.packets = krm_recorded_bytes(recorder);
        amdhsa_dispatch_packet *packet = (amdhsa_dispatch_packet *)recorder->p;
        *packet = krm_dispatch_packet(program, launch, slot.address);
        packet->header |= krm_aql_barrier(emitter->gpu, barrier);
        recorder->p = (uint32_t *)(packet + 1);
        recorder->batch->length++;
        return place;
    }
    make_room(recorder);
    if (emitter->chip->loses_registers)
        krm_forget_registers(emitter);
    recorder->p = krm_emit_setup(emitter, recorder->p, program, launch, slot, barrier);
    place.packets = krm_recorded_bytes(recorder);
    recorder->p = krm_emit_dispatch(emitter, recorder->p, program, launch, slot);
    return place;
}

bool krm_transfers_are_alike(const krm_chip *chip, const krm_transfer *a, const krm_transfer *b)
{
    return a->rows == 1 && b->rows == 1 && a->width == b->width && a->fill == b->fill &&
           !(a->fill && (a->to | b->to | a->width) % 4) &&
           a->width <= KRM_MIN((uint64_t)KRM_DMA_PACKETS * chip->max_dma_bytes, KRM_BATCH_BYTES);
}

static krm_status record_part(void *context, const krm_transfer *part, bool ragged)
{
    krm_recorder *recorder = context;
    krm_transfer sent = *part;
    if (ragged) {
        krm_slot pattern = take_data(recorder, KRM_ARGUMENT_ALIGNMENT);
        memcpy(pattern.bytes, &part->from, sizeof(uint32_t));
        sent.from = pattern.address;
        sent.fill = false;
    }
    for (krm_progress at = {&sent, 0, 0}; !krm_transfer_finished(&at); make_room(recorder))
        recorder->p = krm_emit_transfer(&recorder->emitter, recorder->p, &at, 0);
    return KRM_OK;
}

krm_place krm_record_transfer(krm_recorder *recorder, const krm_transfer *transfer,
                              const krm_footprint *footprint)
{
    uint32_t barrier = note_barrier(recorder, krm_track_transfer(recorder->hazards, footprint));
    recorder->p = krm_emit_barrier(&recorder->emitter, recorder->p, barrier);
    krm_place place = {.packets = krm_recorded_bytes(recorder)};
    krm_split_transfer(transfer, record_part, recorder);
    return place;
}

/* A compute queue cannot call a buffer from another, so a section is chained buffers: one that
 * tests the condition, the body, and the rest (PAL GfxCmdStream::While). */
void krm_record_section(krm_recorder *recorder, uint64_t condition, uint32_t max_runs)
{
    make_room(recorder);
    uint32_t barrier = note_barrier(recorder, KRM_WAIT | KRM_INVALIDATE | KRM_SHARED |
                                                  krm_processor_barrier(recorder->emitter.chip));
    krm_open_section *section = &recorder->sections[recorder->depth++];
    *section = (krm_open_section){.runs_left = max_runs > 1 ? krm_record_word(recorder) : 0};
    if (section->runs_left) {
        recorder->p = krm_pm4_write(recorder->p, section->runs_left, max_runs);
        open_buffer(recorder, chain(recorder), section->test);
    }
    krm_hazards_apply(recorder->hazards, barrier);
    /* The branch reads eight bytes, of which only four are the caller's. */
    uint64_t copy = krm_record_word(recorder);
    recorder->p = krm_pm4_copy(krm_emit_barrier(&recorder->emitter, recorder->p, barrier), copy,
                               condition, PM4_DATA_FROM_MEMORY);
    uint32_t *run = branch(recorder, copy);
    section->skip = run + KRM_PM4_TARGET_DWORDS;
    open_buffer(recorder, run, NULL);
    krm_forget_registers(&recorder->emitter);
}

/* What follows is tracked as if the body had run, which covers its having been skipped. */
void krm_record_section_end(krm_recorder *recorder)
{
    make_room(recorder);
    krm_open_section *section = &recorder->sections[--recorder->depth];
    uint32_t *leave;
    if (section->runs_left) {
        recorder->p = krm_pm4_decrement(recorder->p, section->runs_left);
        uint32_t *again = branch(recorder, section->runs_left);
        memcpy(again, section->test, sizeof section->test);
        leave = again + KRM_PM4_TARGET_DWORDS;
    } else {
        leave = chain(recorder);
    }
    open_buffer(recorder, leave, section->skip);
    krm_forget_registers(&recorder->emitter);
}
