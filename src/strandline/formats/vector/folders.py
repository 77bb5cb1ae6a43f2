"""Vector data that is a folder of files."""

import os


def geodatabase_of(path: str) -> str | None:
    """The folder of the File Geodatabase that a file is part of, if it is part of one."""
    folder = path[: max(path.rfind("/"), path.rfind(os.sep), 0)]
    return folder if folder[-4:].lower() == ".gdb" else None
