/* LLVM's disassembler, opened on first use. Callable from any thread. */
#pragma once

#include <stddef.h>

#include "vgpu/chip.h"

enum { LONGEST_INSTRUCTION = 20, LONGEST_TEXT = 320 };

/* Returns the instruction's length and puts its assembly in `text`. On failure returns 0, and
 * `text` says why. */
size_t disassemble(const vgpu_chip *chip, bool wave32, const uint8_t *code, size_t available,
                   char text[LONGEST_TEXT]);
