/* Records AMD's HIP through the callback that it keeps for roctracer. That sees every call, however
 * the program found the function, and gives each command's GPU times with no events of our own.
 * Source: ROCm clr, hipamd/src/hip_prof_api.h, rocclr/platform/prof_protocol.h and activity.cpp,
 * and hip_prof_str.h for the arguments. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/host.h"
#include "trace/recorder/calls.h"

enum { DOMAIN_COMMANDS = 2, DOMAIN_CALLS = 3 };
enum { OPERATION_DISPATCH, OPERATION_COPY };
enum { WANTED = 0, NOT_WANTED = -1 };
enum {
    COMMAND_FILL_BUFFER = 0x1207,
    STREAM_NON_BLOCKING = 1,
    STREAM_LEGACY = 1,
    MAX_FUNCTIONS = 2048
};

/* The largest arguments are hipChooseDeviceR0600's, in HIP 6 and 7. */
typedef struct hip_call {
    uint64_t correlation, phase;
    uintptr_t arguments[187];
    uint64_t for_the_tool[3];
    void (*enter)(uint32_t function, struct hip_call *call);
    void (*leave)(uint32_t function, struct hip_call *call);
} hip_call;
_Static_assert(offsetof(hip_call, enter) == 1536, "hip_api_trace_data_t");

typedef struct hip_activity {
    uint32_t domain, kind, operation;
    uint64_t correlation, begin_ns, end_ns;
    int32_t node;
    uint64_t stream_index;
    union {
        size_t bytes;
        const char *kernel;
    };
} hip_activity;

/* Arguments are numbered from 1 in words of eight bytes, and 0 means that there is none. */
typedef struct function_layout {
    const char *name;
    uint8_t stream, to, from, flags;
    bool uses_null_stream, makes_stream;
} function_layout;

static const function_layout layouts[] = {
    {"hipLaunchKernel", .stream = 8},
    {"hipExtLaunchKernel", .stream = 8},
    {"hipLaunchCooperativeKernel", .stream = 8},
    {"hipModuleLaunchKernel", .stream = 6},
    {"hipModuleLaunchCooperativeKernel", .stream = 6},
    {"hipExtModuleLaunchKernel", .stream = 6},
    {"hipHccModuleLaunchKernel", .stream = 6},
    {"hipGraphLaunch", .stream = 2},
    {"hipMemcpy", .to = 1, .from = 2, .uses_null_stream = true},
    {"hipMemcpyAsync", .to = 1, .from = 2, .stream = 5},
    {"hipMemcpyWithStream", .to = 1, .from = 2, .stream = 5},
    {"hipMemcpyHtoD", .from = 2, .uses_null_stream = true},
    {"hipMemcpyHtoDAsync", .from = 2, .stream = 4},
    {"hipMemcpyDtoH", .to = 1, .uses_null_stream = true},
    {"hipMemcpyDtoHAsync", .to = 1, .stream = 4},
    {"hipMemcpyDtoD", .uses_null_stream = true},
    {"hipMemcpyDtoDAsync", .stream = 4},
    {"hipMemcpy2D", .to = 1, .from = 3, .uses_null_stream = true},
    {"hipMemcpy2DAsync", .to = 1, .from = 3, .stream = 8},
    {"hipMemcpyToSymbol", .from = 2, .uses_null_stream = true},
    {"hipMemcpyToSymbolAsync", .from = 2, .stream = 6},
    {"hipMemcpyFromSymbol", .to = 1, .uses_null_stream = true},
    {"hipMemcpyFromSymbolAsync", .to = 1, .stream = 6},
    {"hipMemcpyPeerAsync", .stream = 6},
    {"hipMemset", .uses_null_stream = true},
    {"hipMemsetD8", .uses_null_stream = true},
    {"hipMemsetD16", .uses_null_stream = true},
    {"hipMemsetD32", .uses_null_stream = true},
    {"hipMemset2D", .uses_null_stream = true},
    {"hipMemsetAsync", .stream = 4},
    {"hipMemsetD8Async", .stream = 4},
    {"hipMemsetD16Async", .stream = 4},
    {"hipMemsetD32Async", .stream = 4},
    {"hipMemset2DAsync", .stream = 6},
    {"hipStreamCreate", .makes_stream = true},
    {"hipExtStreamCreateWithCUMask", .makes_stream = true},
    {"hipStreamCreateWithFlags", .makes_stream = true, .flags = 3},
    {"hipStreamCreateWithPriority", .makes_stream = true, .flags = 3},
};

