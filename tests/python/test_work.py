"""Streams, events, graphs, and the lives of what they use."""

import gc
import os
import select
import signal
import threading
import weakref

import kermes
import numpy as np
import pytest
from conftest import KERNELS


def test_a_wait_times_out_and_lets_other_threads_run(held):
    stream, flag = held
    event = stream.record()
    assert not stream.done() and not event.done()
    with pytest.raises(TimeoutError, match="has not finished"):
        stream.synchronize(0.01)
    with pytest.raises(TimeoutError):
        kermes.device().synchronize(0.01)
    threading.Timer(0.01, flag.fill, [1]).start()
    event.synchronize()
    assert stream.done()


def test_a_signal_interrupts_each_kind_of_wait(held):
    stream, _ = held
    array = kermes.empty(1)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    for wait in (stream.record().synchronize, kermes.synchronize, array.numpy):
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        with pytest.raises(KeyboardInterrupt), stream:
            wait()
    signal.signal(signal.SIGALRM, before)


def test_memory_outlives_its_array_while_work_is_queued(held):
    stream, flag = held
    with stream:
        x = kermes.array([1.0, 2.0])
        y, address = x + x, x.address
    del x
    assert address not in [kermes.zeros(2).address for _ in range(8)]
    flag[0] = 1
    assert y.numpy(stream=stream).tolist() == [2, 4]


def test_the_device_waits_for_a_stream_that_was_dropped(held):
    stream, flag = held
    result, dropped = kermes.zeros(1, pinned=True), kermes.Stream()
    dropped.wait(stream)
    result.assign(3, stream=dropped)
    del dropped
    assert any(not each.done() for each in kermes.device()._last_events)
    flag[0] = 1
    kermes.synchronize()
    assert result.mapped()[0] == 3


def test_events_time_and_poll():
    stream = kermes.device().stream
    start = stream.record(timed=True)
    kermes.zeros(1000)
    end = stream.record(timed=True)
    descriptor = end.open_fd()
    assert select.select([descriptor], [], [], 60)[0]
    os.close(descriptor)
    assert 0 < end.seconds_since(start) < 60


def test_the_current_stream_belongs_to_a_thread():
    own, seen = kermes.device().stream, []
    with kermes.Stream() as stream:
        thread = threading.Thread(target=lambda: seen.append(kermes.device().stream))
        thread.start()
        thread.join()
        assert kermes.device().stream is stream
    assert seen == [own] and kermes.device().stream is own


def test_a_graph_keeps_its_operands_until_it_goes(saxpy):
    x, y = kermes.array([1.0]), kermes.zeros(1)
    alive = weakref.ref(x)
    with kermes.capture() as graph:
        saxpy.launch(1, 1, 2, x * 3 + 1, y, 1)
    del x
    assert y.item() == 0 and alive() is not None
    others = [kermes.array([99.0]) for _ in range(8)]
    graph.launch()
    graph.launch()
    assert y.item() == 16 and all(each.item() == 99 for each in others)
    del graph
    assert alive() is None


def test_a_node_takes_other_arguments(saxpy):
    x, y = kermes.array([1.0]), kermes.zeros(1)
    alive = weakref.ref(x)
    with kermes.capture() as graph:
        node = saxpy.launch(1, 1, 1, x, y, 1)
    graph.launch()
    graph.set_launch(node, saxpy, 1, 1, 10, kermes.array([2.0]), y, 1)
    del x
    graph.launch()
    assert y.item() == 21 and alive() is None
    with pytest.raises(kermes.InvalidError, match="names no launch"):
        graph.set_launch(node + 1, saxpy, 1, 1, 1, y, y, 1)


def test_a_branch_of_a_capture_keeps_its_operands_too():
    side, y = kermes.Stream(), kermes.zeros(1)
    with kermes.capture() as graph:
        side.wait(kermes.device().stream)
        x = kermes.array([5.0], stream=side)
        kermes.add(y, x, out=y, stream=side)
    alive = weakref.ref(x)
    del x
    graph.launch()
    assert y.item() == 5 and alive() is not None
    side.synchronize()


