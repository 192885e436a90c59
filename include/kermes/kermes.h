/* Kermes: a kernel-bypass compute runtime for AMD GPUs.
 *
 * Every call may be made from any thread. Options may be NULL; an options structure starts with
 * its own size, and a zero field means the default. Destructors accept NULL. In a child of fork,
 * inherited handles give KRM_ERR_LOST; open the device again there. */
#ifndef KERMES_KERMES_H
#define KERMES_KERMES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KRM_API __attribute__((visibility("default")))

typedef struct krm_device krm_device;
typedef struct krm_stream krm_stream;
typedef struct krm_event krm_event;
typedef struct krm_module krm_module;
typedef struct krm_kernel krm_kernel;
typedef struct krm_graph krm_graph;

/* Errors */

typedef enum krm_status {
    KRM_OK = 0,
    KRM_ERR_NO_DEVICE,   /* no such GPU, or no way to reach it */
    KRM_ERR_INVALID,     /* a wrong argument; nothing was done */
    KRM_ERR_NO_MEMORY,   /* on the GPU or the host */
    KRM_ERR_BAD_CODE,    /* a damaged code object, or one for another chip */
    KRM_ERR_UNSUPPORTED, /* valid, but beyond Kermes or this chip */
    KRM_ERR_TIMEOUT,     /* the work has not finished yet */
    KRM_ERR_FAULT,       /* a kernel touched a bad address; close the device */
    KRM_ERR_LOST,        /* the GPU was reset; close the device */
    KRM_ERR_NOT_FOUND,   /* no such kernel, file or allocation */
    KRM_ERR_SYSTEM,      /* the operating system refused a call */
} krm_status;

/* This thread's last failure: what, why, and what to do. Valid until its next one. */
KRM_API const char *krm_last_error(void);

/* Sets that text, for libraries built on Kermes. */
KRM_API void krm_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Devices */

typedef enum krm_path {
    KRM_PATH_AUTO = 0, /* what $KRM_PATH names, or else the first of these that is offered */
    KRM_PATH_USERQ,    /* DRM user-mode queues */
    KRM_PATH_KFD,      /* KFD user-mode queues */
    KRM_PATH_CS,       /* classic DRM submission */
} krm_path;

typedef enum krm_wait_mode {
    KRM_WAIT_AUTO = 0, /* spin briefly, then sleep */
    KRM_WAIT_SPIN,
    KRM_WAIT_SLEEP,
} krm_wait_mode;

typedef struct krm_device_options {
    size_t size;
    krm_path path;
    krm_wait_mode wait;
    uint64_t memory_limit;   /* bytes of device memory for allocations, code and scratch */
    uint64_t stack_bytes;    /* per thread, where the compiler found no bound; 4 KiB by default */
    const char *workarounds; /* names from `krm selftest`, beside those in $KRM_WORKAROUNDS */
} krm_device_options;

typedef struct krm_device_info {
    const char *chip; /* as LLVM spells it: "gfx1100" */
    const char *path; /* as $KRM_PATH spells it */
    const char *path_reason;
    const char *packets; /* "pm4" or "aql" */
    const char *pci_address;
    uint32_t pci_device_id;
    uint32_t compute_units;
    uint32_t max_shared_bytes; /* for one block, static and dynamic together */
    uint64_t memory_bytes;     /* what krm_malloc can give: VRAM, and on an APU system memory too */
    uint64_t vram_bytes, system_bytes; /* the two pools; never add them */
} krm_device_info;

/* Counts AMD GPUs, in PCI order. Where there is none it gives 0 and KRM_ERR_NO_DEVICE. */
KRM_API krm_status krm_device_count(int *out);
KRM_API krm_status krm_device_open(int index, const krm_device_options *options, krm_device **out);

/* Gives queued work up to two seconds, then releases every handle and allocation made from it.
 * A hung kernel that the driver has a fence for must first reach the driver's job timeout. */
KRM_API void krm_device_close(krm_device *device);

