/* The kernel, the driver and the surroundings, which all GPUs share. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/util.h"
#include "tools/doctor/doctor.h"
#include "vgpu/run.h"

static const char *find_container(void)
{
    const char *kind = getenv("container");
    if (getenv("KUBERNETES_SERVICE_HOST"))
        return "kubernetes";
    if (!access("/run/.containerenv", F_OK) || (kind && !strcmp(kind, "podman")))
        return "podman";
    if (!access("/.dockerenv", F_OK))
        return "docker";
    return kind || !access("/run/systemd/container", F_OK) ? "other" : NULL;
}

static void examine_kernel(doctor *doc, json_t *machine)
{
    sysfs_text release = sysfs_line("/proc/sys/kernel", "osrelease");
    /* What follows the numbers may be the name of whoever built it. */
    size_t length = strspn(release.text, "0123456789.-");
    while (length && strchr(".-", release.text[length - 1]))
        length--;
    release.text[length] = '\0';
    set_text(machine, "linux", release.text);
    char *minor;
    unsigned major = (unsigned)strtoul(release.text, &minor, 10);
    /* A driver from outside the kernel's tree is newer than the kernel. */
    bool in_tree = access(AMDGPU_MODULE "/version", F_OK);
    doc->release =
        *minor && in_tree ? LINUX_RELEASE(major, (unsigned)strtoul(minor + 1, NULL, 10)) : 0;
    if (doc->release && doc->release < LINUX_RELEASE(6, 1))
        add_finding(doc, PROBLEM, "old-kernel", "Boot Linux 6.1 or later.",
                    "Linux %s is older than any that Kermes was written for.", release.text);
    else if (doc->release && doc->release < LINUX_RELEASE(6, 7))
        add_finding(doc, NOTE, "silent-faults",
                    "Debug with KRM_PATH=kfd, or boot Linux 6.7 or later.",
                    "On cs, Linux %s tells only dmesg of a kernel's bad address.", release.text);
}

/* Those of amdgpu_drv.c that bear on queues, faults and memory. */
static void examine_driver(doctor *doc, json_t *machine)
{
    static const char *const names[] = {
        "user_queue",     "lockup_timeout", "gpu_recovery", "cwsr_enable",
        "sched_policy",   "noretry",        "num_kcq",      "mes",
        "vm_update_mode", "vm_fault_stop",  "mtype_local",  "enforce_isolation"};
    /* Only a build from outside the kernel's tree, as ROCm installs one, has a version. */
    sysfs_text version = sysfs_line(AMDGPU_MODULE, "version");
    set_text(machine, "amdgpu", access(AMDGPU_MODULE, F_OK) ? "not loaded" : "loaded");
    set_text(machine, "amdgpu_dkms", version.text);
    json_t *parameters = json_object();
    for (size_t i = 0; i < KRM_COUNT(names); i++)
        set_text(parameters, names[i], sysfs_line(AMDGPU_PARAMETERS, names[i]).text);
    json_object_set_new(machine, "parameters", parameters);
    if (!strcmp(sysfs_line(AMDGPU_PARAMETERS, "cwsr_enable").text, "0"))
        add_finding(doc, NOTE, "no-wave-save",
                    "Boot without amdgpu.cwsr_enable=0, unless it works around a fault.",
                    "KFD cannot save running waves, so a long kernel can make it reset the GPU.");
    if (!strcmp(sysfs_line(AMDGPU_PARAMETERS, "gpu_recovery").text, "0"))
        add_finding(doc, NOTE, "no-recovery", "Boot without amdgpu.gpu_recovery=0.",
                    "The kernel will not reset a GPU that hangs.");
}

static void examine_process(doctor *doc, json_t *machine)
{
    static const char *const variables[] = {"KRM_PATH", "KRM_PACKETS", "KRM_SYNC",
                                            "KRM_WORKAROUNDS"};
    json_t *environment = json_object();
    for (size_t i = 0; i < KRM_COUNT(variables); i++)
        set_text(environment, variables[i], getenv(variables[i]));
    json_object_set_new(machine, "environment", environment);
    struct rlimit addresses;
    if (!getrlimit(RLIMIT_AS, &addresses) && addresses.rlim_cur != RLIM_INFINITY)
        add_finding(doc, NOTE, "address-limit", "Raise `ulimit -v` if allocations fail.",
                    "This process may have %ju MiB of addresses, and device memory counts as such.",
                    (uintmax_t)addresses.rlim_cur >> 20);
}

json_t *examine_machine(doctor *doc)
{
    struct utsname system = {0};
    uname(&system);
    json_t *machine = json_pack("{ss ss si}", "kermes", KRM_VERSION, "processor", system.machine,
                                "page_bytes", (int)sysconf(_SC_PAGESIZE));
    if (getenv(VGPU_RUN_VARIABLE))
        json_object_set_new(machine, "virtual_gpu", json_true());
    examine_kernel(doc, machine);
    set_text(machine, "container", doc->container = find_container());
    examine_driver(doc, machine);
    examine_process(doc, machine);
    if (!access(AMDGPU_MODULE, F_OK))
        json_object_set_new(machine, "kfd_node", examine_node(doc, "/dev/kfd", NOTE));
    return machine;
}
