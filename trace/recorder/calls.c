#include "trace/recorder/calls.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/host.h"

_Thread_local thread_state self __attribute__((tls_model("initial-exec")));

static void forget_thread(void)
{
    self = (thread_state){.depth = self.depth};
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, forget_thread);
}

static void add_thread(void)
{
    krm_log_ref process = krm_log_this_process();
    krm_log_thread *thread = krm_log_reserve(sizeof *thread, &self.thread);
    if (!thread)
        return;
    thread->process = process;
    thread->tid = (uint32_t)gettid();
    prctl(PR_GET_NAME, thread->name);
    krm_log_commit(&thread->record, KRM_LOG_THREAD);
}

/* The record is committed now, so that a call which hangs or crashes is in the trace. */
bool call_enter(const char *name)
{
    if (self.depth++)
        return false;
    if (!self.thread)
        add_thread();
    krm_log_ref name_ref = krm_log_name(name);
    self.call = krm_log_reserve(sizeof *self.call, &self.call_ref);
    if (self.call) {
        self.call->thread = self.thread;
        self.call->name = name_ref;
        self.call->begin_ns = krm_now_ns();
        krm_log_commit(&self.call->record, KRM_LOG_CALL);
    }
    return true;
}

krm_log_call *call_leave(void)
{
    krm_log_call *call = --self.depth ? NULL : self.call;
    if (call) {
        call->end_ns = krm_now_ns();
        self.call = NULL;
        self.call_ref = 0;
    }
    return call;
}
