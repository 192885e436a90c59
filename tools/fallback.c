#include "tools/fallback.h"

#include <dirent.h>
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tools/child.h"
#include "tools/commands.h"
#include "tools/sim.h"

#define PCI_DEVICES "/sys/bus/pci/devices"
#define RESTARTED "KRM_RESTARTED"

static unsigned long read_id(const char *device, const char *name)
{
    char path[PATH_MAX], text[16] = "";
    snprintf(path, sizeof path, PCI_DEVICES "/%s/%s", device, name);
    FILE *file = fopen(path, "re");
    bool read = file && fgets(text, sizeof text, file);
    if (file)
        fclose(file);
    return read ? strtoul(text, NULL, 16) : 0;
}

bool machine_has_amd_gpu(void)
{
    const unsigned long amd = 0x1002, display = 0x03, accelerator = 0x12;
    bool found = false;
    DIR *devices = opendir(PCI_DEVICES);
    for (const struct dirent *entry; devices && !found && (entry = readdir(devices));) {
        if (read_id(entry->d_name, "vendor") != amd)
            continue;
        unsigned long class = read_id(entry->d_name, "class") >> 16;
        found = class == display || class == accelerator;
    }
    if (devices)
        closedir(devices);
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
