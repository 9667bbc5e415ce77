"""Runs beside other threads, signals, forks and the end of the process."""

import concurrent.futures
import os
import pickle
import signal
import threading
import time

import numpy as np
import pytest

import linnet
from linnet import errors
from tests.package.support import X, counter, python, rectifier
from tests.python.test_long_steps import endless_folding

ENDLESS = {"n": np.array(2**62)}
# Only a run that was not stopped gets this far, and it then fails with other words.
PATIENCE = 30


def soon(action):
    """Calls it from another thread, which is only possible if the run has released the GIL."""
    timer = threading.Timer(0.05, action)
    timer.start()
    return timer


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture
def session():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    made = linnet.InferenceSession(counter())
    assert made.run(None, {"n": 3}) == [3]
    yield made
    signal.signal(signal.SIGINT, before)
    assert made.run(None, {"n": 5}) == [5]


def test_ctrl_c_stops_a_run_and_no_other(session):
    options = linnet.RunOptions(time_limit=PATIENCE)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        other = pool.submit(session.run, None, ENDLESS, options)
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                soon(interrupt)
                session.run(None, ENDLESS, options)
            assert not other.done()
        options.terminate = True
        with pytest.raises(errors.Stopped, match="on request"):
            other.result()


def test_a_handler_that_raises_nothing_lets_the_run_go_on(session):
    options, heard = linnet.RunOptions(), []
    rescue = threading.Timer(PATIENCE, setattr, (options, "terminate", True))
    rescue.start()

    def handle(*_):
        heard.append(session.run(None, {"n": 2}))
        signal.signal(signal.SIGINT, lambda *_: 1 / 0)
        soon(interrupt)

    signal.signal(signal.SIGINT, handle)
    with pytest.raises(ZeroDivisionError) as caught:
        soon(interrupt)
        session.run(None, ENDLESS, options)
    rescue.cancel()
    assert (heard, caught.value.__context__, options.terminate) == ([[2]], None, False)


def test_an_ignored_ctrl_c_stays_ignored(session):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    timer = soon(interrupt)
    with pytest.raises(errors.Stopped, match="time limit"):
        session.run(None, ENDLESS, linnet.RunOptions(time_limit=0.15))
    timer.join()
    interrupt()
    time.sleep(0.01)


def test_terminate_holds_until_it_is_cleared(session):
    options = linnet.RunOptions(time_limit=PATIENCE)
    soon(lambda: setattr(options, "terminate", True))
    for feeds in (ENDLESS, {"n": 1}):
        with pytest.raises(errors.Stopped, match="on request"):
            session.run(None, feeds, options)
    options.terminate = False
    assert session.run(None, {"n": 1}, options) == [1]


CANCELLED_LOADS = """
import os, signal, sys, threading, linnet

def fails(kind, action, options=None):
    threading.Timer(0.05, action).start()
    try:
        linnet.InferenceSession(sys.argv[1], options)
    except kind as error:
        print(kind.__name__, str(error).rpartition(": ")[2])

signal.signal(signal.SIGINT, signal.default_int_handler)
fails(KeyboardInterrupt, lambda: os.kill(os.getpid(), signal.SIGINT))
options = linnet.SessionOptions()
fails(linnet.errors.Stopped, lambda: options.set_load_cancellation_flag(True), options)
fails(linnet.errors.Stopped, int, linnet.SessionOptions(load_time_limit=0.05))
"""


def test_an_endless_load_can_be_stopped(tmp_path):
    (tmp_path / "model").write_bytes(endless_folding().SerializeToString())
    assert python("-c", CANCELLED_LOADS, tmp_path / "model").stdout.splitlines() == [
        "KeyboardInterrupt ",
        "Stopped loading was stopped on request",
        "Stopped loading passed its time limit",
    ]


def test_cancellation_holds_until_it_is_cleared_and_only_for_loads():
    options = linnet.SessionOptions()
    before = linnet.InferenceSession(counter(), options)
    options.set_load_cancellation_flag(True)
    with pytest.raises(errors.Stopped, match="on request"):
        linnet.InferenceSession(counter(), options)
    assert pickle.loads(pickle.dumps(before)).run(None, {"n": 2}) == before.run(None, {"n": 2})
    options.set_load_cancellation_flag(False)
    assert linnet.InferenceSession(counter(), options).run(None, {"n": 2}) == [2]


LAST_SESSION = """
import os, sys, threading, time, numpy as np, linnet

count = lambda: len(os.listdir("/proc/self/task"))
before, feeds = count(), {"x0": np.ones((1 << 19, 2), "f")}
for _ in range(2):
    session, done = linnet.InferenceSession(sys.argv[1], threads=3), threading.Event()
    results = session.run(None, feeds)
    session.run_async(None, feeds, lambda *_: done.set(), None)
    done.wait()
    assert count() >= before + 3
    del session
    end = time.monotonic() + 30
    while count() > before:
        assert time.monotonic() < end, "threads are left"
        time.sleep(0.001)
"""


def test_threads_end_with_the_last_session(tmp_path):
    (tmp_path / "model").write_bytes(rectifier())
    done = python("-c", LAST_SESSION, tmp_path / "model")
    assert (done.returncode, done.stderr) == (0, "")


def test_threads_share_a_session():
    session = linnet.InferenceSession(rectifier())
    inputs = [np.repeat(X * i, i % 7 + 1, axis=0) for i in range(400)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda x: session.run(["v1_0"], {"x0": x})[0], inputs)
        assert all(np.array_equal(y, x + 1) for x, y in zip(inputs, results, strict=True))


FORK_AND_EXIT = """
import os, sys, threading, numpy as np, linnet

def check(session):
    assert (session.run(["v1_0"], {"x0": np.ones((1 << 19, 2), "f")})[0] == 2).all()

def forever(session):
    while True:
        session.run(None, {"x0": np.ones((1, 2), "f")})

model = sys.stdin.buffer.read()
session = linnet.InferenceSession(model, threads=2, env=linnet.Environment())
check(session)
if not os.fork():
    check(session)
    session = linnet.InferenceSession(model, threads=3, env=session.environment)
    check(session)
    sys.exit(7)
assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
for _ in range(3):
    threading.Thread(target=forever, args=[session], daemon=True).start()
check(session)
"""


def test_a_forked_child_and_running_daemons_end_cleanly(tmp_path):
    (tmp_path / "model").write_bytes(rectifier())
    with (tmp_path / "model").open("rb") as model:
        done = python("-W", "ignore::DeprecationWarning", "-c", FORK_AND_EXIT, stdin=model)
    assert (done.returncode, done.stderr) == (0, "")
