/* The chip, and those of clang's flags that the steps after the front end must know. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "compiler/worker/job.h"

static bool starts(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static void add_feature(krm_job *job, const char *feature)
{
    size_t used = strlen(job->features);
    snprintf(job->features + used, sizeof job->features - used, "%s%s", used ? "," : "", feature);
}

/* A target ID is a processor and its features (LLVM AMDGPUUsage.rst, "Target ID"). */
static bool read_chip(krm_job *job)
{
    static const char *const features[][2] = {{":sramecc+", "+sramecc"},
                                              {":sramecc-", "-sramecc"},
                                              {":xnack+", "+xnack"},
                                              {":xnack-", "-xnack"}};
    size_t length = strcspn(job->chip, ":");
    snprintf(job->processor, sizeof job->processor, "%.*s", (int)length, job->chip);
    const char *rest = job->chip + length;
    for (size_t i = 0; i < KRM_COUNT(features); i++) {
        if (!starts(rest, features[i][0]))
            continue;
        add_feature(job, features[i][1]);
        rest += strlen(features[i][0]);
        i |= 1; /* not both ways */
    }
    if (*rest)
        return krm_option_error(job,
                                "the chip %s has an unknown feature; write it as gfx942, "
                                "gfx942:xnack- or gfx942:sramecc+:xnack-",
                                job->chip);
    return krm_check_chip(job);
}

/* These would write a file, read one unseen by the cache, make something else than our IR, or need
 * steps that only clang's own program takes. */
static bool is_refused(const char *flag)
{
    static const char *const prefixes[] = {
        "-o",
        "-M",
        "-mcpu",
        "-march",
        "--offload-arch",
        "--target",
        "-target",
        "-x",
        "@",
        "-flto",
        "-save-temps",
        "--save-temps",
        "-fmodules",
        "-include-pch",
        "-fsyntax-only",
        "-###",
        "--config",
        "-fgpu-rdc",
        "-Rpass",
        "-fpass-plugin",
        "-fplugin",
        "-fsave-optimization-record",
        "-foptimization-record",
    };
    for (size_t i = 0; i < KRM_COUNT(prefixes); i++)
        if (starts(flag, prefixes[i]))
            return true;
    return !strcmp(flag, "-E") || !strcmp(flag, "-S") || !strcmp(flag, "-c");
}

/* Returns false for a flag that only the front end or the assembler can judge. */
static bool read_flag(krm_job *job, const char *flag, bool *wave64, bool *cu_mode)
{
    if (starts(flag, "-O") && strchr("0123sz", flag[2]) && (!flag[2] || !flag[3]))
        job->level = (char)(flag[2] ? flag[2] : '1');
    else if (!strcmp(flag, "-g") || !strcmp(flag, "-g0") || !strcmp(flag, "-gline-tables-only"))
        job->debug = flag[2] != '0';
    else if (!strcmp(flag, "-Werror") || !strcmp(flag, "-Wno-error"))
        job->warnings_are_errors = flag[2] == 'e';
    else if (!strcmp(flag, "-w"))
        job->no_warnings = true;
    else if (!strcmp(flag, "-mwavefrontsize64") || !strcmp(flag, "-mno-wavefrontsize64"))
        *wave64 = flag[2] == 'w';
    else if (!strcmp(flag, "-mcumode") || !strcmp(flag, "-mno-cumode"))
        *cu_mode = flag[2] == 'c';
    else
        return starts(flag, "-D") || starts(flag, "-I") ||
               (starts(flag, "-W") && fnmatch("-W?,*", flag, 0));
    return true;
}

bool krm_read_job_options(krm_job *job)
{
    if (!read_chip(job))
        return false;
    bool has_frontend = job->language == KRM_LANGUAGE_C || job->language == KRM_LANGUAGE_CUDA;
    bool wave64 = false, cu_mode = false;
    job->level = '3';
    for (const char *const *flag = job->flags; *flag; flag++) {
        if (!strcmp(*flag, "-mllvm") && flag[1]) {
            if (!krm_set_llvm_option(job, *++flag))
                return false;
        } else if (starts(*flag, "-mllvm=")) {
            if (!krm_set_llvm_option(job, *flag + strlen("-mllvm=")))
                return false;
        } else if (starts(*flag, "-X") && flag[1] && has_frontend) {
            flag++;
        } else if (is_refused(*flag)) {
            return krm_option_error(job,
                                    "the flag %s is not supported; leave it out, and see "
                                    "`krm cc --help` for the chip, the language and the output",
                                    *flag);
        } else if (!read_flag(job, *flag, &wave64, &cu_mode) && !has_frontend) {
            return krm_option_error(job, "the flag %s does not apply to %s; leave it out", *flag,
                                    job->language == KRM_LANGUAGE_IR ? "LLVM IR" : "assembly");
        }
    }
    /* As clang has them. For source, it has the last word. */
    job->unrolls = job->vectorises_blocks = job->level != '0' && job->level != '1';
    job->vectorises_loops = job->unrolls && job->level != 'z';
    if (wave64)
        add_feature(job, "+wavefrontsize64");
    if (cu_mode)
        add_feature(job, "+cumode");
    return true;
}
