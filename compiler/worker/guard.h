/* Makes sure that every job ends in a reply, and that the worker ends with its caller. */
#pragma once

#include "compiler/protocol.h"

void krm_guard_install(void);

/* Watches a job, until its reply is about to be sent. */
void krm_guard_begin(const char *name, uint64_t memory_limit);
void krm_guard_end(void);

uint64_t krm_resident_bytes(void);

/* Replies in the job's place, and exits. */
_Noreturn void krm_abandon_job(krm_verdict verdict);
