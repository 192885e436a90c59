/* The amdgpu DRM interface: what one open of /dev/dri holds, and its ioctls. */
#pragma once

#include <linux/sync_file.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "vgpu/driver/hardware_queue.h"

typedef struct drm_file {
    uint32_t references, id;
    bool primary; /* cardN, not a render node */
    vm *vm;
    table buffers, syncobjs, contexts, bo_lists, userqs;
    TAILQ_HEAD(, job) jobs; /* unfinished, oldest first */
} drm_file;

int drm_open(uint32_t gpu, bool primary, dev_t device, int flags);
drm_file *drm_file_retain(drm_file *client);
void drm_file_release(void *client);
int drm_check_mmap(drm_file *client, const buffer *mapped, uint64_t size);
/* Whether the caller may ask for raised priority. */
bool drm_has_sys_nice(void);
/* amdgpu_gem_timeout: absolute, and for ever if negative. */
uint64_t drm_deadline(uint64_t timeout_ns);
/* When a job that starts now has run too long; NEVER without --job-timeout. */
uint64_t drm_job_deadline(void);
void drm_report_timeout(const char *what);
uint32_t drm_ring_count(uint32_t gpu, uint32_t ip_type);
uint32_t drm_max_ibs(uint32_t ip_type);

int drm_get_version(drm_file *client, struct drm_version *args);
int drm_get_client(drm_file *client, struct drm_client *args);
int drm_get_capability(drm_file *client, struct drm_get_cap *args);
int drm_reserve_vmid(drm_file *client, union drm_amdgpu_vm *args);
int drm_info(drm_file *client, struct drm_amdgpu_info *args);

/* Buffers */
void gem_close_all(drm_file *client);
int gem_create(drm_file *client, union drm_amdgpu_gem_create *args);
int gem_userptr(drm_file *client, struct drm_amdgpu_gem_userptr *args);
int gem_close(drm_file *client, struct drm_gem_close *args);
int gem_mmap_offset(drm_file *client, union drm_amdgpu_gem_mmap *args);
int gem_va(drm_file *client, struct uapi_gem_va *args);
int gem_wait_idle(drm_file *client, union drm_amdgpu_gem_wait_idle *args);
int gem_metadata(drm_file *client, struct drm_amdgpu_gem_metadata *args);
int gem_operation(drm_file *client, struct drm_amdgpu_gem_op *args);
int gem_export(drm_file *client, struct drm_prime_handle *args);
int gem_import(drm_file *client, struct drm_prime_handle *args);

/* Sync objects and sync files */
typedef struct syncobj {
    uint32_t references;
    fence *fence; /* NULL until something is submitted */
} syncobj;

syncobj *syncobj_retain(syncobj *shared);
void syncobj_release(void *shared);
/* The handle of a new one. */
int syncobj_add(drm_file *client, fence *initial);
/* Point 0 replaces its fence. */
int syncobj_attach(syncobj *target, fence *attached, uint64_t point);
/* drm_syncobj_find_fence. Gives a new reference, or NULL for a point long since passed. */
int syncobj_find_fence(drm_file *client, uint32_t handle, uint64_t point, uint32_t flags,
                       fence **out);
int syncobj_descriptor(syncobj *shared);
int sync_file_create(fence *watched);
/* NULL unless `fd` is a sync file. */
fence *sync_file_fence(int fd);
void watches_notify(void);
void watches_forget(const syncobj *destroyed);

int syncobj_create(drm_file *client, struct drm_syncobj_create *args);
int syncobj_destroy(drm_file *client, struct drm_syncobj_destroy *args);
int syncobj_wait(drm_file *client, struct drm_syncobj_wait *args);
int syncobj_timeline_wait(drm_file *client, struct drm_syncobj_timeline_wait *args);
int syncobj_reset(drm_file *client, struct drm_syncobj_array *args);
int syncobj_signal(drm_file *client, struct drm_syncobj_array *args);
int syncobj_signal_points(drm_file *client, struct drm_syncobj_timeline_array *args);
int syncobj_query(drm_file *client, struct drm_syncobj_timeline_array *args);
int syncobj_transfer(drm_file *client, struct drm_syncobj_transfer *args);
int syncobj_export(drm_file *client, struct uapi_syncobj_handle *args);
int syncobj_import(drm_file *client, struct uapi_syncobj_handle *args);
int syncobj_eventfd(drm_file *client, struct uapi_syncobj_eventfd *args);
int sync_file_merge(void *file, struct sync_merge_data *args);
int sync_file_describe(void *file, struct sync_file_info *args);

/* Classic submission */
enum { CONTEXT_RINGS = 4, RING_JOBS = 32 /* amdgpu_sched_jobs */ };

/* A context's place on one of the kernel's rings: the kernel's scheduler entity. */
typedef struct ring {
    struct context *context;
    uint32_t ip_type;
    hardware_queue queue;
    uint64_t submitted; /* the last job's sequence number */
    fence *recent[RING_JOBS];
    uint64_t deadline; /* of the job that is running */
    uint32_t running;
    bool recovering;    /* the running job timed out, and its waves are being killed */
    uint64_t recovered; /* the last job that has ended since */
    bool held;          /* a job waits to start, and so do those behind it */
} ring;

typedef struct context {
    uint32_t references;
    drm_file *client;
    bool guilty;
    uint32_t resets, resets_queried, vram_losses, power_state;
    ring rings[2][CONTEXT_RINGS]; /* compute, then SDMA */
} context;

typedef struct buffer_list {
    uint32_t count;
    buffer *buffers[];
} buffer_list;

typedef struct job {
    TAILQ_ENTRY(job) link;
    ring *ring;
    uint64_t serial, sequence; /* within its client, and its ring */
    uint64_t after;            /* it starts once the client's jobs up to this one have finished */
    fence *dependencies, *finished;
    buffer_list *buffers;
    buffer *user_fence;
    uint32_t user_fence_offset;
    bool started;
    uint32_t ib_count;
    vgpu_ib ibs[];
} job;

void context_release(context *shared);
int context_find_ring(drm_file *client, uint32_t context_id, uint32_t ip_type, uint32_t instance,
                      uint32_t index, ring **out);
/* NULL for a job that finished long ago. No new reference. */
int context_find_fence(drm_file *client, const struct drm_amdgpu_fence *name, fence **out);
int context_operation(drm_file *client, union drm_amdgpu_ctx *args);
int context_wait(drm_file *client, union drm_amdgpu_wait_cs *args);
int context_wait_fences(drm_file *client, union drm_amdgpu_wait_fences *args);
int context_fence_to_handle(drm_file *client, union drm_amdgpu_fence_to_handle *args);

void buffer_list_free(buffer_list *list);
int bo_list_operation(drm_file *client, union drm_amdgpu_bo_list *args);
int cs_submit(drm_file *client, union drm_amdgpu_cs *args);

int ring_start(ring *idle);
void ring_stop(ring *any);
/* Takes the job, and a reference to its context. */
void job_enqueue(job *submitted);
void job_free(job *unused);
void jobs_schedule(drm_file *client);
/* Either may drop the last reference to the client. The first returns the next deadline. */
uint64_t jobs_time_out(drm_file *client);
void jobs_cancel(drm_file *client);

/* User queues */
int userq_operation(drm_file *client, union uapi_userq *args);
int userq_signal(drm_file *client, struct uapi_userq_signal *args);
int userq_wait(drm_file *client, struct uapi_userq_wait *args);
uint64_t userqs_time_out(drm_file *client);
void userqs_cancel(drm_file *client);
void userqs_destroy(drm_file *client);
