#include "tests/vgpu/timing/microkernel.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

timing_constants *micro_constants(const char *chip)
{
    static timing_constants all[VGPU_CHIP_COUNT];
    timing_constants *k = &all[vgpu_chip_find(chip) - vgpu_chips];
    *k = timing_defaults(vgpu_chip_find(chip));
    k->register_port_cycles = 0;
    return k;
}

static rig_kernel assemble(const microkernel *m)
{
    enum { ROOM = 1 << 17 };
    char command[4096];
    snprintf(command, sizeof command,
             "echo '%s\n.rept %u\n%s\n.endr\n%s\ns_endpgm' | tr ';' '\\n' | '" ASSEMBLER
             "' -triple=amdgcn -mcpu=%s %s -filetype=obj | '" OBJCOPY "' -O binary -j .text - -",
             m->setup ? m->setup : "", KRM_MAX(m->repeats, 1), m->body ? m->body : "",
             m->finish ? m->finish : "", m->chip, m->wave64 ? "-mattr=+wavefrontsize64" : "");
    rig_kernel kernel = {.code = rig_allocate(ROOM, VGPU_EXECUTE)};
    FILE *output = popen(command, "r"); // NOLINT(bugprone-command-processor,cert-env33-c)
    kernel.code_bytes = output ? fread(kernel.code, 1, ROOM, output) : 0;
    if (!kernel.code_bytes || pclose(output))
        errx(1, "cannot assemble: %s", command);
    return kernel;
}

timing_estimate micro_run(microkernel m)
{
    enum { GROUP_X = 1 << 7, KEEP_DENORMALS = 0xF << 16, ALL_SGPRS = 0xF << 6 };
    bool cdna = isa_of(vgpu_chip_find(m.chip))->cdna, wave32 = !cdna && !m.wave64;
    unsigned vgprs = m.vgprs ? m.vgprs : 64;
    const amdhsa_descriptor descriptor = {
        .lds_bytes = m.lds_bytes,
        .properties = wave32 ? AMDHSA_WAVE32 : 0,
        .rsrc1 = (vgprs / (m.wave64 ? 4 : 8) - 1) | ALL_SGPRS | KEEP_DENORMALS |
                 (m.wgp_mode ? RSRC1_WGP_MODE : 0),
        .rsrc2 = 2 << 1 | GROUP_X,
        .rsrc3 = (m.accum_offset ? m.accum_offset : vgprs) / 4 - 1,
    };
    rig_kernel kernel = assemble(&m);
    kernel.descriptor = &descriptor;
    unsigned wave_size = wave32 ? 32 : 64;
    vgpu_dispatch dispatch =
        rig_prepare(m.chip, kernel, KRM_MAX(m.groups, 1), m.threads ? m.threads : wave_size, "", 0);
    memcpy(dispatch.user_data, (const void *)&m.buffer, sizeof m.buffer);
    dispatch.user_data_set = 3;
    dispatch.check = m.checked;

    timing_constants *k = micro_constants(m.chip);
    k->sample_instructions = m.sample ? m.sample : k->sample_instructions;
    timing_model fresh = {0}, *model = m.model ? m.model : &fresh;
    model->mode = m.mode ? m.mode : TIMING_FULL;
    model->k = k;
    vgpu_dispatch_result result;
    timing_estimate estimate;
    model_run(model, &dispatch, &result, &estimate);
    memory_destroy(&fresh.memory);
    free(result.accesses);
    if (result.outcome != m.outcome)
        errx(1, "the outcome is %d, not %d, for: %s", result.outcome, m.outcome, m.body);
    for (unsigned i = 0; i < TIMING_SITES; i++)
        estimate.sites[i].pc -= estimate.sites[i].share ? dispatch.entry : 0;
    return estimate;
}

double micro_cycles(microkernel m)
{
    m.repeats = m.repeats ? m.repeats : 64;
    double shorter = micro_run(m).cycles;
    m.repeats *= 2;
    return (micro_run(m).cycles - shorter) / (m.repeats / 2.0);
}
