/* Writes commands into an image of arguments and packets, to be replayed in batches. */
#pragma once

#include <kermes/graph.h>

#include "queues/emitter.h"

#define KRM_NAMED_PROGRAMS 5 /* one more than the report of a fault names */

/* What a batch's packets may have taken from the queue that they were written for. */
enum { KRM_USES_SCRATCH = 1, KRM_USES_QUEUE = 2, KRM_USES_L2_STATE = 4 };

/* Commands that go to a queue at once, and count as one there. */
typedef struct krm_batch {
    uint64_t offset; /* in the image */
    uint32_t length; /* in dwords, or in packets if they are AQL */
    bool aql;
    bool waits;        /* every replay waits for dispatches somewhere */
    bool writes_image; /* where the replay before may still be reading arguments */
    uint32_t uses;
    uint64_t code_epoch;
    const krm_program *programs[KRM_NAMED_PROGRAMS];
    krm_footprint footprint;
} krm_batch;

typedef struct krm_image {
    char *bytes;
    uint64_t address;
    krm_emitter emitter; /* as its queue's was */
    bool l2_may_be_stale;
} krm_image;

/* Where a command lies in its image. */
typedef struct krm_place {
    uint64_t arguments,
        packets; /* those of krm_emit_dispatch or krm_emit_transfer, or an AQL packet */
    bool aql;
} krm_place;

/* The room that commands take, at most. */
typedef struct krm_room {
    uint64_t data, packets;
} krm_room;

void krm_room_for_launch(krm_room *room, const krm_program *program);
void krm_room_for_transfer(krm_room *room, const krm_chip *chip, const krm_transfer *transfer);
void krm_room_for_section(krm_room *room);
uint64_t krm_image_bytes(krm_room room);

/* Whether a transfer loses nothing by being in a batch. */
bool krm_transfer_suits_batch(const krm_gpu *gpu, const krm_transfer *transfer);

typedef struct krm_open_section {
    uint32_t test[KRM_PM4_TARGET_DWORDS]; /* the buffer that starts each run */
    uint32_t *skip;                       /* its target for a zero condition */
    uint64_t runs_left;                   /* an address; zero if it runs once at most */
} krm_open_section;

typedef struct krm_recorder {
    krm_image *image;
    krm_emitter emitter;
    krm_hazards *hazards;
    uint64_t data; /* the offset of the next */
    uint32_t *p;

    krm_batch *batch;
    /* A batch is a chain of buffers. These are the start of this one, and the jumps to it. */
    uint32_t *buffer, *jumps[2];
    uint32_t entry[KRM_PM4_TARGET_DWORDS];
    krm_open_section sections[KRM_MAX_SECTION_DEPTH];
    uint32_t depth;
} krm_recorder;

/* Fills in all of the image but its bytes and address. */
krm_status krm_image_bind(krm_image *image, krm_queue *queue);

void krm_recorder_init(krm_recorder *recorder, krm_image *image, krm_room room,
                       krm_hazards *hazards);
static inline uint64_t krm_recorded_bytes(const krm_recorder *recorder)
{
    return (uint64_t)((char *)recorder->p - recorder->image->bytes);
}

/* An AQL batch holds only direct launches, and at most KRM_MAX_AQL_BATCH. The footprint is left to
 * the caller. */
#define KRM_MAX_AQL_BATCH 1024
void krm_record_begin(krm_recorder *recorder, krm_batch *batch, bool aql);
void krm_record_end(krm_recorder *recorder);

/* `alongside` says that it may run with the launch before, even if that is ordered. */
krm_place krm_record_launch(krm_recorder *recorder, const krm_program *program,
                            const krm_launch_desc *launch, const krm_footprint *footprint,
                            bool alongside);
krm_place krm_record_transfer(krm_recorder *recorder, const krm_transfer *transfer,
                              const krm_footprint *footprint);
void krm_record_section(krm_recorder *recorder, uint64_t condition, uint32_t max_runs);
void krm_record_section_end(krm_recorder *recorder);

/* Returns eight bytes of the image, zeroed, for the GPU's own use. */
uint64_t krm_record_word(krm_recorder *recorder);

/* Gives a launch other arguments and another grid, on the host and then in the client's order. */
krm_status krm_queue_patch_launch(krm_client *client, krm_image *image, krm_allocation *memory,
                                  krm_place place, const krm_program *program,
                                  const krm_launch_desc *launch);

/* The same for a transfer, if krm_transfers_are_alike. */
krm_status krm_queue_patch_transfer(krm_client *client, krm_image *image, krm_allocation *memory,
                                    krm_place place, const krm_transfer *transfer);

/* Whether both are one command's worth of packets, of one length. */
bool krm_transfers_are_alike(const krm_chip *chip, const krm_transfer *a, const krm_transfer *b);

/* Sets `out_fits` to false, and queues nothing, if the image must be written again for this queue.
 */
krm_status krm_queue_replay(krm_client *client, const krm_image *image, const krm_batch *batch,
                            bool *out_fits);
