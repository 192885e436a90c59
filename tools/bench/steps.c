#include "tools/bench/steps.h"

#include <signal.h>
#include <stddef.h>
#include <ucontext.h>

#ifdef __x86_64__

#define TRAP_FLAG 0x100

/* A thread that starts meanwhile inherits the flag, but no visitor. */
static _Thread_local void (*volatile visitor)(uintptr_t address);

static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    static uintptr_t last;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (!visitor) {
        registers[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    registers[REG_EFL] |= TRAP_FLAG;
    /* A string instruction traps at each repetition. */
    uintptr_t address = (uintptr_t)registers[REG_RIP];
    if (address != last)
        visitor(address);
    last = address;
}

bool step_through(void (*call)(void), void (*visit)(uintptr_t address))
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    visitor = visit;
    __asm__ volatile("int3" ::: "memory");
    call();
    visitor = NULL;
    return true;
}

#else

bool step_through(void (*call)(void), void (*visit)(uintptr_t address))
{
    (void)call, (void)visit;
    return false;
}

#endif
