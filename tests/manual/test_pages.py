"""Examples in the manual are valid, its links and names resolve, and generated pages are fresh."""

import json
import pkgutil
import re
import shlex
import subprocess
import sys

import jsonschema
import pytest
import typer
import yaml

import strandline
from strandline.cli.commands import app
from strandline.commands.examples import examples
from tests.manual.pages import DOCS, PAGES, ROOT, blocks, name_of
from tools import reference

COMMANDS = typer.main.get_command(app).commands
NOT_PYTHON = {
    *("strandline.yaml", "strandline.gpkg", "strandline.cwl"),  # files
    *("strandline.readers", "strandline.sources", "strandline.products"),  # entry point groups
    "strandline.locks",  # a logger
}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.fixture(scope="module")
def schema():
    """The published schema, which another test shows to be current."""
    content = json.loads((DOCS / "strandline.schema.json").read_text())
    validator = jsonschema.validators.validator_for(content)
    validator.check_schema(content)
    return validator(content)


def test_generated_pages_are_current():
    stale = [path.name for path, text in reference.generated().items() if path.read_text() != text]
    assert not stale, "Run: make docs"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{name_of(page)}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, "yaml"))
        if "plugins" not in page.stem  # These need their plugins, and are run with them.
    ],
)
def test_yaml_examples_are_valid_projects(text, schema, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "postgresql://127.0.0.1/db" if "DATABASE" in name else "value")
    (tmp_path / "strandline.yaml").write_text(text)
    monkeypatch.setenv("ALERT_URL", "json://127.0.0.1:9")
    assert strandline.load_project(tmp_path).store
    schema.validate(yaml.load(text, yaml.BaseLoader) if "<<" not in text else yaml.safe_load(text))


def test_the_schema_takes_the_init_examples_and_refuses_a_slip(schema):
    for file in examples().values():
        schema.validate(yaml.safe_load(file.read_text()))
    slip = {"products": {"a": {"type": "mosaic", "source": "s", "grid": {"resolutoin": 1}}}}
    with pytest.raises(jsonschema.ValidationError, match="resolutoin"):
        schema.validate(slip)


def test_commands_in_the_manual_parse_and_every_command_is_there():
    shells = (text for page in PAGES for kind in ("sh", "text") for text in blocks(page, kind))
    lines = re.findall(
        r"^(?:\$ )?strandline (\w+)(.*)$", "".join(shells).replace("\\\n", " "), re.M
    )
    assert len(lines) > 10
    for name, rest in lines:
        words = shlex.split(rest.partition(" -- ")[0], comments=True)
        known = {
            option
            for parameter in COMMANDS[name].params
            for option in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {word.strip("[]") for word in words if word.lstrip("[").startswith("--")} <= known
    overview = (DOCS / "reference/commands.md").read_text()
    assert [
        name for name in COMMANDS if not re.search(rf"^\| [^|]*`{name}\b", overview, re.M)
    ] == []


def test_every_init_example_is_listed():
    listed = (DOCS / "reference/examples.md").read_text()
    assert [name for name in examples() if f"`{name}`" not in listed] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links(ROOT / "README.md")}


def test_pages_that_the_source_names_exist():
    files = (each for each in ROOT.glob("src/**/*.*") if each.suffix in (".py", ".yaml", ".txt"))
    named = {page for each in files for page in re.findall(r"docs/[\w/-]+\.md", each.read_text())}
    assert [page for page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize("page", sorted(DOCS.glob("*/*.md")), ids=name_of)
def test_python_names_can_be_imported(page):
    for name in set(re.findall(r"`(strandline(?:\.\w+)+)", prose(page))) - NOT_PYTHON:
        pkgutil.resolve_name(name)


def test_the_python_example_runs(workspace):
    workspace.granule("a_20240301")
    workspace.declare()
    example = blocks(DOCS / "guides/python.md", "python")[0]
    subprocess.run([sys.executable, "-c", example], cwd=workspace.folder, check=True)
    assert workspace.path("2024-03-01").exists()
