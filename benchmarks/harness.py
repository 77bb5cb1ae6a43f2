"""Measuring whole processes, and printing what was measured."""

import subprocess
import sys
from dataclasses import dataclass

# A child's peak memory starts at its parent's, so a small process of its own does the starting.
STARTER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_maxrss, used.ru_utime + used.ru_stime)
sys.exit(status)
"""
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True, order=True)
class Measure:
    seconds: float
    peak_bytes: int  # resident, mapped files included
    cpu_seconds: float = 0.0


def measure(command):
    """Run a command to its end. A failure stops the benchmark and shows the command's output."""
    words = [str(word) for word in command]
    done = subprocess.run([sys.executable, "-c", STARTER, *words], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr}")
    seconds, peak, cpu = done.stdout.split()
    return Measure(float(seconds), int(peak) * RSS_UNIT, float(cpu))


def print_table(rows):
    """Print dicts as a Markdown table, with a column for every key."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, *([str(row.get(key, "")) for key in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")
