"""The command line: parse, call the Python API, show."""

import gc
import os
import sys

from strandline.cli.signals import ending_promptly
from strandline.cli.unused_imports import skip_unused_imports
from strandline.errors.masking import masked


def main() -> None:
    # Our own threads use the cores; idle BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pydantic would look through every installed package for plugins of its own.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Importing makes many objects and no garbage, so collecting by default only slows the start.
    gc.set_threshold(200_000)
    # A worker back from compiled code should not wait 5 ms for the interpreter.
    sys.setswitchinterval(0.0002)
    skip_unused_imports()
    sys.excepthook = _print_traceback
    with ending_promptly():
        from strandline.cli.commands import app

        # Typer builds the parser of every command that it has, and only one is about to run.
        commands = app.registered_commands
        chosen = [e for e in commands if e.callback and [e.callback.__name__] == sys.argv[1:2]]
        app.registered_commands = chosen or commands
        try:
            app(sys.argv[1:], prog_name="strandline")
        finally:
            gc.freeze()


def _print_traceback(_kind: object, error: BaseException, _traceback: object) -> None:
    import traceback

    sys.stderr.write(masked("".join(traceback.format_exception(error))))
