/* A launch makes no allocation and no system call. Each watch is first shown to see one. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/fixture.h"
#include "tests/kernel_memory.h"

typedef struct counts {
    unsigned allocations, ioctls, system_calls;
} counts;

static _Thread_local volatile counts seen;

/* A sanitizer replaces malloc itself. */
#if defined(__x86_64__) && !defined(SANITIZED)

#define COUNT_ALLOCATOR(name, real, parameters, arguments) \
    void *real parameters;                                 \
    void *name parameters                                  \
    {                                                      \
        seen.allocations++;                                \
        return real arguments;                             \
    }
COUNT_ALLOCATOR(malloc, __libc_malloc, (size_t size), (size))
COUNT_ALLOCATOR(calloc, __libc_calloc, (size_t count, size_t size), (count, size))
COUNT_ALLOCATOR(realloc, __libc_realloc, (void *old, size_t size), (old, size))
COUNT_ALLOCATOR(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), (alignment, size))

/* The virtual GPU answers an ioctl inside the process, where the kernel would not see it. */
int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    seen.ioctls++;
    unsigned allocations = seen.allocations; /* what it allocates is the kernel's */
    int result =
        ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
    seen.allocations = allocations;
    return result;
}

static volatile char trap_system_calls;

/* Notes the first system call, and lets it run again untrapped. */
static void on_system_call(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    trap_system_calls = SYSCALL_DISPATCH_FILTER_ALLOW;
    seen.system_calls++;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_RIP] -= 2;
    registers[REG_RAX] = info->si_syscall;
}

static bool start_watching(void)
{
    struct sigaction action = {.sa_sigaction = on_system_call, .sa_flags = SA_SIGINFO};
    sigaction(SIGSYS, &action, NULL);
    if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &trap_system_calls))
        return false;
    seen = (counts){0};
    trap_system_calls = SYSCALL_DISPATCH_FILTER_BLOCK;
    return true;
}

static counts stop_watching(void)
{
    trap_system_calls = SYSCALL_DISPATCH_FILTER_ALLOW;
    return seen;
}

#else

static bool start_watching(void)
{
    return false;
}

static counts stop_watching(void)
{
    return seen;
}

#endif

static void start_watching_or_skip(void)
{
    if (!start_watching()) {
        print_message("needs x86-64, Linux 5.11 for syscall user dispatch, and no sanitizer\n");
        skip();
    }
}

static void a_prepared_stream_takes_nothing_more(void **state)
{
    (void)state;
    static char ordinary[1 << 20];
    void *memory = device_memory(sizeof ordinary);
    krm_kernel *spilling = kernel_from("v6", "private_300");
    assert_ok(krm_stream_prepare(stream));
    uint64_t before = kernel_memory_in_use();
    start_watching_or_skip();
    krm_status status = krm_launch(stream, spilling, dim(1), dim(64), 0, (void *[]){&memory});
    status = status ? status : krm_copy(stream, ordinary, memory, sizeof ordinary);
    status = status ? status : krm_copy(stream, memory, ordinary, sizeof ordinary);
    status = status ? status : krm_fill(stream, memory, 0, sizeof ordinary);
    status = status ? status : krm_stream_sync(stream);
    counts during = stop_watching();
    assert_ok(status);
    assert_int_equal(during.allocations, 0);
    assert_int_equal(kernel_memory_in_use(), before);
}

static void ten_thousand_launches_stay_in_user_space(void **state)
{
    (void)state;
    if (on_path("cs")) {
        print_message("classic submission takes system calls\n");
        skip();
    }
    start_watching_or_skip();
    uint32_t zero = 0, one = 1, *sum = upload(&zero, 4), *step = upload(&one, 4);
    counts control = stop_watching();
    assert_true(control.allocations > 0 && control.ioctls > 0 && control.system_calls > 0);

    krm_kernel *add = kernel_from("v6", "add");
    void *args[] = {&sum, &sum, &step};
    assert_ok(krm_launch(stream, add, dim(1), dim(1), 0, args));
    assert_ok(krm_stream_sync(stream));

    /* The ring holds fewer where each carries a scratch descriptor. */
    int count = on_chip("gfx1030") || on_chip("gfx90a") ? 9000 : 10000;
    krm_status status = KRM_OK;
    start_watching();
    for (int i = 0; i < count && !status; i++)
        status = krm_launch(stream, add, dim(1), dim(1), 0, args);
    counts during = stop_watching();
    assert_ok(status);
    assert_int_equal(during.allocations, 0);
    assert_int_equal(during.ioctls, 0);
    assert_int_equal(during.system_calls, 0);

    uint32_t total;
    assert_ok(krm_copy(stream, &total, sum, sizeof total));
    assert_int_equal(total, count + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(ten_thousand_launches_stay_in_user_space),
        device_test(a_prepared_stream_takes_nothing_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
