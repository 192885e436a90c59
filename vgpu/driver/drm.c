#include "vgpu/driver/drm.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "vgpu/driver/files.h"

drm_file *drm_file_retain(drm_file *client)
{
    client->references++;
    return client;
}

void drm_file_release(void *object)
{
    drm_file *client = object;
    if (--client->references)
        return;
    table_remove(&driver.clients, client->id);
    userqs_destroy(client);
    TABLE_FOR_EACH (context, each, &client->contexts)
        context_release(each);
    TABLE_FOR_EACH (buffer_list, list, &client->bo_lists)
        buffer_list_free(list);
    TABLE_FOR_EACH (syncobj, each, &client->syncobjs)
        syncobj_release(each);
    table_free(&client->contexts);
    table_free(&client->bo_lists);
    table_free(&client->syncobjs);
    gem_close_all(client);
    if (client->vm)
        vm_close(client->vm);
    free(client);
}

int drm_open(uint32_t gpu, bool primary, dev_t device, int flags)
{
    drm_file *client = calloc(1, sizeof *client);
    if (!client)
        return -ENOMEM;
    client->references = 1;
    client->primary = primary;
    TAILQ_INIT(&client->jobs);
    client->vm = vm_create(gpu);
    int result = client->vm ? table_add(&driver.clients, client, 0) : -ENOMEM;
    client->id = (uint32_t)result;
    if (result >= 0)
        result = file_open_device(FILE_DRM, device, flags, client, drm_file_release);
    if (result < 0)
        drm_file_release(client);
    return result;
}

/* drm_gem_mmap and amdgpu_gem_object_mmap */
int drm_check_mmap(drm_file *client, const buffer *mapped, uint64_t size)
{
    if (size > mapped->traits.size)
        return -EINVAL;
    if (!buffer_find_holder(mapped, client))
        return -EACCES;
    return mapped->traits.flags & AMDGPU_GEM_CREATE_NO_CPU_ACCESS ? -EPERM : 0;
}

bool drm_has_sys_nice(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & CAP_TO_MASK(CAP_SYS_NICE);
}

uint64_t drm_deadline(uint64_t timeout_ns)
{
    return (int64_t)timeout_ns < 0 ? NEVER : timeout_ns;
}

uint64_t drm_job_deadline(void)
{
    uint64_t limit_ms = driver_machine()->job_timeout_ms;
    if (!limit_ms)
        return NEVER;
    interrupts_wake();
    return driver_now_ns() + limit_ms * 1000000;
}

void drm_report_timeout(const char *what)
{
    char message[256];
    snprintf(message, sizeof message,
             "%s did not finish within the job timeout of %u ms, so the kernel reset its queue; "
             "submit less work at a time, or look for a wait that nothing ends.",
             what, driver_machine()->job_timeout_ms);
    vgpu_report(&(vgpu_violation){.kind = "job-timeout", .message = message});
}

/* amdgpu_hw_ip_info. The graphics and video rings are not modelled. */
uint32_t drm_ring_count(uint32_t gpu, uint32_t ip_type)
{
    if (ip_type == AMDGPU_HW_IP_DMA)
        return KRM_MIN(gpu_chip(gpu)->sdma_engines, 2u);
    return ip_type == AMDGPU_HW_IP_COMPUTE ? CONTEXT_RINGS : 0;
}

/* amdgpu_ring_max_ibs */
uint32_t drm_max_ibs(uint32_t ip_type)
{
    if (ip_type == AMDGPU_HW_IP_GFX)
        return 192;
    if (ip_type == AMDGPU_HW_IP_COMPUTE)
        return 125;
    return ip_type == AMDGPU_HW_IP_VCN_JPEG ? 16 : 49;
}

/* drm_copy_field */
static int copy_field(char *to, __kernel_size_t *size, const char *text)
{
    size_t copied = KRM_MIN(*size, strlen(text));
    *size = strlen(text);
    return to ? copy_to_user((uintptr_t)to, text, copied) : 0;
}

int drm_get_version(drm_file *client, struct drm_version *args)
{
    (void)client;
    args->version_major = 3;
    args->version_minor = linux_at_least(LINUX_7_0) ? 64 : linux_at_least(LINUX_6_12) ? 61 : 49;
    args->version_patchlevel = 0;
    const char *date = linux_at_least(LINUX_6_12) ? "0" : "20150101";
    if (copy_field(args->name, &args->name_len, "amdgpu") ||
        copy_field(args->date, &args->date_len, date) ||
        copy_field(args->desc, &args->desc_len, "AMD GPU"))
        return -EFAULT;
    return 0;
}

int drm_get_client(drm_file *client, struct drm_client *args)
{
    if (!client->primary)
        return -EACCES; /* drm_ioctl_permit: it lacks DRM_RENDER_ALLOW */
    if (args->idx)
        return -EINVAL;
    *args = (struct drm_client){.auth = 1, .pid = (unsigned long)gettid(), .uid = 65534};
    return 0;
}

int drm_get_capability(drm_file *client, struct drm_get_cap *args)
{
    (void)client;
    switch (args->capability) {
    case DRM_CAP_PRIME:
        args->value = DRM_PRIME_CAP_IMPORT | DRM_PRIME_CAP_EXPORT;
        return 0;
    case DRM_CAP_TIMESTAMP_MONOTONIC:
    case DRM_CAP_SYNCOBJ:
    case DRM_CAP_SYNCOBJ_TIMELINE:
        args->value = 1;
        return 0;
    default: /* drm_getcap, for a device with no display */
        args->value = 0;
        return -EOPNOTSUPP;
    }
}

/* amdgpu_vm_ioctl. Every address space here is always ready, so there is nothing to reserve. */
int drm_reserve_vmid(drm_file *client, union drm_amdgpu_vm *args)
{
    (void)client;
    bool known =
        args->in.op == AMDGPU_VM_OP_RESERVE_VMID || args->in.op == AMDGPU_VM_OP_UNRESERVE_VMID;
    return known && !args->in.flags ? 0 : -EINVAL;
}
