/* Tries every opcode on LLVM's disassembler, and lists the mnemonics that the shader cores lack.
 * Usage: sweep CHIP */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "vgpu/shader/decode.h"

enum { MOST_MNEMONICS = 4096 };

static struct mnemonic {
    char name[64];
    bool implemented;
} mnemonics[MOST_MNEMONICS];
static size_t mnemonic_count;

static void try_encoding(const decode_target *target, const uint32_t words[LONGEST_INSTRUCTION / 4])
{
    char text[LONGEST_TEXT];
    statement line;
    if (!disassemble(target->chip, target->wave32, (const uint8_t *)words, LONGEST_INSTRUCTION,
                     text) ||
        !syntax_parse(text, &line))
        return;
    ENTRY *known = hsearch((ENTRY){line.mnemonic, NULL}, FIND);
    struct mnemonic *m = known ? known->data : &mnemonics[mnemonic_count++];
    if (!known) {
        snprintf(m->name, sizeof m->name, "%s", line.mnemonic);
        hsearch((ENTRY){m->name, m}, ENTER);
    }
    if (!m->implemented) {
        instruction decoded;
        m->implemented =
            decode_instruction(target, 0, (const uint8_t *)words, LONGEST_INSTRUCTION, &decoded);
        instruction_release(&decoded);
    }
}

int main(int argc, char **argv)
{
    const vgpu_chip *chip = argc == 2 ? vgpu_chip_find(argv[1]) : NULL;
    if (!chip || !hcreate(2 * MOST_MNEMONICS))
        errx(2, "usage: sweep CHIP");
    const decode_target target = {chip, !isa_of(chip)->cdna, HOST_BASELINE};
    /* Operands that between them suit every format: none, VGPRs, "off" or "null", and barrier -1.
     */
    const uint32_t seconds[] = {0,        0x100,    0x20100,  0x4020100, 0x1C020100,
                                0x7F0000, 0x7C0000, 0x7D0000, 0xF8000000};
    const uint32_t lows[] = {0, 1, 0x7C, 0x83, 0xC1, 0x100, 0xFFFF};
    for (uint32_t high = 0; high < 1u << 24; high++) {
        /* Only SOP1 and VOP1 have opcode bits below bit 13, and only long formats a second word. */
        bool is_short = high >> 22 != 3, low_opcode = high >> 8 == 0xBE80 || high >> 9 == 0x3F00;
        if (!low_opcode && high % (is_short ? 256 : 32))
            continue;
        for (size_t i = 0; i < KRM_COUNT(lows); i++)
            for (size_t j = 0; j < (is_short || i ? 1 : KRM_COUNT(seconds)); j++)
                try_encoding(&target,
                             (uint32_t[LONGEST_INSTRUCTION / 4]){high << 8 | lows[i], seconds[j]});
    }
    size_t missing = 0;
    for (size_t i = 0; i < mnemonic_count; i++) {
        if (!mnemonics[i].implemented) {
            puts(mnemonics[i].name);
            missing++;
        }
    }
    printf("%s: %zu of %zu mnemonics are implemented\n", chip->name, mnemonic_count - missing,
           mnemonic_count);
    return 0;
}
