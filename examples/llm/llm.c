/* Continues a prompt with a Llama-family model from a Hugging Face folder.
 *
 * Read generate() here, and then transformer.c, which is the model. The other files only read the
 * folder. docs/layers.md is the guide. */
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tokenizer.h"
#include "transformer.h"

static const char usage[] =
    "usage: llm [OPTIONS] FOLDER PROMPT\n"
    "\n"
    "  -n, --count N        generate at most N tokens (128)\n"
    "  -t, --temperature T  sample; with 0, take the likeliest token (0)\n"
    "  -k, --top-k K        sample among the K likeliest tokens\n"
    "  -p, --top-p P        sample among the likeliest that have this share of the chance\n"
    "  -s, --seed N         for sampling (0)\n"
    "      --type TYPE      compute in fp16 or bf16 (the weights' own, or else bf16)\n"
    "      --ids            take and print tokens' numbers, with no tokenizer\n"
    "      --logits         the same, and print its logits after each token\n";

typedef struct options {
    char *folder, *prompt;
    int64_t count;
    sampling sampling;
    krm_dtype type;
    bool ids, logits;
} options;

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void print_numbers(const transformer *t, int32_t token, bool with_logits)
{
    int64_t count = with_logits ? t->c->vocabulary : 0;
    float *logits = allocate(count, sizeof *logits);
    check(krm_copy(t->stream, logits, t->logits, (size_t)count * sizeof *logits));
    printf("%d", token);
    for (int64_t i = 0; i < count; i++)
        printf(" %.9g", logits[i]);
    if (puts("") < 0 || fflush(stdout))
        die("cannot write the output");
    free(logits);
}

static void generate(const options *o, const config *c, tokenizer text, const int32_t *prompt,
                     int64_t length)
{
    krm_device *device;
    krm_stream *stream;
    check(krm_device_open(0, NULL, &device));
    check(krm_stream_create(device, NULL, &stream));
    weights w = load_weights(stream, o->folder, c, o->type);
    int64_t most = MIN(o->count, c->max_positions + 1 - length), made = 0;
    transformer t = new_transformer(stream, c, &w, o->sampling, length, length + most);

    krm_graph *step = record_step(&t);
    double start = seconds(), first = 0;
    prefill(&t, prompt, length);
    for (;;) {
        /* A copy to ordinary memory waits for what writes it. */
        int32_t token;
        check(krm_copy(stream, &token, t.tokens, sizeof token));
        first = made++ ? first : seconds();
        if (o->ids)
            print_numbers(&t, token, o->logits);
        else if (!ends_text(c, token))
            print_token(text, token);
        if (made == most || ends_text(c, token))
            break;
        check(krm_graph_launch(stream, step));
    }
    double end = seconds();
    if (!o->ids)
        stop_tokenizer(text);
    fprintf(stderr, "read %ld tokens in %.3f s, and made %ld in %.3f s more\n", length,
            first - start, made, end - first);
    krm_device_close(device); /* with all that was made from it */
    free(w.layers);
}

static double number_from(const char *text, double least, double most, bool whole)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most) ||
        (whole && value != floor(value)))
        die("\"%s\" is not a %snumber from %.10g to %.10g; see --help", text, whole ? "whole " : "",
            least, most);
    return value;
}

static options read_options(int argc, char **argv)
{
    static const struct option names[] = {{"count", 1, NULL, 'n'}, {"temperature", 1, NULL, 't'},
                                          {"top-k", 1, NULL, 'k'}, {"top-p", 1, NULL, 'p'},
                                          {"seed", 1, NULL, 's'},  {"type", 1, NULL, 'T'},
                                          {"ids", 0, NULL, 'I'},   {"logits", 0, NULL, 'L'},
                                          {"help", 0, NULL, 'h'},  {0}};
    options o = {.count = 128};
    int letter;
    while ((letter = getopt_long(argc, argv, "n:t:k:p:s:h", names, NULL)) != -1) {
        if (letter == 'n')
            o.count = (int64_t)number_from(optarg, 1, INT32_MAX, true);
        else if (letter == 't')
            o.sampling.temperature = (float)number_from(optarg, 0, 1e6, false);
        else if (letter == 'k')
            o.sampling.top_k = (uint32_t)number_from(optarg, 0, INT32_MAX, true);
        else if (letter == 'p')
            o.sampling.top_p = (float)number_from(optarg, 1e-9, 1, false);
        else if (letter == 's')
            o.sampling.seed = (int32_t)number_from(optarg, 0, INT32_MAX, true);
        else if (letter == 'T' && (!strcmp(optarg, "fp16") || !strcmp(optarg, "bf16")))
            o.type = *optarg == 'f' ? KRM_F16 : KRM_BF16;
        else if (letter == 'I' || letter == 'L')
            o.ids = true;
        else
            break;
        o.logits |= letter == 'L';
    }
    if (letter != -1 || argc - optind != 2) {
        fputs(usage, letter == 'h' ? stdout : stderr);
        exit(letter == 'h' ? 0 : 2);
    }
    o.folder = argv[optind];
    o.prompt = argv[optind + 1];
    return o;
}

static int32_t *read_ids(char *text, int64_t *out_count)
{
    int32_t *ids = allocate((int64_t)strlen(text), sizeof *ids);
    *out_count = 0;
    for (char *word = strtok(text, " ,\t\r\n"); word; word = strtok(NULL, " ,\t\r\n"))
        ids[(*out_count)++] = (int32_t)number_from(word, 0, INT32_MAX, true);
    return ids;
}

int main(int argc, char **argv)
{
    options o = read_options(argc, argv);
    config c = read_config(o.folder);
    int32_t *prompt;
    int64_t length;
    tokenizer text = {0};
    if (o.ids)
        prompt = read_ids(o.prompt, &length);
    else
        text = start_tokenizer(o.folder, o.prompt, &prompt, &length);
    if (length < 1 || length > c.max_positions)
        die("the prompt has %ld tokens; this model takes from 1 to %ld", length, c.max_positions);
    for (int64_t i = 0; i < length; i++)
        if (prompt[i] >= c.vocabulary)
            die("the prompt has token %d, and the model only %ld; use its own tokenizer", prompt[i],
                c.vocabulary);
    generate(&o, &c, text, prompt, length);
    free(prompt);
    free_config(&c);
    return 0;
}
