#include "vgpu/shader/disassembler.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "vgpu/shader/code_lock.h"
#include "vgpu/shader/isa.h"

#define LLVM_LIBRARY "libLLVM.so.22.1"

/* From llvm-c/Disassembler.h, so that building needs none of LLVM's headers. */
typedef void *create_function(const char *triple, const char *cpu, const char *features, void *info,
                              int tag_type, void *get_op_info, void *look_up_symbol);
typedef size_t decode_function(void *context, const uint8_t *bytes, uint64_t size, uint64_t pc,
                               char *text, size_t text_size);

static create_function *create_context;
static decode_function *decode;
static struct {
    char chip[32];
    bool wave32;
    void *llvm;
} contexts[64];

/* The client may have loaded another LLVM. Ours stays out of the global scope, and its calls to
 * itself cannot land in the other, because LLVM versions every symbol by release. */
static bool open_llvm(char text[LONGEST_TEXT])
{
    static const char *const initializers[] = {"LLVMInitializeAMDGPUTargetInfo",
                                               "LLVMInitializeAMDGPUTargetMC",
                                               "LLVMInitializeAMDGPUDisassembler"};
    void *library = dlopen(LLVM_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    for (size_t i = 0; i < KRM_COUNT(initializers); i++) {
        void (*initialize)(void) = library ? (void (*)(void))dlsym(library, initializers[i]) : NULL;
        if (!initialize) {
            snprintf(text, LONGEST_TEXT, "decoding needs LLVM 22 (%s); install libllvm22",
                     dlerror());
            return false;
        }
        initialize();
    }
    create_context = (create_function *)dlsym(library, "LLVMCreateDisasmCPUFeatures");
    decode = (decode_function *)dlsym(library, "LLVMDisasmInstruction");
    return true;
}

static void *context_for(const vgpu_chip *chip, bool wave32)
{
    size_t i = 0;
    for (; i + 1 < KRM_COUNT(contexts) && contexts[i].llvm; i++)
        if (contexts[i].wave32 == wave32 && !strcmp(contexts[i].chip, chip->name))
            return contexts[i].llvm;
    char features[64];
    snprintf(features, sizeof features, "+wavefrontsize%d%s", wave32 ? 32 : 64,
             isa_of(chip)->true16 ? ",+real-true16" : "");
    snprintf(contexts[i].chip, sizeof contexts[i].chip, "%s", chip->name);
    contexts[i].wave32 = wave32;
    contexts[i].llvm =
        create_context("amdgcn-amd-amdhsa", chip->name, features, NULL, 0, NULL, NULL);
    return contexts[i].llvm;
}

/* CDNA has no literal after a 64-bit VOP3 or buffer instruction, and LLVM 22 crashes on failing to
 * read one. Code for another chip can look like that. */
static bool has_illegal_literal(const vgpu_chip *chip, const uint32_t words[2])
{
    enum { LITERAL = 255, VOP3 = 0x34, MUBUF = 0x38, MTBUF = 0x3A };
    enum { FIRST_VOP2 = 0x100, READFIRSTLANE = 0x142, READLANE = 0x289 };
    uint32_t format = isa_of(chip)->cdna ? words[0] >> 26 : 0;
    uint32_t opcode = words[0] >> 16 & 0x3FF;
    bool scalar_result = opcode < FIRST_VOP2 || opcode == READFIRSTLANE || opcode == READLANE;
    if (format == VOP3)
        return (scalar_result && (words[0] & 0xFF) == LITERAL) || (words[1] & 0x1FF) == LITERAL ||
               (words[1] >> 9 & 0x1FF) == LITERAL || (words[1] >> 18 & 0x1FF) == LITERAL;
    return (format == MUBUF || format == MTBUF) && words[1] >> 24 == LITERAL;
}

/* SDWA has seven ways to select a part of a register, and LLVM 22 crashes on printing an eighth. */
static bool has_illegal_selection(const vgpu_chip *chip, const uint32_t words[2])
{
    enum { SDWA = 249, VOPC = 0x3E, ILLEGAL = 7 };
    if (chip->family >= VGPU_RDNA3 || words[0] >> 31 || (words[0] & 0x1FF) != SDWA)
        return false;
    return (words[0] >> 25 != VOPC && (words[1] >> 8 & 7) == ILLEGAL) ||
           (words[1] >> 16 & 7) == ILLEGAL || (words[1] >> 24 & 7) == ILLEGAL;
}

/* RDNA4's barrier instructions take no literal, and LLVM 22 crashes on one. */
static bool has_literal_barrier(const vgpu_chip *chip, uint32_t word)
{
    enum { SOP1 = 0x17D, FIRST_BARRIER = 0x4E, LAST_BARRIER = 0x52, LITERAL = 255 };
    uint32_t opcode = word >> 8 & 0xFF;
    return chip->family == VGPU_RDNA4 && word >> 23 == SOP1 && (word & 0xFF) == LITERAL &&
           opcode >= FIRST_BARRIER && opcode <= LAST_BARRIER;
}

/* It also crashes on a valid fp16 multiply-add whose constant is 255, which it takes for the code
 * of a literal. The constant's upper half is unused, so a bit there avoids that. */
static void disguise_constant(const vgpu_chip *chip, uint32_t words[2])
{
    uint32_t first_opcode = isa_of(chip)->cdna ? 0x24 : 0x37;
    if ((words[0] >> 25) - first_opcode < 2 && words[1] == 255)
        words[1] |= 1u << 16;
}

size_t disassemble(const vgpu_chip *chip, bool wave32, const uint8_t *code, size_t available,
                   char text[LONGEST_TEXT])
{
    /* Padded, because LLVM also crashes on a literal that is cut off. */
    uint32_t words[LONGEST_INSTRUCTION / 4] = {0};
    memcpy(words, code, KRM_MIN(available, sizeof words));
    disguise_constant(chip, words);
    size_t length = 0;
    code_lock();
    if (decode || open_llvm(text)) {
        void *context = context_for(chip, wave32);
        if (context && !has_illegal_literal(chip, words) && !has_illegal_selection(chip, words) &&
            !has_literal_barrier(chip, words[0]))
            length = decode(context, (const uint8_t *)words, sizeof words, 0, text, LONGEST_TEXT);
        if (length > available)
            length = 0;
        if (length) {
            size_t indent = strspn(text, " \t");
            memmove(text, text + indent, strlen(text + indent) + 1);
        } else {
            snprintf(text, LONGEST_TEXT,
                     "0x%08x is no %s instruction; was the code built for this chip?", words[0],
                     chip->name);
        }
    }
    code_unlock();
    return length;
}