/* Frameworks make these around every launch, and they would bury it. */
static const char *const ignored_prefixes[] = {
    "__hip",         "hipGetDevice",  "hipSetDevice",           "hipGetLastError",
    "hipGetError",   "hipPeekAtLast", "hipExtGetLastError",     "hipDeviceGet",
    "hipPointerGet", "hipEventQuery", "hipStreamQuery",         "hipStreamIsCapturing",
    "hipStreamGet",  "hipCtxGet",     "hipDevicePrimaryCtxGet",
};

static struct {
    loaded_module module, recorder;
    const char *(*function_name)(uint32_t function);
    int (*version)(int *out);
    int (*pointer_attributes)(void *out, uintptr_t pointer);
    bool knows_calls;
    struct {
        const char *name; /* NULL if it is ignored */
        function_layout layout;
    } functions[MAX_FUNCTIONS];
} hip;

/* HIP has started by the time that it first calls back, so asking it starts nothing. */
static void learn_functions(void)
{
    int version = 0;
    self.depth++;
    hip.version(&version);
    self.depth--;
    int major = version / 10000000;
    hip.knows_calls = major == 6 || major == 7;
    if (!hip.knows_calls) {
        char text[128];
        snprintf(text, sizeof text,
                 "only the GPU's work was recorded: calls need HIP 6 or 7, and this is HIP %d",
                 major);
        krm_log_add_text(KRM_LOG_WARNING, text);
        return;
    }
    for (uint32_t id = 0; id < MAX_FUNCTIONS; id++) {
        const char *name = hip.functions[id].name = hip.function_name(id);
        for (size_t i = 0; i < KRM_COUNT(ignored_prefixes); i++)
            if (!strncmp(name, ignored_prefixes[i], strlen(ignored_prefixes[i])))
                hip.functions[id].name = NULL;
        for (size_t i = 0; i < KRM_COUNT(layouts); i++)
            if (!strcmp(name, layouts[i].name))
                hip.functions[id].layout = layouts[i];
    }
}

/* The question succeeds for any pointer but NULL, so it leaves the program no error to find. */
static bool is_pageable(const hip_call *call, unsigned argument)
{
    const uint32_t unregistered = 0;
    struct {
        uint32_t type;
        uint64_t rest[7];
    } attributes;
    return argument && call->arguments[argument - 1] &&
           !hip.pointer_attributes(&attributes, call->arguments[argument - 1]) &&
           attributes.type == unregistered;
}

static bool is_program(uintptr_t address)
{
    return (address < hip.module.start || address >= hip.module.end) &&
           (address < hip.recorder.start || address >= hip.recorder.end);
}

static void enter(uint32_t function, hip_call *call)
{
    const function_layout *layout = &hip.functions[function].layout;
    krm_log_call *record = self.call;
    if (!record)
        return;
    record->site = site_from_stack(is_program);
    record->stream = layout->stream ? call->arguments[layout->stream - 1] : 0;
    if (layout->uses_null_stream || (layout->stream && record->stream <= STREAM_LEGACY))
        record->flags |= KRM_LOG_NULL_STREAM;
    if (is_pageable(call, layout->to) || is_pageable(call, layout->from))
        record->flags |= KRM_LOG_PAGEABLE;
}

static void leave(uint32_t function, hip_call *call)
{
    const function_layout *layout = &hip.functions[function].layout;
    krm_log_call *record = call_leave();
    if (!record || !layout->makes_stream || !call->arguments[0])
        return;
    record->stream = *(const uintptr_t *)call->arguments[0];
    record->flags = layout->flags && call->arguments[layout->flags - 1] & STREAM_NON_BLOCKING
                        ? KRM_LOG_MAKES_OTHER_STREAM
                        : KRM_LOG_MAKES_BLOCKING_STREAM;
}

