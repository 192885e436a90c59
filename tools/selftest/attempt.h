/* Runs `krm` again in a process that may crash or hang, and reads the JSON that it prints. */
#pragma once

#include <jansson.h>

/* `arguments` follow the program's name. Without an answer, it gives a failed rung's outcome. */
json_t *attempt(const char *const *arguments, double timeout_seconds);

/* The same under the tracer. It gives the last packets, decoded, as an array of lines; or NULL. */
json_t *attempt_for_packets(const char *const *arguments, double timeout_seconds);
