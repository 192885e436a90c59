/* Proves what each kernel reads and writes. docs/effects.md says what that means. */
#pragma once

#include <llvm-c/Types.h>
#include <stddef.h>

/* Adds the note of base/effects_note.h. Call it between optimisation and code generation, on a
 * valid module that has its data layout. Like LLVM, it ends the process if memory runs out. */
void krm_prove_effects(LLVMModuleRef module);

/* Ties the note to the machine code in the finished object, linked or not. Until then the loader
 * ignores it. Call it only on what was generated from a module just proved. */
void krm_seal_effects(void *object, size_t size);
