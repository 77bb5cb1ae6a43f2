"""`make live`: probes every source of the projects that use the public services.

Give project files to probe those instead. Each exchange is saved under `live/`.
"""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import strandline
from strandline.commands.examples import examples
from strandline.errors import StrandlineError, explain
from strandline.sources.base import Source

EXAMPLES = ("opera-rtc", "sentinel1-arctic", "sentinel2", "osisaf", "ecmwf", "cmems", "new-mexico")
SAVED = Path("live")


def public_projects() -> list[Path]:
    own = sorted(Path(__file__).with_name("live_projects").glob("*.yaml"))
    return [*(examples()[name] for name in EXAMPLES), *own]


def missing_login(source: Source) -> list[str]:
    """The variables in which a source looks for its login, if none of them is set."""
    secret = getattr(source, "secret", None)
    names = [secret] if secret else list(source.usual_secrets)
    return [] if any(map(os.environ.get, names)) else names


def probe_project(file: Path) -> Iterator[tuple[str, str, list[str]]]:
    """Each source's label, its verdict, and the lines that explain it."""
    settings = re.sub(r"(?m)(^|\s)#.*", "", file.read_text())
    if unset := [name for name in re.findall(r"\$\{(\w+)\}", settings) if name not in os.environ]:
        yield file.stem, "skipped", [f"not set: {', '.join(unset)}"]
        return
    try:
        project = strandline.load_project(file)
    except StrandlineError as error:
        yield file.stem, "failed", [explain(error)]
        return
    # A mosaic of the same name would be probed in the source's place.
    project = project.model_copy(update={"products": {}})
    for name, source in project.sources.items():
        label = f"{file.stem}.{name}"
        if unset := missing_login(source):
            yield label, "skipped", [f"not set: {', '.join(unset)}"]
            continue
        found = strandline.probe(project, name, save=SAVED / f"{label}.har")
        rows = [(step, text) for step, text in found.rows() if step not in ("asset", "")]
        is_fetched = dict(rows)["fetch"].startswith("ok")
        verdict = "ok" if is_fetched else "incomplete" if found.ok else "failed"
        yield label, verdict, [f"{step:8}{text}" for step, text in rows]


def main(files: list[Path]) -> int:
    SAVED.mkdir(exist_ok=True)
    verdicts: Counter[str] = Counter()
    for file in files:
        for label, verdict, lines in probe_project(file):
            verdicts[verdict] += 1
            print(f"{label}: {verdict}", *lines, sep="\n  ", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return 1 if verdicts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main([*map(Path, sys.argv[1:])] or public_projects()))
