#include "vgpu/shader/locate.h"

#include <inttypes.h>
#include <stdio.h>

#include "vgpu/shader/disassembler.h"
#include "vgpu/shader/program.h"

void locate_code(const vgpu_chip *chip, bool wave32, vgpu_memory *memory, uint64_t entry,
                 uint64_t pc, vgpu_code_location *out)
{
    *out = (vgpu_code_location){0};
    uint8_t bytes[LONGEST_INSTRUCTION];
    char text[LONGEST_TEXT];
    size_t available = memory_peek(memory, pc, 0, bytes, sizeof bytes);
    if (available && disassemble(chip, wave32, bytes, available, text))
        snprintf(out->instruction, sizeof out->instruction, "%.130s (%c0x%" PRIx64 ")", text,
                 pc < entry ? '-' : '+', pc < entry ? entry - pc : pc - entry);
}

void vgpu_shader_locate(const vgpu_chip *chip, vgpu_memory *memory, uint64_t entry, uint64_t pc,
                        vgpu_code_location *out)
{
    locate_code(chip, !isa_of(chip)->cdna, memory, entry, pc, out);
}
