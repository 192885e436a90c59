#pragma once

#include "compiler/unit.h"

/* Fills in the options and flags of a zeroed task. `path`, if not NULL, is the source's name. */
krm_status krm_task_init(krm_task *task, const krm_compile_options *given, const char *path);
