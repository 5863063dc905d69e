"""Ctrl-C, or a fork, while a kernel is being compiled."""

import gc
import multiprocessing
import signal
import sys
import threading
import time

import pytest
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from gaintree._util.threads import map_in_threads
from tests.jit.utils import make_kernel

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and fork"),
    pytest.mark.usefixtures("empty_cache"),
]


class FirstPassListener(event.Listener):
    """Run `action` inside the compiler, then sleep so that other threads can react."""

    def __init__(self, action):
        self.actions = [action]

    def on_start(self, started):
        if self.actions:
            self.actions.pop()()
            time.sleep(0.5)

    def on_end(self, end_event):
        pass


def send_sigint_in_callback():
    """LLVM calls back into Python, and an exception that is raised there is lost."""
    try:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.05)
    except KeyboardInterrupt:
        pass


def call_in_worker_thread(double):
    main_thread, started = threading.current_thread(), threading.Event()

    def run_task(number):
        if threading.current_thread() is main_thread:
            return started.wait(60)
        started.set()
        return double(number)

    map_in_threads(run_task, [1, 2], 2)


@pytest.mark.parametrize(
    "call", [lambda double: double(1), call_in_worker_thread], ids=["main", "worker"]
)
def test_sigint_stops_compiler_and_leaves_it_usable(call):
    double = make_kernel()
    with event.install_listener("numba:run_pass", FirstPassListener(send_sigint_in_callback)):
        with pytest.raises(KeyboardInterrupt):
            call(double)
        with global_compiler_lock:
            assert not double.signatures
    assert double(21) == 42
    assert gc.isenabled()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_child_forked_during_compilation_can_compile():
    double, compiling = make_kernel(), threading.Event()
    thread = threading.Thread(target=double, args=[1])
    child = multiprocessing.get_context("fork").Process(target=double, args=[1.5])
    with event.install_listener("numba:run_pass", FirstPassListener(compiling.set)):
        thread.start()
        compiling.wait(60)
        child.start()
        thread.join()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
