/* Text to tokens and back, by Hugging Face's `tokenizers` in a child process: tokenizer.py. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

typedef struct tokenizer {
    pid_t process;
    int socket;
} tokenizer;

/* Also gives the prompt's tokens, which the caller frees. */
tokenizer start_tokenizer(const char *folder, const char *prompt, int32_t **out_tokens,
                          int64_t *out_count);

/* The child writes the text to standard output, as soon as its characters are whole. */
void print_token(tokenizer child, int32_t token);
void stop_tokenizer(tokenizer child);
