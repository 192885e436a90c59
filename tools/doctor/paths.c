/* Which paths lead to a GPU. The library decides, and this adds why the kernel offers no more. */
#include <string.h>

#include "base/util.h"
#include "tools/doctor/doctor.h"

static json_int_t firmware_of(const json_t *gpu, const char *name)
{
    return number_at(json_object_get(gpu, "firmware"), name);
}

/* Source: Linux 7.0's gfx_v11_0_sw_init and gfx_v12_0_sw_init. */
static json_t *why_no_user_queues(const doctor *doc, const json_t *gpu, const char *chip)
{
    static const char *const blocks[] = {"me", "pfp", "mec", "mes"};
    static const struct {
        const char *chips;
        int least[KRM_COUNT(blocks)];
    } needs[] = {{"gfx1100 gfx1101 gfx1102", {2420, 2580, 2650, 120}},
                 {"gfx1200 gfx1201", {2780, 2840, 3050, 123}}};
    size_t row = 0;
    while (!strstr(needs[row].chips, chip))
        if (++row == KRM_COUNT(needs))
            return json_sprintf("Linux, up to 7.0 at least, has no user queues for %s", chip);
    if (doc->release && doc->release < LINUX_RELEASE(6, 18))
        return json_string("it takes Linux 6.18 or later, booted with amdgpu.user_queue=1");
    for (size_t i = 0; i < KRM_COUNT(blocks); i++) {
        int version = (int)firmware_of(gpu, blocks[i]);
        if (version && version < needs[row].least[i])
            return json_sprintf(
                "the %s firmware is version %d, and must be %d; update the amdgpu firmware",
                blocks[i], version, needs[row].least[i]);
    }
    if ((int64_t)sysfs_number(AMDGPU_PARAMETERS, "user_queue") < 1)
        return json_string("user queues are off; boot with amdgpu.user_queue=1 to try them");
    return NULL;
}

static json_t *unusable(void)
{
    return json_pack("{sb ss}", "usable", 0, "reason", krm_last_error());
}

/* Opening alone makes no queue, and a kernel may refuse only that. Nothing runs on the GPU. */
static json_t *try_path(json_t *gpu, int index, krm_path path)
{
    krm_device *device;
    krm_stream *stream;
    krm_status status = krm_device_open(
        index, &(krm_device_options){sizeof(krm_device_options), .path = path}, &device);
    if (status)
        return unusable();
    const krm_device_info *info = krm_device_get_info(device);
    set_text(gpu, "chip", info->chip);
    json_t *result = krm_stream_create(device, NULL, &stream) || krm_stream_prepare(stream)
                         ? unusable()
                         : json_pack("{sb ss si}", "usable", 1, "packets", info->packets,
                                     "compute_units", (int)info->compute_units);
    krm_device_close(device);
    return result;
}

static void try_default(doctor *doc, json_t *gpu, int index, const json_t *paths, bool any_usable)
{
    krm_device *device;
    const char *remedy = any_usable ? "Set KRM_PATH to a path that is usable."
                                    : "Do as that says. If it does not help, send us this output.";
    if (krm_device_open(index, NULL, &device)) {
        add_finding(doc, PROBLEM, "unusable", remedy, "GPU %d does not open: %s.", index,
                    krm_last_error());
        return;
    }
    const krm_device_info *info = krm_device_get_info(device);
    const char *reason =
        json_string_value(json_object_get(json_object_get(paths, info->path), "reason"));
    set_text(gpu, "path", info->path);
    set_text(gpu, "path_reason", info->path_reason);
    if (reason)
        add_finding(doc, PROBLEM, "unusable", remedy, "GPU %d takes %s, but %s.", index, info->path,
                    reason);
    else if (!strcmp(info->path, "cs"))
        add_finding(doc, NOTE, "slow-path", "Mend what keeps it from kfd or userq.",
                    "GPU %d takes cs, where each launch is a system call, a kernel must end within "
                    "amdgpu.lockup_timeout, and only one die works.",
                    index);
    krm_device_close(device);
}

void examine_paths(doctor *doc, json_t *gpu, int index, const char *pci_device)
{
    static const char *const names[] = {
        [KRM_PATH_USERQ] = "userq", [KRM_PATH_KFD] = "kfd", [KRM_PATH_CS] = "cs"};
    json_t *paths = json_object();
    bool any_usable = false;
    json_object_set_new(gpu, "index", json_integer(index));
    for (krm_path path = KRM_PATH_USERQ; path < KRM_COUNT(names); path++) {
        json_t *result = try_path(gpu, index, path);
        any_usable |= json_is_true(json_object_get(result, "usable"));
        json_object_set_new(paths, names[path], result);
    }
    json_t *userq = json_object_get(paths, "userq");
    const char *chip = json_string_value(json_object_get(gpu, "chip"));
    if (chip && json_object_get(userq, "reason"))
        json_object_set_new(userq, "reason", why_no_user_queues(doc, gpu, chip));
    json_object_set_new(gpu, "paths", paths);
    try_default(doc, gpu, index, paths, any_usable);
    /* Source: ROCm's issues 5724 and 5991. */
    if (chip && !strcmp(chip, "gfx1151") && firmware_of(gpu, "mes") == 0x83)
        add_finding(doc, PROBLEM, "bad-firmware", "Install another release of the amdgpu firmware.",
                    "GPU %s has MES firmware 0x83, which is reported to make compute work fault.",
                    basename(pci_device));
}
