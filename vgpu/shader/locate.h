/* Names for places in GPU code, for reports. */
#pragma once

#include "vgpu/shader/shader.h"

/* As vgpu_shader_locate, for a caller that knows the wave size. */
void locate_code(const vgpu_chip *chip, bool wave32, vgpu_memory *memory, uint64_t entry,
                 uint64_t pc, vgpu_code_location *out);
