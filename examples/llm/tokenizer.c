#include "tokenizer.h"

#include <errno.h>
#include <libgen.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static void receive(tokenizer child, void *data, size_t bytes)
{
    if (bytes && recv(child.socket, data, bytes, MSG_WAITALL) != (ssize_t)bytes)
        die("the tokenizer gave no tokens");
}

tokenizer start_tokenizer(const char *folder, const char *prompt, int32_t **out_tokens,
                          int64_t *out_count)
{
    int ends[2];
    char *program = realpath("/proc/self/exe", NULL), *python = getenv("PYTHON");
    if (!program || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        die("cannot start the tokenizer: %s", strerror(errno));
    char *script = path_in(dirname(program), "tokenizer.py");
    char *words[] = {python ? python : "python3", script, (char *)folder, (char *)prompt, NULL};
    tokenizer child = {.socket = ends[0]};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    int error = posix_spawnp(&child.process, words[0], &actions, NULL, words, environ);
    if (error)
        die("cannot run %s for the tokenizer: %s; set PYTHON to a Python 3", words[0],
            strerror(error));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    free(script);
    free(program);

    uint32_t count;
    receive(child, &count, sizeof count);
    *out_count = count;
    *out_tokens = allocate(count, sizeof **out_tokens);
    receive(child, *out_tokens, count * sizeof **out_tokens);
    return child;
}

void print_token(tokenizer child, int32_t token)
{
    if (send(child.socket, &token, sizeof token, MSG_NOSIGNAL) < 0)
        die("the tokenizer has stopped");
}

void stop_tokenizer(tokenizer child)
{
    int status;
    close(child.socket);
    if (waitpid(child.process, &status, 0) < 0 || status)
        die("the tokenizer failed");
}