def test_a_loop_on_the_gpu(module):
    left, runs = kermes.array([3]), kermes.array([0])
    with kermes.capture() as graph, kermes.repeat_while(left, 10):
        module.kernel("count_down").launch(1, 1, left, runs)
    graph.launch()
    assert runs.item() == 3


def test_a_failed_capture_leaves_its_stream_usable():
    stream, x = kermes.Stream(), kermes.zeros(1)
    with (
        pytest.raises(kermes.InvalidError, match="being captured"),
        kermes.capture(stream) as graph,
    ):
        x.numpy()
    stream.synchronize()
    with pytest.raises(kermes.InvalidError, match="capture failed"):
        graph.launch()


def test_devices_are_kept_apart(saxpy):
    if kermes.device_count() < 2:
        pytest.skip("this needs two GPUs")
    here = kermes.array([1.0])
    there = kermes.array(here, device=1)
    assert (there + there).device.index == 1 and (there + there).item() == 2
    with pytest.raises(kermes.InvalidError, match="different devices"):
        here + there
    with pytest.raises(kermes.InvalidError, match="another device"):
        saxpy.launch(1, 1, 1, there, here, 1)
    with pytest.raises(kermes.InvalidError, match="another device"):
        kermes.add(here, here, stream=there.device.stream)
    with pytest.raises(kermes.NoDeviceError):
        kermes.device(99)


def test_a_closed_device_refuses_all_but_keeps_what_it_lent():
    with kermes.Device(path="cs", memory_limit=32 << 20) as device:
        array, stream = kermes.zeros(1, device=device), kermes.Stream(device)
        mapped = kermes.array([7], device=device, pinned=True).mapped()
        with pytest.raises(kermes.OutOfMemoryError):
            kermes.empty(64 << 20, device=device)
        for _ in range(20):
            kermes.empty(4 << 20, device=device)
    for call in (array.numpy, stream.synchronize, lambda: array + array, lambda: array[0]):
        with pytest.raises(kermes.InvalidError, match="closed"):
            call()
    assert mapped[0] == 7


def test_a_device_in_a_cycle_is_collected():
    device = kermes.Device(path="cs")
    cycle = [kermes.zeros(1, device=device), kermes.Event(device).record()]
    cycle.append(cycle)
    alive = weakref.ref(device)
    del device, cycle
    gc.collect()
    assert alive() is None


def test_fork_and_exit(script):
    done = script("""
        import os, sys, threading
        x = kermes.array([1.0])
        with kermes.capture() as graph:
            y = x + x
        if not os.fork():
            try:
                x.numpy()
            except kermes.LostError:
                print("lost", (kermes.array([2.0]) * 2).item(), flush=True)
            raise SystemExit
        print(os.wait()[1])
        graph.launch()
        print(y.item())
        lent = np.from_dlpack(kermes.zeros(1, pinned=True))

        def work():
            while True:
                (x + x).numpy()

        threading.Thread(target=work, daemon=True).start()
        graph.launch()
        sys.stdout.flush()
        speak = kermes.compile('extern "C" __global__ void k() { printf("last"); }')
        speak.kernel("k").launch(1, 1, stream=kermes.Stream())
    """)
    assert (done.stdout, done.stderr, done.returncode) == ("lost 4.0\n0\n2.0\nlast", "", 0)


def test_a_fault_is_an_exception_and_the_device_opens_again(script):
    done = script("""
        saxpy = kermes.compile(KERNELS).kernel("saxpy")
        saxpy.launch(1, 1, 1, None, None, 1)
        try:
            kermes.synchronize()
        except kermes.FaultError as error:
            print("saxpy" in str(error))
        kermes.device().close()
        print(kermes.array([5]).item())
    """)
    assert done.stdout == "True\n5\n"


def test_closing_ends_another_threads_wait():
    device, errors = kermes.Device(path="cs"), []
    flag = kermes.zeros(1, np.uint32, device=device, pinned=True)
    mapped = flag.mapped()
    kermes.compile(KERNELS, device=device).kernel("await_flag").launch(1, 1, flag)

    def wait(stream=device.stream):
        with pytest.raises(kermes.InvalidError) as raised:
            stream.synchronize()
        errors.append(raised)

    thread = threading.Thread(target=wait)
    thread.start()
    device.close()
    thread.join()
    mapped[0] = 1
    assert errors[0].match("closed")
