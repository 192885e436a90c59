#pragma once

#include "compiler/bytes.h"

/* Starts a job's list with the compiler's own files. Returns false if those have changed since the
 * worker started. */
bool krm_record_start(void);

const krm_bytes *krm_recorded_inputs(void);
