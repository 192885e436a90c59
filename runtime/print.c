/* The host's side of printf and assert in kernels. base/print_buffer.h has the layout. A kernel
 * can write anything there, so each length is bounded and no format of its reaches the C library.
 */
#include "runtime/print.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/print_buffer.h"
#include "base/util.h"

#define COLLECT_EVERY_NS KRM_MILLISECONDS(50)

enum { CELL_EMPTY, CELL_COMPLETE, CELL_TAKEN, CELL_PRINTED };

typedef struct krm_printer {
    krm_allocation *counters, *ring;
    pthread_mutex_t lock;
    uint64_t record[KRM_PRINT_RECORD_WORDS + 1]; /* a copy, followed by a zero */
} krm_printer;

static krm_print_ring *ring_of(const krm_printer *printer)
{
    return (krm_print_ring *)(uintptr_t)printer->ring->address;
}

static krm_status start(krm_device *device, krm_printer *printer)
{
    KRM_TRY(krm_allocate(device, KRM_MEMORY_HOST, sizeof(krm_print_ring), &printer->ring));
    KRM_TRY(
        krm_allocate(device, KRM_MEMORY_DEVICE, sizeof(krm_print_counters), &printer->counters));
    krm_print_counters counters = {.ring = ring_of(printer)};
    memset(counters.ring, 0, offsetof(krm_print_ring, words));
    KRM_TRY(
        krm_stream_upload(device->uploads, printer->counters->address, &counters, sizeof counters));
    return krm_stream_sync(device->uploads);
}

static void destroy(krm_device *device, krm_printer *printer)
{
    krm_release_later(device, printer->counters);
    krm_release_later(device, printer->ring);
    pthread_mutex_destroy(&printer->lock);
    free(printer);
}

krm_status krm_print_connect(krm_device *device, krm_code *code)
{
    const krm_global *pointer = krm_find_global(code, KRM_PRINT_SYMBOL);
    if (!pointer || pointer->size != sizeof(uint64_t))
        return KRM_OK;
    if (!device->printer) {
        krm_printer *printer = calloc(1, sizeof *printer), *none = NULL;
        if (!printer)
            return krm_out_of_host_memory();
        pthread_mutex_init(&printer->lock, NULL);
        krm_status status = start(device, printer);
        if (status || !atomic_compare_exchange_strong(&device->printer, &none, printer))
            destroy(device, printer);
        KRM_TRY(status);
    }
    memcpy(code->image + pointer->offset, &device->printer->counters->address, sizeof(uint64_t));
    return KRM_OK;
}

void krm_print_close(krm_device *device)
{
    if (device->printer)
        destroy(device, device->printer);
}

/* Past its end, a record reads as zeros. */
typedef struct reader {
    const uint64_t *at, *end;
} reader;

static uint64_t take(reader *in)
{
    return in->at < in->end ? *in->at++ : 0;
}

static const char *take_string(reader *in)
{
    const char *text = (const char *)in->at;
    in->at += KRM_MIN(strlen(text) / 8 + 1, (size_t)(in->end - in->at));
    return text;
}

static int take_field(reader *in, int field)
{
    if (field == KRM_FROM_ARGUMENT)
        field = (int)take(in);
    return KRM_MAX(KRM_MIN(field, KRM_WIDEST_FIELD), -KRM_WIDEST_FIELD);
}

/* Returns where the conversion ends. */
static const char *print_conversion(const char *percent, reader *in)
{
    krm_conversion found = krm_read_conversion(percent + 1);
    char letter = found.letter;
    if (found.takes == KRM_TAKES_NOTHING) {
        fwrite(percent, 1, letter == '%' ? 1 : (size_t)(found.end - percent), stdout);
        return found.end;
    }
    char format[16] = "%", *end = format + 1;
    for (const char *flag = percent + 1; flag < found.flags_end; flag++)
        if (!strchr(format, *flag))
            *end++ = *flag;
    bool wide = found.takes == KRM_TAKES_INTEGER && letter != 'c';
    *stpcpy(end, wide ? "*.*ll" : "*.*") = letter;
    int width = take_field(in, found.width), precision = take_field(in, found.precision);
    if (found.takes == KRM_TAKES_STRING) {
        printf(format, width, precision, take_string(in));
        return found.end;
    }
    union {
        uint64_t bits;
        double real;
    } value = {take(in)};
    if (found.takes == KRM_TAKES_DOUBLE) {
        printf(format, width, precision, value.real);
    } else if (wide) {
        int spare = 64 - found.bits;
        uint64_t top = value.bits << spare;
        printf(format, width, precision,
               letter == 'd' || letter == 'i' ? (uint64_t)((int64_t)top >> spare) : top >> spare);
    } else if (letter == 'c') {
        printf(format, width, -1, (int)value.bits);
    } else if (letter == 'p') {
        printf(format, width, -1, (void *)(uintptr_t)value.bits);
    }
    return found.end;
}

