#include "tests/vgpu/shader/rig.h"

#include <err.h>
#include <fcntl.h>
#include <libelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "vgpu/report.h"
#include "vgpu/shader/isa.h"

enum { PAGE = 4096, SCRATCH_WAVES = 32, STACK_BYTES = 2048 };

struct rig_module {
    Elf *elf;
    uint8_t *image;
    rig_module *next;
};

static vgpu_window windows[4096];
static size_t window_count;
static rig_module *modules;
static rig_result last;

static bool find_window(vgpu_memory *unused, uint64_t va, vgpu_window *out)
{
    (void)unused;
    for (size_t i = 0; i < window_count; i++) {
        if (va - windows[i].va < windows[i].size) {
            *out = windows[i];
            return true;
        }
    }
    return false;
}

static vgpu_memory memory = {.find = find_window};

void *rig_allocate(size_t bytes, uint32_t rights)
{
    size_t size = krm_align_up(KRM_MAX(bytes, 1), PAGE);
    uint8_t *host = mmap(NULL, size + PAGE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (host == MAP_FAILED || window_count == KRM_COUNT(windows))
        errx(1, "the rig is out of memory");
    windows[window_count++] = (vgpu_window){
        .va = (uintptr_t)host, .size = size, .host = host, .rights = rights, .local = true};
    return host;
}

void *rig_buffer(size_t bytes)
{
    return rig_allocate(bytes, VGPU_READ | VGPU_WRITE);
}

void rig_reset(void)
{
    while (window_count--)
        munmap(windows[window_count].host, windows[window_count].size + PAGE);
    window_count = 0;
    memory.generation++;
    for (rig_module *module; (module = modules);) {
        modules = module->next;
        elf_end(module->elf);
        free(module);
    }
}

rig_module *rig_load(const char *path)
{
    elf_version(EV_CURRENT);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
    rig_module *module = malloc(sizeof *module);
    if (!elf || !module)
        errx(1, "cannot read %s", path);
    close(fd);
    const Elf64_Phdr *segments = elf64_getphdr(elf), *end = segments + elf64_getehdr(elf)->e_phnum;
    uint64_t size = 0;
    for (const Elf64_Phdr *segment = segments; segment < end; segment++)
        size = KRM_MAX(size, segment->p_vaddr + segment->p_memsz);
    *module = (rig_module){elf, rig_allocate(size, VGPU_READ | VGPU_WRITE | VGPU_EXECUTE), modules};
    for (const Elf64_Phdr *segment = segments; segment < end; segment++)
        if (segment->p_type == PT_LOAD)
            memcpy(module->image + segment->p_vaddr, elf_rawfile(elf, NULL) + segment->p_offset,
                   segment->p_filesz);
    return modules = module;
}

static const Elf64_Sym *find_symbol(Elf *elf, const char *name)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const Elf64_Sym *symbols =
            header->sh_type == SHT_DYNSYM ? elf_getdata(section, NULL)->d_buf : NULL;
        for (size_t i = 0; symbols && i < header->sh_size / sizeof *symbols; i++)
            if (!strcmp(elf_strptr(elf, header->sh_link, symbols[i].st_name), name))
                return &symbols[i];
    }
    errx(1, "the code object has no %s", name);
}

rig_kernel rig_find(rig_module *module, const char *name)
{
    char descriptor[256];
    snprintf(descriptor, sizeof descriptor, "%s.kd", name);
    const Elf64_Sym *code = find_symbol(module->elf, name);
    return (rig_kernel){
        (const amdhsa_descriptor *)(module->image + find_symbol(module->elf, descriptor)->st_value),
        module->image + code->st_value, code->st_size};
}

static void add_user_data(vgpu_dispatch *dispatch, uint64_t value)
{
    unsigned next = (unsigned)__builtin_popcount(dispatch->user_data_set);
    memcpy(&dispatch->user_data[next], &value, sizeof value);
    dispatch->user_data_set |= 3u << next;
}

static void add_scratch(vgpu_dispatch *dispatch, uint32_t lane_bytes)
{
    const isa_traits *isa = isa_of(dispatch->chip);
    uint32_t units =
        (uint32_t)krm_div_up(lane_bytes * (dispatch->wave32 ? 32 : 64), isa->scratch_granule);
    size_t waves =
        SCRATCH_WAVES * (isa->scratch_waves_per_engine ? dispatch->chip->shader_engines : 1);
    dispatch->tmpring_size = SCRATCH_WAVES | units << TMPRING_WAVE_SIZE_SHIFT;
    dispatch->scratch_base = (uintptr_t)rig_buffer(waves * units * isa->scratch_granule);
}

