"""Reads a generated workflow, and runs its step as a GitHub runner would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml


def workflows_in(root):
    found = sorted((root / ".github" / "workflows").glob("*.yml"))
    return {path.stem: yaml.safe_load(path.read_text()) for path in found}


def crons_of(workflow):
    return [entry["cron"] for entry in workflow["on"].get("schedule", [])]


def step_of(workflow, name="Run"):
    return next(step for step in workflow["jobs"]["run"]["steps"] if step.get("name") == name)


def run_step(root, workflow, secrets, inputs=None, name="Run", **runner):
    """The step sees only its own `env`, in which what is not set is empty, and `runner`."""
    contexts = {"secrets": secrets, "inputs": inputs or {}}
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(root),
        "GITHUB_STEP_SUMMARY": str(root / "summary.md"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    } | runner
    step = step_of(workflow, name)
    assert "${{" not in step["run"]
    for key, value in step.get("env", {}).items():
        context, entry = re.fullmatch(r"\$\{\{ (\w+)\.(\w+) \}\}", value).groups()
        env[key] = contexts[context].get(entry, "")
    folder = root / workflow["jobs"]["run"]["defaults"]["run"]["working-directory"]
    shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(shell, cwd=folder, env=env, capture_output=True, text=True)