static void print_record(krm_printer *printer, uint32_t cell)
{
    krm_print_ring *ring = ring_of(printer);
    uint32_t first = cell * KRM_PRINT_CELL_WORDS;
    uint64_t words = __atomic_load_n(&ring->words[first], __ATOMIC_RELAXED);
    words = KRM_MAX(KRM_MIN(words, KRM_PRINT_RECORD_WORDS), 1);
    for (uint32_t i = 0; i < words; i++) {
        printer->record[i] = ring->words[(first + i) % KRM_PRINT_WORDS];
        ring->complete[(cell + i / KRM_PRINT_CELL_WORDS) % KRM_PRINT_CELLS] = CELL_PRINTED;
    }
    printer->record[words] = 0;
    reader in = {printer->record + 1, printer->record + words};
    for (const char *at = take_string(&in); *at;) {
        const char *percent = strchrnul(at, '%');
        fwrite(at, 1, (size_t)(percent - at), stdout);
        at = *percent ? print_conversion(percent, &in) : percent;
    }
}

static uint32_t take_backwards(uint8_t *cells, size_t count)
{
    uint32_t taken = 0;
    for (uint8_t *at; (at = memrchr(cells, CELL_COMPLETE, count)); taken++) {
        *at = CELL_TAKEN;
        count = (size_t)(at - cells);
    }
    return taken;
}

/* Another stream's kernel may be part way through a record, which must not hold up later ones. They
 * are taken newest first, so that a thread's later record is never seen without its earlier. */
static void print_records(krm_printer *printer)
{
    krm_print_ring *ring = ring_of(printer);
    uint32_t released = ring->released, oldest = released % KRM_PRINT_CELLS;
    uint32_t taken = take_backwards(ring->complete, oldest);
    taken += take_backwards(ring->complete + oldest, KRM_PRINT_CELLS - oldest);
    atomic_thread_fence(memory_order_acquire);
    krm_order_loads();
    flockfile(stdout);
    for (uint32_t i = oldest; taken && i < oldest + KRM_PRINT_CELLS; i++)
        if (ring->complete[i % KRM_PRINT_CELLS] == CELL_TAKEN) {
            print_record(printer, i % KRM_PRINT_CELLS);
            taken--;
        }
    fflush(stdout);
    funlockfile(stdout);
    while (ring->complete[released % KRM_PRINT_CELLS] == CELL_PRINTED)
        ring->complete[released++ % KRM_PRINT_CELLS] = CELL_EMPTY;
    krm_order_loads();
    krm_order_stores();
    __atomic_store_n(&ring->released, released, __ATOMIC_RELEASE);
}

static bool take_flag(uint32_t *flag)
{
    bool taken =
        __atomic_load_n(flag, __ATOMIC_RELAXED) && __atomic_exchange_n(flag, 0, __ATOMIC_SEQ_CST);
    krm_order_loads();
    return taken;
}

static krm_status collect(krm_device *device)
{
    krm_printer *printer = device->printer;
    krm_print_ring *ring = ring_of(printer);
    /* Read first, so that what the failing thread printed comes out with its failure. */
    bool failed = __atomic_load_n(&ring->failed, __ATOMIC_ACQUIRE);
    krm_order_loads();
    pthread_mutex_lock(&printer->lock);
    if (take_flag(&ring->written))
        print_records(printer);
    if (take_flag(&ring->overflowed))
        fputs("kermes: some of a kernel's printf output was dropped; print under 4 MiB between "
              "waits, and under 64 KiB in one call\n",
              stderr);
    pthread_mutex_unlock(&printer->lock);
    if (!failed)
        return KRM_OK;
    return krm_gpu_failed(
        &device->gpu,
        krm_fail(KRM_ERR_FAULT,
                 "%.*s:%u: assertion `%.*s` failed in block (%u, %u, %u), thread (%u, %u, %u); fix "
                 "the kernel or its arguments, and close the device",
                 (int)sizeof ring->file, ring->file, ring->line, (int)sizeof ring->what, ring->what,
                 ring->block[0], ring->block[1], ring->block[2], ring->thread[0], ring->thread[1],
                 ring->thread[2]));
}

/* In slices, so that a long kernel's output appears as it runs, and so that the wait ends even if
 * waves spin for ever on one that an assertion ended. */
krm_status krm_print_while_waiting(krm_device *device, krm_queue *queue, uint64_t value,
                                   uint64_t deadline_ns)
{
    KRM_TRY(krm_gpu_owned(&device->gpu));
    char earlier_error[KRM_ERROR_BYTES];
    strcpy(earlier_error, krm_last_error());
    for (;;) {
        uint64_t until_ns = KRM_MIN(deadline_ns, krm_deadline(COLLECT_EVERY_NS));
        krm_status status = krm_queue_wait(queue, value, until_ns);
        KRM_TRY(collect(device));
        if (status != KRM_ERR_TIMEOUT || until_ns == deadline_ns)
            return status;
        krm_set_error("%s", earlier_error);
    }
}
