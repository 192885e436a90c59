/* Lets a command run on a machine with no GPU. */
#pragma once

#include <stdbool.h>

/* Asks the PCI bus, not the driver, so that a card which does not work is never papered over. */
bool machine_has_amd_gpu(void);

/* Runs this subcommand again under `krm sim`, says so, and returns its exit status. A `null` GPU
 * runs no shaders and checks nothing. */
int restart_on_virtual_gpu(int argc, char **argv, bool null);
