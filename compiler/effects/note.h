/* Writes the note of base/effects_note.h. */
#pragma once

#include <msgpack.h>

#include "compiler/effects/proof.h"

void note_start(msgpack_packer *packer, size_t kernel_count);
void note_add_kernel(msgpack_packer *packer, proof *p);
void note_attach(LLVMModuleRef module, const char *body, size_t size);