/* Valid until the device closes. */
KRM_API const krm_device_info *krm_device_get_info(const krm_device *device);

/* Gives unused memory and idle hardware queues back to the kernel. They return when needed. */
KRM_API krm_status krm_device_trim(krm_device *device);

/* Memory. Allocations are aligned to 256 bytes and start undefined. Size 0 gives NULL. */

typedef struct krm_pointer_info {
    void *base;
    size_t size;
    int host; /* nonzero if the CPU can touch it */
} krm_pointer_info;

KRM_API krm_status krm_malloc(krm_device *device, size_t size, void **out);

/* Host memory that the GPU sees at the same address. */
KRM_API krm_status krm_malloc_host(krm_device *device, size_t size, void **out);

/* Never waits. Work that is already queued, on any stream, may go on using the memory. */
KRM_API krm_status krm_free(krm_device *device, void *ptr);

/* The same in stream order. After the free only `stream`'s earlier work may use the memory, so
 * that stream's next allocation can have it at once. It returns to the device under pressure. */
KRM_API krm_status krm_malloc_async(krm_stream *stream, size_t size, void **out);
KRM_API krm_status krm_free_async(krm_stream *stream, void *ptr);

/* Finds the allocation that holds `ptr`, or the mapped stretch of a reservation. */
KRM_API krm_status krm_pointer_query(krm_device *device, const void *ptr, krm_pointer_info *out);

/* Makes part of an allocation, such as a tensor in an arena, count as one of its own for barriers.
 * You promise that a pointer into the part is used within it; one at its end belongs to what
 * follows. It replaces the parts that it overlaps, and goes with its allocation. */
KRM_API krm_status krm_declare_part(krm_device *device, const void *ptr, size_t size);

/* Forgets the parts that overlap a range. */
KRM_API krm_status krm_forget_parts(krm_device *device, const void *ptr, size_t size);

#define KRM_GRANULE ((size_t)2 << 20) /* what chosen addresses and mapped ranges are aligned to */

typedef struct krm_malloc_options {
    size_t size;
    void *address; /* exactly here */
    int shareable; /* for krm_export and krm_peer_map */
    int reserve;   /* addresses only, for krm_map to fill */
} krm_malloc_options;

KRM_API krm_status krm_malloc_ex(krm_device *device, size_t size, const krm_malloc_options *options,
                                 void **out);

/* Puts memory behind part of a reservation. Unmapping takes whole earlier maps, and never waits. */
KRM_API krm_status krm_map(krm_device *device, void *ptr, size_t size);
KRM_API krm_status krm_unmap(krm_device *device, void *ptr, size_t size);

/* Lets the GPU use ordinary memory in place. Two ranges cannot share a page. Unregistering waits
 * for the device's queued work, so the memory may then be freed. */
KRM_API krm_status krm_host_register(krm_device *device, void *ptr, size_t size);
KRM_API krm_status krm_host_unregister(krm_device *device, void *ptr);

/* Sharing by dma-buf. The caller closes the descriptor, and releases an import with krm_free. */
KRM_API krm_status krm_export(krm_device *device, const void *ptr, int *out_fd);
KRM_API krm_status krm_import(krm_device *device, int fd, void **out, size_t *out_size);

/* Both at once: gives `peer` an address of its own for `ptr`. Either side may free first. */
KRM_API krm_status krm_peer_map(krm_device *device, const void *ptr, krm_device *peer, void **out);

/* Code: LLVM code objects of version 5 or 6, linked or not, alone or in a clang offload bundle.
 * A kernel that has no metadata takes one argument: a structure of all that it reads. */

/* The image is copied. */
KRM_API krm_status krm_module_load(krm_device *device, const void *image, size_t size,
                                   krm_module **out);
KRM_API krm_status krm_module_open(krm_device *device, const char *path, krm_module **out);

/* Makes a module of one kernel from bare instructions, which start at their first byte, and its
 * 64-byte AMDHSA kernel descriptor, whose entry offset is ignored. */
