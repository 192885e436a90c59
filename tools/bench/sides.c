#include "tools/bench/sides.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/bench/simulator.h"
#include "tools/bench/worker.h"

/* A path in a message may be any bytes, and JSON holds only UTF-8. */
static void set_text(json_t *object, const char *key, char *text)
{
    if (!json_object_set_new(object, key, json_string(text)))
        return;
    for (char *at = text; *at; at++)
        *at = (char)(*at & 0x80 ? '?' : *at);
    json_object_set_new(object, key, json_string(text));
}

static void hear(json_t *cell, char *line)
{
    char *text = line + 1;
    line[strcspn(line, "\n")] = 0;
    if (*line == SAYS_SAMPLE) {
        json_array_append_new(json_object_get(cell, "samples"), json_real(strtod(text, NULL)));
    } else if (*line == SAYS_SKIPPED || *line == SAYS_FAILED) {
        set_text(cell, *line == SAYS_SKIPPED ? "skipped" : "failed", text);
    } else if (*line == SAYS_FACT && strchr(text, '=')) {
        const char *fact = strsep(&text, "=");
        set_text(cell, fact, text);
    }
}

static _Noreturn void become_worker(const bench_machine *machine, const bench_side *side,
                                    const char *row, bool own_simulator)
{
    char self[PATH_MAX], device[16];
    snprintf(device, sizeof device, "%d", own_simulator ? 0 : machine->device);
    const char *chip = machine->chip ? machine->chip : "";
    const char *simulator[] = {self, "sim", "--no-check", "--chip", chip, "--"};
    const char *worker[] = {self,
                            "bench",
                            WORKER_OPTION,
                            row,
                            side->path ? "kermes" : "hip",
                            chip,
                            device,
                            own_simulator || !machine->pci_address ? "" : machine->pci_address,
                            machine->library ? machine->library : "",
                            NULL};
    char *command[(sizeof simulator + sizeof worker) / sizeof(char *)];
    memcpy((void *)command, (const void *)simulator, sizeof simulator);
    memcpy((char *)command + (own_simulator ? sizeof simulator : 0), (const void *)worker,
           sizeof worker);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (realpath("/proc/self/exe", self) &&
        (!side->path ||
         !(setenv("KRM_PATH", side->path, 1) || setenv("KRM_PACKETS", side->packets, 1))))
        execv(self, command);
    bench_fail("cannot start a worker: %m");
}

static json_t *explain(int status)
{
    if (WIFEXITED(status))
        return json_sprintf("it exited with status %d", WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGALRM)
        return json_sprintf("it did not finish in %d s", WORKER_SECONDS);
    return json_sprintf("it died of a signal: %s", strsignal(WTERMSIG(status)));
}

static void run_worker(const bench_machine *machine, const bench_side *side, const char *row,
                       bool own_simulator, json_t *cell)
{
    int ends[2], status = 0;
    fflush(stdout);
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();
    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        become_worker(machine, side, row, own_simulator);
    }
    FILE *output = pid < 0 ? NULL : fdopen(ends[0], "r");
    if (!output)
        err(1, "cannot start a worker");
    close(ends[1]);
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, output) > 0;)
        hear(cell, line);
    free(line);
    fclose(output);
    waitpid(pid, &status, 0);
    if (status && !text_of(cell, "failed"))
        json_object_set_new(cell, "failed", explain(status));
}

void run_row(const bench_machine *machine, const bench_side *side, const bench_row *row,
             json_t *cell)
{
    const vgpu_run *run = bench_simulator();
    if (row->pm4_only && uses_aql(side))
        json_object_set_new(cell, "skipped", json_string("it sends AQL packets"));
    else
        run_worker(machine, side, row->name, row->runs_shaders && run && run->machine.null, cell);
}

static void probe(bench_machine *machine, bench_side *side)
{
    const char *chosen = getenv("KRM_PATH");
    if (side->path && chosen && *chosen && strcmp(chosen, side->path) != 0) {
        json_object_set_new(side->facts, "failed", json_string("KRM_PATH names another path"));
        return;
    }
    run_worker(machine, side, WORKER_PROBE, false, side->facts);
    /* Where AQL is KFD's default, the side that asks for it will do. */
    if (side->path && !*side->packets && uses_aql(side))
        json_object_set_new(side->facts, "failed", json_string("this chip takes AQL there"));
    side->present = !text_of(side->facts, "failed");
    if (side->present && side->path) {
        machine->chip = text_of(side->facts, "chip");
        machine->pci_address = text_of(side->facts, "pci_address");
    }
}

bool find_sides(bench_machine *machine)
{
    static const bench_side all[SIDE_COUNT] = {
        {.name = "userq", .path = "userq", .packets = ""},
        {.name = "kfd", .path = "kfd", .packets = ""},
        {.name = "kfd-aql", .path = "kfd", .packets = "aql"},
        {.name = "cs", .path = "cs", .packets = ""},
        [HIP_SIDE] = {.name = "HIP"},
    };
    for (size_t i = 0; i < SIDE_COUNT; i++) {
        machine->sides[i] = all[i];
        machine->sides[i].facts = json_object();
        if (i != HIP_SIDE || machine->chip)
            probe(machine, &machine->sides[i]);
    }
    if (!machine->chip) {
        warnx("no path reaches GPU %d; `krm info` lists the GPUs", machine->device);
        for (size_t i = 0; i < HIP_SIDE; i++)
            warnx("%s: %s", all[i].name, text_of(machine->sides[i].facts, "failed"));
        return false;
    }
    const char *failure = text_of(machine->sides[HIP_SIDE].facts, "failed");
    if (failure && machine->library)
        warnx("cannot use --hip %s: %s; name a libamdhip64.so that drives this GPU",
              machine->library, failure);
    return !failure || !machine->library;
}
