/* Device nodes, and why one does not open. */
#include <drm.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/kfd_ioctl.h>
#include <pwd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "tools/doctor/doctor.h"

/* By its numbers, since a container may have it under another name. */
sysfs_text find_render_node(const char *pci_address)
{
    sysfs_text found = {""};
    glob_t nodes = sysfs_list("/dev/dri", "renderD*");
    for (size_t i = 0; i < nodes.gl_pathc; i++) {
        struct stat status;
        char entry[64];
        if (stat(nodes.gl_pathv[i], &status))
            continue;
        snprintf(entry, sizeof entry, "/sys/dev/char/%u:%u", major(status.st_rdev),
                 minor(status.st_rdev));
        if (!strcmp(sysfs_link(entry, "device").text, pci_address))
            snprintf(found.text, sizeof found.text, "%s", nodes.gl_pathv[i]);
    }
    globfree(&nodes);
    return found;
}

/* Any other group may be named after a person. */
static sysfs_text name_group(gid_t id)
{
    const struct group *group = getgrgid(id);
    const char *name = group ? group->gr_name : "";
    sysfs_text out;
    if (!strcmp(name, "render") || !strcmp(name, "video") || !strcmp(name, "root"))
        snprintf(out.text, sizeof out.text, "%s", name);
    else
        snprintf(out.text, sizeof out.text, "%u", id);
    return out;
}

static bool is_on_the_roll(gid_t id)
{
    const struct passwd *user = getpwuid(geteuid());
    const struct group *group = getgrgid(id);
    for (size_t i = 0; user && group && group->gr_mem[i]; i++)
        if (!strcmp(group->gr_mem[i], user->pw_name))
            return true;
    return false;
}

static void explain_denial(doctor *doc, const char *file, severity level, const struct stat *status)
{
    const mode_t both = S_IRGRP | S_IWGRP;
    gid_t id = status->st_gid;
    sysfs_text group = name_group(id);
    char remedy[512];
    if (!id || (status->st_mode & both) != both) {
        add_finding(
            doc, level, "node-mode",
            "Add a udev rule that gives it GROUP=\"render\", MODE=\"0660\", and join that group.",
            "%s is open to no group of users.", file);
    } else if (id == getegid() || group_member(id)) {
        add_finding(doc, level, "node-policy", "See the log of SELinux or AppArmor.",
                    "%s does not open, though this process is in its group.", file);
    } else {
        if (doc->container)
            snprintf(remedy, sizeof remedy,
                     "Start the container with --group-add %u, or under rootless Podman with "
                     "--group-add keep-groups.",
                     id);
        else if (is_on_the_roll(id))
            snprintf(remedy, sizeof remedy,
                     "You have joined it since you logged in. Log in again.");
        else
            snprintf(remedy, sizeof remedy, "Run `sudo usermod -aG %s $USER`, and log in again.",
                     group.text);
        add_finding(doc, level, "node-group", remedy,
                    "%s belongs to group %s, which this process is not in.", file, group.text);
    }
}

static json_t *interface_version(int fd, bool kfd)
{
    struct kfd_ioctl_get_version_args ours;
    struct drm_version drm = {0};
    if (kfd)
        return ioctl(fd, AMDKFD_IOC_GET_VERSION, &ours)
                   ? NULL
                   : json_sprintf("%u.%u", ours.major_version, ours.minor_version);
    return ioctl(fd, DRM_IOCTL_VERSION, &drm)
               ? NULL
               : json_sprintf("%d.%d", drm.version_major, drm.version_minor);
}

json_t *examine_node(doctor *doc, const char *file, severity level)
{
    bool kfd = !strcmp(file, "/dev/kfd");
    struct stat status;
    if (stat(file, &status)) {
        add_finding(doc, level, kfd ? "no-kfd-node" : "no-render-node",
                    access("/sys/class/kfd/kfd", F_OK) ? "Boot a kernel that has CONFIG_HSA_AMD."
                    : doc->container ? "Start the container with --device /dev/kfd."
                                     : "Check that udev or devtmpfs fills /dev.",
                    "There is no %s.", file);
        return json_null();
    }
    int fd = open(file, O_RDWR | O_CLOEXEC), error = errno;
    json_t *node = json_pack("{ss so ss sb}", "file", file, "mode",
                             json_sprintf("%04o", status.st_mode & 07777), "group",
                             name_group(status.st_gid).text, "opens", fd >= 0);
    if (fd >= 0) {
        json_object_set_new(node, "interface", interface_version(fd, kfd));
        close(fd);
    } else if (error == EACCES) {
        explain_denial(doc, file, level, &status);
    } else if (error == EPERM) {
        add_finding(doc, level, "node-cgroup",
                    "Give it to a container with --device, not as a volume. Under Slurm or "
                    "systemd, ask for the GPU.",
                    "This process's control group forbids %s.", file);
    } else {
        add_finding(doc, level, "node-error", "See `sudo dmesg | grep -i amdgpu`.",
                    "%s does not open: %s.", file, strerror(error));
    }
    return node;
}