KRM_API krm_status krm_module_load_raw(krm_device *device, const char *name, const void *descriptor,
                                       const void *code, size_t size, krm_module **out);

/* Never waits. Launches that are already queued still run. */
KRM_API void krm_module_close(krm_module *module);

/* The kernel lives as long as its module. */
KRM_API krm_status krm_module_kernel(krm_module *module, const char *name, krm_kernel **out);

/* Finds a variable, which is device memory that lives as long as its module. `out_size` may be
 * NULL. */
KRM_API krm_status krm_module_global(krm_module *module, const char *name, void **out,
                                     size_t *out_size);

typedef struct krm_kernel_info {
    const char *name;
    uint32_t max_threads; /* in a block */
    uint32_t wave_size;
    uint32_t vgprs;         /* for each thread, as its descriptor rounds them */
    uint32_t shared_bytes;  /* static, for each block */
    uint32_t scratch_bytes; /* for each thread, with any stack */
    uint32_t arg_count, packed_size;
    int effects_known; /* otherwise each launch is ordered against everything */
} krm_kernel_info;

KRM_API krm_status krm_kernel_query(const krm_kernel *kernel, krm_kernel_info *out);

enum { KRM_READ = 1, KRM_WRITE = 2 }; /* or both, as for an atomic */

typedef struct krm_argument_use {
    uint32_t index;  /* of an argument */
    uint32_t offset; /* of a pointer within it */
    uint32_t access;
} krm_argument_use;

/* For a kernel whose effects the compiler did not prove: you promise that it touches nothing but
 * the allocations behind these pointers. No thread may be launching it meanwhile. */
KRM_API krm_status krm_kernel_declare(krm_kernel *kernel, const krm_argument_use *uses,
                                      size_t count);

typedef struct krm_occupancy {
    uint32_t blocks;         /* on the whole device */
    uint32_t waves_per_simd; /* on the fullest */
} krm_occupancy;

/* How much of such a launch can run at once; zeros if its block is too large to launch. */
KRM_API krm_status krm_kernel_occupancy(const krm_kernel *kernel, uint32_t threads,
                                        uint32_t shared_bytes, krm_occupancy *out);

typedef struct krm_kernel_source {
    const void *image;
    size_t size;
    const char *name;
} krm_kernel_source;

/* For libraries that embed their kernels: loads one on first use and keeps it until the device
 * closes. `source` is its key, so it must stay in place, unchanged, for that long. */
KRM_API krm_status krm_kernel_get(krm_device *device, const krm_kernel_source *source,
                                  krm_kernel **out);

/* Streams. Commands on one stream act as if in order, and start without any further call. Those
 * that touch different memory, or only read it, overlap on the GPU. */

typedef struct krm_stream_options {
    size_t size;
    int priority; /* -1 low, 0 normal, 1 high */
} krm_stream_options;

KRM_API krm_status krm_stream_create(krm_device *device, const krm_stream_options *options,
                                     krm_stream **out);

/* Never waits. Commands that are already queued still run. */
KRM_API void krm_stream_destroy(krm_stream *stream);

KRM_API krm_device *krm_stream_device(const krm_stream *stream);

/* Returns once all earlier commands have finished and the host can see what they wrote. */
KRM_API krm_status krm_stream_sync(krm_stream *stream);

/* The same with a limit, after which it gives KRM_ERR_TIMEOUT. A limit of 0 only asks. */
#define KRM_FOREVER UINT64_MAX
KRM_API krm_status krm_stream_wait(krm_stream *stream, uint64_t timeout_ns);

/* Acquires now all that commands would on first use: hardware queues, staging memory, and scratch
 * for the kernels loaded so far. Launches, copies and fills then allocate and open nothing. */
KRM_API krm_status krm_stream_prepare(krm_stream *stream);

/* Copies between any two ranges that do not overlap. Ordinary host memory is finished with when
 * the call returns; pinned or registered memory is used in stream order, like device memory. */
KRM_API krm_status krm_copy(krm_stream *stream, void *dst, const void *src, size_t size);

