/* What another runtime's interface, built on Kermes, needs beyond <kermes/kermes.h>. */
#ifndef KERMES_INTEROP_H
#define KERMES_INTEROP_H

#include <kermes/kermes.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct krm_hardware {
    uint64_t free_bytes; /* of memory_bytes, after what every process holds now */
    uint32_t engine_khz, memory_khz, timestamp_khz; /* the first two at their highest */
    uint32_t memory_bus_bits;
    uint32_t l2_bytes;  /* 0 where the kernel does not say */
    uint32_t wave_size; /* the compiler's default */
    uint32_t waves_per_cu, vgpr_bytes_per_cu;
    int integrated;
} krm_hardware;

/* Asks the kernel, at each call. */
KRM_API krm_status krm_device_hardware(const krm_device *device, krm_hardware *out);

/* Changes krm_device_options.stack_bytes for modules that are loaded from now on. */
KRM_API void krm_device_set_stack(krm_device *device, uint32_t bytes);

/* Where an argument lies in a launch's `packed_args`. */
KRM_API krm_status krm_kernel_argument(const krm_kernel *kernel, uint32_t index,
                                       uint32_t *out_offset, uint32_t *out_size);

/* Holds the stream's later commands, but not the caller, until a descriptor such as an eventfd is
 * readable. The caller may close its own at once. Streams that share the queue are held too. */
KRM_API krm_status krm_stream_wait_readable(krm_stream *stream, int fd);

#ifdef __cplusplus
}
#endif

#endif
