/* libamdhip64.so.6 is a name and the symbol versions. The library that it needs has the calls. */
#include "bindings/hip/lacking.h"

__attribute__((used)) static bool (*const needed)(const char *) = krm_hip_has;
