/* Disassembles each function of an object, with the virtual GPU's decoder. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tools/inspect/inspect.h"
#include "vgpu/shader/disassembler.h"

typedef struct listing {
    vgpu_chip chip; /* only its name and family */
    bool wave32, print;
} listing;

static vgpu_family family_of(const char *processor)
{
    return !strncmp(processor, "gfx12", 5)   ? VGPU_RDNA4
           : !strncmp(processor, "gfx11", 5) ? VGPU_RDNA3
           : !strncmp(processor, "gfx10", 5) ? VGPU_RDNA2
                                             : VGPU_CDNA2;
}

static json_t *list_instructions(const listing *how, krm_slice code, uint64_t address)
{
    json_t *instructions = how->print ? NULL : json_array();
    for (size_t at = 0, length; at + 4 <= code.size; at += length) {
        char text[LONGEST_TEXT], words[LONGEST_INSTRUCTION / 4 * 9 + 1] = "";
        const uint8_t *bytes = (const uint8_t *)code.data + at;
        length = disassemble(&how->chip, how->wave32, bytes, code.size - at, text);
        uint64_t here = address + at;
        bool decoded = length != 0;
        length = decoded ? length : 4;
        for (size_t i = 0; i < length / 4; i++) {
            uint32_t word;
            memcpy(&word, bytes + 4 * i, sizeof word);
            snprintf(words + 9 * i, sizeof words - 9 * i, " %08" PRIX32, word);
        }
        if (!decoded)
            snprintf(text, sizeof text, ".long 0x%s", words + 1);
        if (how->print)
            printf("  %6" PRIx64 "  %-64s //%s\n", here, text, words);
        else
            json_array_append_new(instructions, json_pack("{sI ss ss}", "address", (json_int_t)here,
                                                          "text", text, "words", words + 1));
    }
    return instructions;
}

static int by_place(const void *left, const void *right)
{
    const Elf64_Sym *a = left, *b = right;
    if (a->st_shndx != b->st_shndx)
        return a->st_shndx - b->st_shndx;
    return (a->st_value > b->st_value) - (a->st_value < b->st_value);
}

/* Functions and labels, in order. The caller frees them. */
static Elf64_Sym *find_functions(Elf *elf, const krm_symbols *symbols, size_t *count)
{
    Elf64_Sym *found = calloc(symbols->count + 1, sizeof *found);
    for (size_t i = 0; found && i < symbols->count; i++) {
        const Elf64_Sym *symbol = &symbols->table[i];
        const Elf64_Shdr *section = elf64_getshdr(elf_getscn(elf, symbol->st_shndx));
        unsigned type = ELF64_ST_TYPE(symbol->st_info);
        if (section && section->sh_flags & SHF_EXECINSTR &&
            (type == STT_FUNC ||
             (type == STT_NOTYPE && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL)))
            found[(*count)++] = *symbol;
    }
    if (found)
        qsort(found, *count, sizeof *found, by_place);
    return found;
}

/* Up to the next function, which for the last is a symbol of zeros. */
static krm_slice code_of(Elf *elf, const Elf64_Sym *function, const Elf64_Sym *next)
{
    Elf_Scn *section = elf_getscn(elf, function->st_shndx);
    const Elf_Data *data = elf_rawdata(section, NULL);
    uint64_t start = function->st_value - elf64_getshdr(section)->sh_addr;
    if (!data || !data->d_buf || start > data->d_size)
        return (krm_slice){0};
    uint64_t size =
        KRM_MIN(function->st_size ? function->st_size : UINT64_MAX, data->d_size - start);
    if (next->st_shndx == function->st_shndx)
        size = KRM_MIN(size, next->st_value - function->st_value);
    return (krm_slice){(const char *)data->d_buf + start, size};
}

/* Says why on standard error if not. */
static bool can_decode(const listing *how)
{
    static const uint8_t nop[] = {0, 0, 0x80, 0xBF};
    char why[LONGEST_TEXT] = "LLVM 22 does not decode this chip";
    if (how->chip.name && disassemble(&how->chip, how->wave32, nop, sizeof nop, why))
        return true;
    warnx("no disassembly: %s", why);
    return false;
}

json_t *inspect_code(const inspected *object, const json_t *kernels, bool print)
{
    const krm_code *file = &object->file;
    const char *processor = object->processor;
    listing how = {{.name = processor, .family = family_of(processor ? processor : "")},
                   .print = print};
    how.wave32 = how.chip.family >= VGPU_RDNA2;
    krm_symbols symbols;
    if (!can_decode(&how) || krm_read_symbols(file, krm_fullest_symbol_table(file), &symbols))
        return NULL;
    json_t *result = print ? NULL : json_array(), *by_name = json_object(), *kernel;
    size_t count = 0, i;
    json_array_foreach (kernels, i, kernel)
        json_object_set(by_name, text_at(kernel, "name"), kernel);
    Elf64_Sym *functions = find_functions(file->elf, &symbols, &count);
    for (i = 0; i < count; i++) {
        const char *raw = krm_symbol_name(file, &symbols, &functions[i]);
        json_t *name = inspect_string(raw, strlen(raw));
        kernel = json_object_get(by_name, json_string_value(name));
        if (kernel || !object->options->kernel) {
            /* Only kernels say their wave size, and functions are taken to share the first's. */
            how.wave32 =
                how.chip.family >= VGPU_RDNA2 &&
                (!strncmp(processor, "gfx125", 6) ||
                 number_at(kernel ? kernel : json_array_get(kernels, 0), "wave_size") != 64);
            if (print)
                printf("\n%s:\n", json_string_value(name));
            json_t *instructions = list_instructions(
                &how, code_of(file->elf, &functions[i], &functions[i + 1]), functions[i].st_value);
            json_array_append_new(
                result, json_pack("{sO so?}", "name", name, "instructions", instructions));
        }
        json_decref(name);
    }
    free(functions);
    json_decref(by_name);
    return result;
}
