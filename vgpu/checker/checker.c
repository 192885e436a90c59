/* Accepts what the engines tell it. It does not judge any of it yet. */
#include "vgpu/checker/checker.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

vgpu_checker *vgpu_check_open(const vgpu_check_config *config)
{
    return (vgpu_checker *)config->memory;
}

void vgpu_check_adopt_thread(vgpu_checker *checker)
{
}

void vgpu_check_close(vgpu_checker *checker)
{
}

void vgpu_check_drain(vgpu_checker *checker, vgpu_lane lane)
{
}

void vgpu_check_drain_events(vgpu_checker *checker)
{
}

void vgpu_check_caches(vgpu_checker *checker, vgpu_lane lane, uint32_t actions, uint32_t dies)
{
}

void vgpu_check_idle(vgpu_checker *checker)
{
}

void vgpu_check_launch(vgpu_checker *checker, bool barrier)
{
}

void vgpu_check_dispatch(vgpu_checker *checker, const vgpu_dispatch *dispatch, uint64_t scratch_va,
                         const vgpu_dispatch_result *result)
{
}

void vgpu_check_command(vgpu_checker *checker, const char *packet, vgpu_lane lane,
                        vgpu_overlap overlap)
{
}

void vgpu_check_access(vgpu_checker *checker, const vgpu_window *part, bool write, vgpu_route route)
{
}

void vgpu_check_signal_begin(vgpu_checker *checker, const vgpu_check_signal *signal)
{
}

void vgpu_check_signal_end(vgpu_checker *checker, const vgpu_check_signal *signal)
{
}

void vgpu_check_wait(vgpu_checker *checker, const vgpu_window *part,
                     bool (*passes)(const void *condition, uint64_t qword), const void *condition)
{
}

void vgpu_check_unmap(vgpu_memory *memory, uint64_t va, uint64_t size)
{
}
