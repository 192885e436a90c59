#include "hip_runtime.h" /* first, since it sets the warp's size */

#include "../cooperative_groups.h"
