"""The manual's pages, and a reader who follows one of them at a shell.

A block after a paragraph that ends with a file's name and a colon is saved as that file. In a
`console` block, each `$` line is run, and the lines below it are what it must print.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]

BLOCK = re.compile(
    r"(?:`(?P<file>[\w./-]+\.\w+)`:\n\n)?^```(?P<kind>\w+)\n(?P<text>.*?)^```", re.S | re.M
)
SERVERS = "strandline serve", "python -m http.server"
PORTS = "8000", "8001"
VARYING = {
    r"done in [\d.]+ s": "done",
    r"\b[\d,]+ (min|h|d)\b": "AGE",
    r"\b20(2[6-9]|[3-9]\d)-\d\d-\d\d \d\d:\d\d": "NOW",  # The pages' own data are older.
    r"\b[\d.]+ [kM]B\b": "SIZE",  # Compressed sizes differ between versions of the codecs.
    r"\S*/strandline serve": "strandline serve",
    r" +": " ",
}


def name_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def blocks(page, kind):
    return [each["text"] for each in BLOCK.finditer(page.read_text()) if each["kind"] == kind]


def commands_in(text):
    """Each command of a console block, with what it prints."""
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.M)


def steady(text):
    """Output, less what depends on the clock or the machine."""
    for pattern, replacement in VARYING.items():
        text = re.sub(pattern, replacement, text)
    return [line.strip() for line in text.splitlines()]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


class Reader(ExitStack):
    """Follows a page in a folder. Servers that the page starts run until the reader is closed."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.ports = {port: free_port() for port in PORTS}
        self.stand_ins = {}
        """What the page says, such as a service's address, and what is used in its place."""
        self.shown_as = {}
        """What is printed, such as a recent date, and what the page shows in its place."""
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.environment = {"PATH": path, "PYTHONUNBUFFERED": "1", "LC_ALL": "C.UTF-8"}

    def follow(self, page):
        assert all(said in page.read_text() for said in self.stand_ins), "It would go online."
        for block in BLOCK.finditer(page.read_text()):
            if block["file"] and block["kind"] != "console":
                self.save(block["file"], self._here(block["text"]))
            elif block["kind"] == "console":
                for command, shown in commands_in(block["text"]):
                    self.check(command, shown)

    def save(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def check(self, command, shown):
        printed, status = self.run(command, shown)
        assert steady(printed) == steady(shown), f"$ {command}\n{printed}"
        has_failed = bool(re.search(r"\b(failed|faulty)\b|error:", shown))
        assert bool(status) == has_failed, f"$ {command}\nexited with {status}"

    def run(self, command, shown=""):
        """What a command prints, and its exit status."""
        if command == "pip install --quiet --editable .":
            self.install()
            return "", 0
        if command.startswith("sqlite3") and not shutil.which("sqlite3"):
            pytest.skip("The sqlite3 command is not installed.")
        if command.startswith("strandline serve"):
            command += " --port 8000"
        is_server = command.startswith(SERVERS)
        process = subprocess.Popen(
            ["bash", "-c", "exec " * is_server + self._here(command)],
            cwd=self.folder,
            env=os.environ | self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.enter_context(process)
        self.callback(process.terminate)
        printed = process.stdout.readline() if is_server else process.communicate(timeout=300)[0]
        for said, used in (self.ports | self.stand_ins).items():
            printed = re.sub(rf"\b{re.escape(used)}\b", said, printed)
        for used, said in self.shown_as.items():
            printed = printed.replace(used, said)
        return printed.replace(f"{self.folder}/", ""), process.returncode

    def install(self):
        """Announce the folder's entry points as pip would, leaving the environment alone."""
        project = tomllib.loads((self.folder / "pyproject.toml").read_text())["project"]
        points = (
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in named.items())
            for group, named in project["entry-points"].items()
        )
        self.save("plugin-1.dist-info/METADATA", f"Name: {project['name']}\nVersion: 1\n")
        self.save("plugin-1.dist-info/entry_points.txt", "".join(points))
        paths = filter(None, [str(self.folder), os.environ.get("PYTHONPATH")])
        self.environment["PYTHONPATH"] = os.pathsep.join(paths)

    def _here(self, text):
        for said, used in (self.ports | self.stand_ins).items():
            text = re.sub(rf"\b{re.escape(said)}\b", used, text)
        return text
