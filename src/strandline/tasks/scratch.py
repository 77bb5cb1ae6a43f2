"""Working folders that do not outlive their process, even one that was killed."""

from __future__ import annotations

import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from strandline.errors import NO_ROOM, scratch_roots


class _Thread(threading.local):
    drafts: Path | None = None


_this = _Thread()


@contextmanager
def scratch_folder(root: Path) -> Iterator[Path]:
    """A private folder below `root`, marked as in use by a lock that dies with this process."""
    from filelock import FileLock

    folder = root / f".strandline-{uuid.uuid4().hex}"
    mark = folder.with_suffix(".lock")
    scratch_roots.append(str(root))
    try:
        with FileLock(mark):
            try:
                folder.mkdir(mode=0o700)
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        if error.errno in NO_ROOM and not error.filename:
            error.filename = str(root)
        raise
    finally:
        scratch_roots.remove(str(root))
        with suppress(OSError):
            mark.unlink()


@contextmanager
def drafting_in(folder: Path) -> Iterator[None]:
    """Keep this thread's drafts in a scratch folder. Locking one for each costs a millisecond."""
    before, _this.drafts = _this.drafts, folder
    try:
        yield
    finally:
        _this.drafts = before


@contextmanager
def draft_file(root: Path) -> Iterator[Path]:
    """A private path in a scratch folder below `root`, for a file that is renamed once whole."""
    held = _this.drafts
    with nullcontext(held) if held and held.parent == root else scratch_folder(root) as folder:
        draft = folder / f"draft-{uuid.uuid4().hex}"
        try:
            yield draft
        except BaseException:
            with suppress(OSError):
                draft.unlink()
            raise


def abandoned(root: Path) -> Iterator[Path]:
    """The scratch folders whose process is gone. Each is held while the caller has it."""
    for folder in {path.with_suffix("") for path in root.glob(".strandline-*")}:
        from filelock import FileLock

        # One that is in use times out, and another user's cannot be opened.
        with suppress(OSError), FileLock(folder.with_suffix(".lock"), blocking=False):
            yield folder


def sweep(root: Path) -> None:
    for folder in abandoned(root):
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            folder.with_suffix(".lock").unlink()