/* The same for `rows` rows of `width` bytes. A pitch is the bytes from one row to the next. */
KRM_API krm_status krm_copy_2d(krm_stream *stream, void *dst, size_t dst_pitch, const void *src,
                               size_t src_pitch, size_t width, size_t rows);

/* Repeats four bytes, lowest first, from the start of each row. */
KRM_API krm_status krm_fill(krm_stream *stream, void *dst, uint32_t pattern, size_t size);
KRM_API krm_status krm_fill_2d(krm_stream *stream, void *dst, size_t pitch, uint32_t pattern,
                               size_t width, size_t rows);

/* Events mark a point in a stream. One that was never recorded counts as finished. */

typedef struct krm_event_options {
    size_t size;
    int timed; /* take the GPU's clock at each record */
} krm_event_options;

KRM_API krm_status krm_event_create(krm_device *device, const krm_event_options *options,
                                    krm_event **out);
KRM_API void krm_event_destroy(krm_event *event);
KRM_API krm_status krm_event_record(krm_event *event, krm_stream *stream);
KRM_API krm_status krm_event_wait(krm_event *event, uint64_t timeout_ns);

/* Both must be timed, finished and of one device. */
KRM_API krm_status krm_event_elapsed(krm_event *start, krm_event *end, int64_t *out_ns);

/* A descriptor to poll and then close: readable once the event, as now recorded, has finished or
 * its device has failed. */
KRM_API krm_status krm_event_fd(krm_event *event, int *out_fd);

/* Holds the stream's later commands, but not the caller, for an event of any device. */
KRM_API krm_status krm_stream_wait_event(krm_stream *stream, krm_event *event);

/* The same for a sync_file, or for the fences that a dma-buf has now. */
KRM_API krm_status krm_stream_wait_fence(krm_stream *stream, int fd);

/* Launches */

typedef struct krm_dim3 {
    uint32_t x, y, z;
} krm_dim3;

/* `grid` counts blocks, and an empty one launches nothing. `args` points to each argument in
 * turn, as in CUDA; they are copied before the call returns. */
KRM_API krm_status krm_launch(krm_stream *stream, const krm_kernel *kernel, krm_dim3 grid,
                              krm_dim3 block, uint32_t shared_bytes, void **args);

typedef struct krm_span {
    const void *start;
    size_t size;
    uint32_t access; /* KRM_READ and KRM_WRITE */
} krm_span;

typedef struct krm_launch_desc {
    size_t size;
    const krm_kernel *kernel;
    krm_dim3 grid, block;
    uint32_t shared_bytes;
    void **args;             /* as for krm_launch, or else: */
    const void *packed_args; /* the arguments laid out as the members of a C structure */
    size_t packed_size;
    const krm_span *spans; /* if not NULL, you promise that the launch touches nothing else */
    size_t span_count;
    const krm_dim3 *indirect_grid; /* if not NULL, the GPU reads `grid` there, in stream order */
    int unwatched; /* with spans, you promise that its atomics and fences are among its own blocks
                    */
} krm_launch_desc;

/* Names a command recorded into a graph; 0 for one that went straight to the GPU. */
typedef uint64_t krm_node;

/* `out_node` may be NULL. */
KRM_API krm_status krm_launch_ex(krm_stream *stream, const krm_launch_desc *desc,
                                 krm_node *out_node);

/* Graphs. <kermes/graph.h> has the rules of capture, updates, and control on the GPU. */

/* Records the stream's commands in place of running them. The end ends it even if it fails. */
KRM_API krm_status krm_graph_begin(krm_stream *stream);
KRM_API krm_status krm_graph_end(krm_stream *stream, krm_graph **out);

/* On any stream of its device. Each replay runs after the one before. */
KRM_API krm_status krm_graph_launch(krm_stream *stream, krm_graph *graph);

/* Never waits. Replays that are already queued still run. */
KRM_API void krm_graph_destroy(krm_graph *graph);

#ifdef __cplusplus
}
#endif

#endif
