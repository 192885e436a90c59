#include "tests/compiler/support.h"

#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Thread_local krm_compilation *result;
static char *scratch;

int enter_scratch(void **state)
{
    (void)state;
    const char *parent = *setting("TMPDIR") ? setting("TMPDIR") : "/tmp";
    return asprintf(&scratch, "%s/kermes tést-XXXXXX", parent) < 0 || !mkdtemp(scratch) ||
           chdir(scratch) || setenv("KRM_CACHE_DIR", "cache", 1);
}

static int remove_one(const char *path, const struct stat *file, int type, struct FTW *walk)
{
    (void)file, (void)type, (void)walk;
    return remove(path);
}

int leave_scratch(void **state)
{
    (void)state;
    krm_compilation_free(result);
    result = NULL;
    int failed = chdir("/") || nftw(scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(scratch);
    return failed;
}

void write_file(const char *path, const char *text)
{
    mkdir(dirname(strdupa(path)), 0700);
    FILE *file = fopen(path, "w");
    bool written = file && fputs(text, file) >= 0;
    assert_true(file && !fclose(file) && written);
}

krm_status compile(const char *source, const krm_compile_options *options)
{
    krm_compilation_free(result);
    return krm_compile(source, strlen(source), options, &result);
}

const char *numbered_source(char text[256], uint32_t number)
{
    snprintf(text, 256, "const char mark[] = \"<number %u>\";\n" STORING("1"), number);
    return text;
}

bool carries_number(const krm_compilation *compiled, uint32_t number)
{
    char mark[32];
    snprintf(mark, sizeof mark, "<number %u>", number);
    return memmem(compiled->code, compiled->size, mark, strlen(mark));
}

bool compiles_number(uint32_t number, const krm_compile_options *options)
{
    char source[256];
    krm_compilation *compiled;
    numbered_source(source, number);
    bool right = !krm_compile(source, strlen(source), options, &compiled) &&
                 carries_number(compiled, number);
    krm_compilation_free(compiled);
    return right;
}