vgpu_dispatch rig_prepare(const char *chip, rig_kernel kernel, uint32_t groups, uint32_t block,
                          const void *arguments, size_t argument_bytes)
{
    const amdhsa_descriptor *descriptor = kernel.descriptor;
    vgpu_dispatch dispatch = {
        .chip = vgpu_chip_find(chip),
        .memory = &memory,
        .entry = (uintptr_t)kernel.code,
        .rsrc1 = descriptor->rsrc1,
        .rsrc2 = descriptor->rsrc2,
        .rsrc3 = descriptor->rsrc3,
        .groups = {groups, 1, 1},
        .block = {block, 1, 1},
        .wave32 = descriptor->properties & AMDHSA_WAVE32,
        .lds_aperture = UINT64_C(1) << 48,
        .private_aperture = UINT64_C(2) << 48,
        .check = true,
    };
    if (!dispatch.chip)
        errx(1, "no chip is called %s", chip);
    dispatch.rsrc2 |=
        (uint32_t)krm_div_up(descriptor->lds_bytes, isa_of(dispatch.chip)->lds_granule)
        << RSRC2_LDS_SHIFT;
    add_scratch(&dispatch, descriptor->private_bytes +
                               (descriptor->properties & AMDHSA_DYNAMIC_STACK ? STACK_BYTES : 0));

    /* The arguments, and room for the hidden ones, which no test kernel reads. */
    void *kernarg = memcpy(rig_buffer(argument_bytes + 256), arguments, argument_bytes);
    amdhsa_dispatch_packet *packet = rig_buffer(sizeof *packet);
    *packet =
        (amdhsa_dispatch_packet){.block = {(uint16_t)block, 1, 1}, .grid = {groups * block, 1, 1}};
    if (descriptor->properties & AMDHSA_SCRATCH_DESCRIPTOR) {
        /* Swizzled by lane, as ROCr's AqlQueue::InitScratchSRD makes it. */
        uint32_t control = (dispatch.wave32 ? 2u : 3u) << 21 | 1u << 23 | 2u << 28;
        add_user_data(&dispatch, dispatch.scratch_base | UINT64_C(1) << 63);
        add_user_data(&dispatch, (uint64_t)control << 32 | UINT32_MAX);
    }
    const uint64_t values[] = {(uintptr_t)packet, 0, (uintptr_t)kernarg, 0, dispatch.scratch_base};
    for (unsigned i = 0; i < KRM_COUNT(values); i++)
        if (descriptor->properties & AMDHSA_DISPATCH_POINTER << i)
            add_user_data(&dispatch, values[i]);
    return dispatch;
}

void vgpu_count(vgpu_counter counter, int64_t amount)
{
    *(counter == VGPU_MATRIX_INSTRUCTIONS ? &last.matrix_instructions : &last.instructions) +=
        (uint64_t)amount;
}

void vgpu_report(const vgpu_violation *violation)
{
    if (last.violation_count == KRM_COUNT(last.violations))
        return;
    rig_violation *kept = &last.violations[last.violation_count++];
#define KEEP(field) \
    snprintf(kept->field, sizeof kept->field, "%s", violation->field ? violation->field : "")
    KEEP(kind);
    KEEP(message);
    KEEP(kernel);
    KEEP(instruction);
    KEEP(source);
    KEEP(other);
    kept->address = violation->address;
}

const rig_result *rig_run(const vgpu_dispatch *dispatch)
{
    free(last.dispatch.accesses);
    memset(&last, 0, offsetof(rig_result, violations));
    vgpu_shader_run(dispatch, &last.dispatch);
    return &last;
}

bool rig_clean(const rig_result *result)
{
    for (const rig_violation *v = result->violations;
         v < result->violations + result->violation_count; v++)
        fprintf(stderr, "%s in %s at %s %s: %s %s\n", v->kind, v->kernel, v->instruction, v->source,
                v->message, v->other);
    return !result->violation_count && result->dispatch.outcome == VGPU_FINISHED;
}

const rig_violation *rig_reported(const rig_result *result, const char *kind)
{
    for (unsigned i = 0; i < result->violation_count; i++)
        if (!strcmp(result->violations[i].kind, kind))
            return &result->violations[i];
    return NULL;
}

const rig_result *rig_run_code(const char *chip, bool wave32, const void *code, size_t bytes,
                               uint32_t threads, uint64_t argument, uint32_t mode, bool check)
{
    const amdhsa_descriptor descriptor = {
        .lds_bytes = 65536,
        .private_bytes = 8192,
        .properties = wave32 ? AMDHSA_WAVE32 : 0,
        .rsrc1 = 0x3FF | mode,
        .rsrc2 = RSRC2_SCRATCH_ENABLE | 2 << 1,
        .rsrc3 = 0x3F,
    };
    rig_kernel kernel = {&descriptor, memcpy(rig_allocate(bytes, VGPU_EXECUTE), code, bytes),
                         bytes};
    vgpu_dispatch dispatch = rig_prepare(chip, kernel, 1, threads, "", 0);
    add_user_data(&dispatch, argument);
    dispatch.check = check;
    return rig_run(&dispatch);
}
