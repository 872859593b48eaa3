"""A library in a process of its own, which runs only while it answers a call."""

import os
import signal
import subprocess
import sys
from multiprocessing import Pipe
from typing import Any

from bench.contestants import Contestant
from bench.paths import CHECKOUT


class WorkerError(Exception):
    """The library raised an exception, or its process died."""


class Worker:
    """Forwards calls to a Runner.

    Thread pools spin for milliseconds after their last task, on the cores that the next library
    is about to be timed on. So the process is stopped with SIGSTOP between calls.
    """

    def __init__(self, contestant: Contestant, isa: str, threads: int) -> None:
        self.contestant = contestant
        self._environment = contestant.environment(isa, threads)
        self._start()

    def call(self, method: str, *arguments: object) -> Any:
        if self._process.poll() is not None:
            self._start()
        self._process.send_signal(signal.SIGCONT)
        try:
            self._connection.send((method, arguments))
            value, failure = self._connection.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            raise WorkerError(f"the {self.contestant.title} process died: {cause}") from None
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)
        if failure:
            raise WorkerError(failure)
        return value

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "bench.runner", str(theirs.fileno())],
                cwd=CHECKOUT,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # if this process is killed, the kernel hangs up a stopped group
            )
        self._connection.send(self.contestant)