static int on_call(uint32_t function, hip_call *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (self.depth)
        return NOT_WANTED;
    pthread_once(&once, learn_functions);
    if (function >= MAX_FUNCTIONS || !hip.functions[function].name)
        return NOT_WANTED;
    call_enter(hip.functions[function].name);
    call->correlation = self.call_ref;
    call->enter = enter;
    call->leave = leave;
    return WANTED;
}

/* The GPU's times are in CLOCK_BOOTTIME (Linux kfd_ioctl_get_clock_counters), which is ahead by the
 * time spent suspended. What HIP does on the CPU it times with CLOCK_MONOTONIC. */
static uint64_t clock_lead(uint64_t begin_ns, uint64_t not_before_ns)
{
    struct timespec boot;
    clock_gettime(CLOCK_BOOTTIME, &boot);
    int64_t lead = boot.tv_sec * 1000000000 + boot.tv_nsec - (int64_t)krm_now_ns();
    const int64_t slack = KRM_MILLISECONDS(1);
    return lead > slack && (int64_t)(begin_ns - not_before_ns) > lead - slack ? (uint64_t)lead : 0;
}

static void on_command(const hip_activity *activity)
{
    bool launch = activity->operation == OPERATION_DISPATCH;
    const krm_trace_command command = {
        .kind = launch                                  ? KRM_TRACE_LAUNCH
                : activity->kind == COMMAND_FILL_BUFFER ? KRM_TRACE_FILL
                                                        : KRM_TRACE_COPY,
        .queue = {(uint16_t)activity->node, (uint16_t)activity->stream_index},
        .name = launch ? activity->kernel : NULL,
    };
    const krm_log_call *call = krm_log_find(activity->correlation, KRM_LOG_CALL);
    krm_log_ref ref;
    krm_log_command *record =
        krm_log_add_command(KRM_LOG_HIP, &command, call ? activity->correlation : 0, &ref);
    if (!record)
        return;
    uint64_t lead = clock_lead(activity->begin_ns, call ? call->begin_ns : 0);
    record->begin_ns = activity->begin_ns - lead;
    record->end_ns = activity->end_ns - lead;
    record->submitted_ns = call ? call->begin_ns : record->begin_ns;
    record->bytes = launch ? 0 : activity->bytes;
}

static int on_event(uint32_t domain, uint32_t operation, void *data)
{
    if (domain == DOMAIN_CALLS)
        return on_call(operation, data);
    if (domain != DOMAIN_COMMANDS || operation > OPERATION_COPY)
        return NOT_WANTED;
    /* NULL asks whether we want them, and 1 promises one for later. */
    if ((uintptr_t)data > 1)
        on_command(data);
    return WANTED;
}

static void attach(loaded_module module)
{
    void *library = dlopen(module.path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    void (*set_callback)(int (*)(uint32_t, uint32_t, void *));
    *(void **)&set_callback = dlsym(library, "hipRegisterTracerCallback");
    *(void **)&hip.function_name = dlsym(library, "hipApiName");
    *(void **)&hip.version = dlsym(library, "hipRuntimeGetVersion");
    *(void **)&hip.pointer_attributes = dlsym(library, "hipPointerGetAttributes");
    if (set_callback && hip.function_name && hip.version && hip.pointer_attributes) {
        hip.module = module;
        hip.recorder = module_at((uintptr_t)attach);
        set_callback(on_event);
    }
    dlerror(); /* the program must not find ours */
}

/* Every shared object calls this as it starts, if it is defined, for gprof's sake (glibc crti.S).
 * So HIP is met before its first call, and dlopen, whose search depends on its caller, is left
 * alone. This may run before our own constructors. */
KRM_API void __gmon_start__(void)
{
    loaded_module module = module_at((uintptr_t)__builtin_return_address(0));
    if (!hip.module.path && module.path && strstr(basename(module.path), "libamdhip64") &&
        krm_log_open(KRM_LOG_VARIABLE))
        attach(module);
}
