#include "kernels/gemm/tuning_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static const char *const type_words[] = {
    [KRM_F16] = "fp16",     [KRM_BF16] = "bf16",
    [KRM_F32] = "fp32",     [KRM_I8] = "int8",
    [KRM_F8_E4M3] = "e4m3", [KRM_F8_E4M3_FNUZ] = "e4m3fnuz",
    [KRM_F8_E5M2] = "e5m2", [KRM_F8_E5M2_FNUZ] = "e5m2fnuz",
    [KRM_Q4_0] = "q4_0",    [KRM_Q8_0] = "q8_0",
    [KRM_Q4_K] = "q4_k",    [KRM_Q6_K] = "q6_k",
};

krm_dtype krm_tuning_type(const char *word)
{
    for (size_t type = 0; type < KRM_COUNT(type_words); type++)
        if (type_words[type] && !strcasecmp(word, type_words[type]))
            return (krm_dtype)type;
    return 0;
}

bool krm_tuning_path(char out[PATH_MAX])
{
    static const char *const places[][2] = {{TUNING_VARIABLE, ""},
                                            {"XDG_CONFIG_HOME", "/kermes/tuning.txt"},
                                            {"HOME", "/.config/kermes/tuning.txt"}};
    for (size_t i = 0; i < KRM_COUNT(places); i++) {
        const char *base = secure_getenv(places[i][0]);
        if (base && (*base || i == 0))
            return *base && snprintf(out, PATH_MAX, "%s%s", base, places[i][1]) < PATH_MAX;
    }
    return false;
}

/* Opening does not block, in case it is a pipe. */
static char *read_text(const char *path, size_t *out_size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return NULL;
    struct stat status;
    char *text = NULL;
    int error = fstat(fd, &status)                  ? errno
                : !S_ISREG(status.st_mode)          ? EILSEQ
                : status.st_size > TUNING_MAX_BYTES ? EFBIG
                                                    : 0;
    if (!error) {
        *out_size = (size_t)status.st_size;
        text = calloc(*out_size + 1, 1);
        error = !text ? ENOMEM : read(fd, text, *out_size) != status.st_size ? EIO : 0;
    }
    close(fd);
    if (!error)
        return text;
    free(text);
    errno = error;
    return NULL;
}

char *krm_read_tuning_file(const char *path)
{
    size_t size = 0;
    char *text = read_text(path, &size);
    if (!text || !size)
        return text;
    const char *header = text + (strncmp(text, BYTE_ORDER_MARK, 3) ? 0 : 3);
    size_t length = strlen(TUNING_HEADER);
    if (strncmp(header, TUNING_HEADER, length) != 0 || !strchr(" \t\r\n", header[length])) {
        free(text);
        errno = EILSEQ;
        return NULL;
    }
    /* Neither a stretch that a crash has zeroed nor a lone CR may hide the lines after it. */
    for (size_t i = 0; i < size; i++)
        if (!text[i] || text[i] == '\r')
            text[i] = '\n';
    const char *lines = strchrnul(header, '\n');
    return memmove(text, lines, strlen(lines) + 1);
}

static bool parse_count(const char *digits, uint32_t *out)
{
    unsigned long long value = strtoull(digits, NULL, 10);
    *out = (uint32_t)value;
    return value <= UINT32_MAX;
}

bool krm_parse_tuning_line(const char *line, tuning_entry *out)
{
    *out = (tuning_entry){0};
    tuning_key *key = &out->key;
    char counts[5][11], types[2][16], layouts[2][4], kind[16];
    if (sscanf(
            line,
            " gemm %15s %10[0-9] %15s %15s %3s %3s %10[0-9] %10[0-9]x%10[0-9]x%10[0-9] %31s %15s",
            key->chip, counts[0], types[0], types[1], layouts[0], layouts[1], counts[1], counts[2],
            counts[3], counts[4], out->config, kind) != 12)
        return false;
    key->a_type = (uint8_t)krm_tuning_type(types[0]);
    key->b_type = (uint8_t)krm_tuning_type(types[1]);
    key->a_along_k = !strcmp(layouts[0], "mk");
    key->b_along_k = !strcmp(layouts[1], "nk");
    out->modelled = !strcmp(kind, "modelled");
    return key->a_type && key->b_type && (key->a_along_k || !strcmp(layouts[0], "km")) &&
           (key->b_along_k || !strcmp(layouts[1], "kn")) &&
           (out->modelled || !strcmp(kind, "measured")) &&
           parse_count(counts[0], &key->compute_units) && parse_count(counts[1], &key->batches) &&
           parse_count(counts[2], &key->m) && parse_count(counts[3], &key->n) &&
           parse_count(counts[4], &key->k);
}

void krm_print_tuning_line(FILE *to, const tuning_entry *entry, double ns)
{
    const tuning_key *key = &entry->key;
    fprintf(to, "gemm %s %u %s %s %s %s %u %ux%ux%u %s %s %.0f\n", key->chip, key->compute_units,
            type_words[key->a_type], type_words[key->b_type], key->a_along_k ? "mk" : "km",
            key->b_along_k ? "nk" : "kn", key->batches, key->m, key->n, key->k, entry->config,
            entry->modelled ? "modelled" : "measured", ns);
}
