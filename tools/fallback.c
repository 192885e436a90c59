#include "tools/fallback.h"

#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tools/child.h"
#include "tools/commands.h"
#include "tools/sim/sim.h"
#include "tools/sysfs.h"

#define RESTARTED "KRM_RESTARTED"

bool machine_has_amd_gpu(void)
{
    bool found = false;
    glob_t devices = sysfs_list(SYSFS_PCI_DEVICES, "*");
    for (size_t i = 0; i < devices.gl_pathc && !found; i++)
        found = sysfs_is_amd_gpu(devices.gl_pathv[i]);
    globfree(&devices);
    return found;
}

int restart_on_virtual_gpu(int argc, char **argv, bool null)
{
    if (getenv(RESTARTED)) {
        warnx("the virtual GPU did not appear under `krm sim`; check that LD_PRELOAD is allowed");
        return 1;
    }
    char self[PATH_MAX], library[PATH_MAX];
    if (!find_library("vgpu", VGPU_LIBRARY, library)) {
        warnx("this machine has no AMD GPU either, so there is nothing to run on");
        return 1;
    }
    char *plain[] = {"krm sim", "--", self};
    char *timed[] = {"krm sim", "--null", "--no-check", "--", self};
    size_t prefix = null ? KRM_COUNT(timed) : KRM_COUNT(plain);
    char **command = calloc((size_t)argc + prefix + 1, sizeof *command);
    int status = 1;
    if (command && realpath("/proc/self/exe", self) && !setenv(RESTARTED, "1", 1)) {
        warnx("this machine has no AMD GPU; running on the virtual one, under `krm sim%s`",
              null ? " --null --no-check" : "");
        memcpy(command, null ? timed : plain, prefix * sizeof *command);
        memcpy(command + prefix, argv, (size_t)argc * sizeof *argv);
        command[prefix] = strrchr(argv[0], ' ') + 1;
        optind = 0;
        status = command_sim(argc + (int)prefix, command);
    } else {
        warn("could not restart under `krm sim`; run it there yourself");
    }
    free(command);
    return status;
}
