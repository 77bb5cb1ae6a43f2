"""How the command line ends on Ctrl-C and SIGTERM. The Python API installs none of this."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

GRACE_S = 1.5
"""For cleaning up. After it the process just ends, which every output is made to survive."""

_STOPPING = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def ending_promptly() -> Iterator[None]:
    """Either signal ends the block with one line and the status 128 + its number."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Written to as the signal arrives, whereas a handler waits until compiled code returns.
    receiver, sender = os.pipe()
    if os.name == "posix":
        os.set_blocking(sender, False)
    signal.set_wakeup_fd(sender)
    watch = _Watch(receiver)
    watch.start()
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and stop.code != 128 + signal.SIGINT:  # As Typer ends.
            raise
        watch.heard.wait(0.2)
        # Before Python 3.14, an interrupt that passed through exec(), as when a dataclass is made,
        # has `python -m` die of SIGINT at exit. Another exec() makes it forget that.
        exec("")
        sys.exit(watch.report())


class _Watch(threading.Thread):
    def __init__(self, receiver: int) -> None:
        super().__init__(name="signals", daemon=True)
        self.heard, self._receiver = threading.Event(), receiver
        self._signal, self._reported = signal.SIGINT, threading.Lock()

    def run(self) -> None:
        while (number := os.read(self._receiver, 1)[0]) not in _STOPPING:
            pass
        self._signal = signal.Signals(number)
        self.heard.set()
        time.sleep(GRACE_S)
        os._exit(self.report())

    def report(self) -> int:
        """Say once that the command was stopped. Returns its exit status."""
        if self._reported.acquire(blocking=False):
            cursor = "\x1b[?25h" if os.isatty(2) else ""  # A progress bar hides it.
            line = f"{cursor}Stopped by {self._signal.name}. Run the command again to finish.\n"
            with suppress(OSError):
                os.write(2, line.encode())
        return 128 + self._signal
