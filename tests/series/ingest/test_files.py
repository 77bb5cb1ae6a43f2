"""A new or changed file is read whole, and replaces its own readings."""

import json

import pytest
from typer.testing import CliRunner

from strandline.cli.commands import app

LAB = {"type": "sheets", "path": "lab", "timezone": "UTC", "units": {"waterlevel": "ft"}}


@pytest.fixture
def sheet(loader):
    loader.write({"lab": LAB})
    (folder := loader.workspace.folder / "lab").mkdir()

    def write(name, values, more=""):
        rows = [f"a,Waterlevel,2024-01-{1 + n:02} 00:00,{value}" for n, value in values.items()]
        (folder / name).write_text("\n".join(["site,analyte,time,value", *rows, more]))
        return folder / name

    return write


@pytest.mark.parametrize("values", [(1, 2), (2, 1)])
def test_the_loser_of_two_files_is_counted_whichever_is_read_first(loader, sheet, values):
    for name, value in zip(("one.csv", "two.csv"), values, strict=True):
        sheet(name, {0: value})
        [outcome] = loader.run().outcomes
    assert (loader.values(), len(loader.rejected())) == ({0: 2}, 1)
    assert "1 row read" in outcome.message and "1 rejected" in outcome.message


def test_a_changed_file_replaces_its_own_readings_and_no_others(loader, sheet):
    sheet("one.csv", {0: 1, 1: 1, 2: "dry"})
    sheet("two.csv", {5: 2})
    assert [task.reason for task in loader.plan()] == ["2 files new"]
    loader.run()
    assert [(e.file, e.value, e.reason) for e in loader.rejected()] == [
        ("one.csv", "dry", "dry well")
    ]
    assert not loader.plan().tasks
    sheet("one.csv", {1: 3, 2: 3})
    assert [task.reason for task in loader.plan()] == ["1 file changed"]
    loader.run()
    assert (loader.values(), loader.rejected()) == ({1: 3, 2: 3, 5: 2}, [])
    before = loader.everything()
    loader.run("lab", force=True)
    assert loader.everything() == before


def test_a_reading_that_two_files_hold_outlives_either(loader, sheet):
    sheet("one.csv", {0: 1, 1: 1, 2: 1})
    sheet("two.csv", {1: 2, 2: 2, 3: 2})
    loader.run()
    sheet("two.csv", {2: 2, 3: 2})
    loader.run()
    assert loader.values() == {0: 1, 1: 1, 2: 2, 3: 2}
    assert not loader.plan().tasks


def test_a_bad_file_fails_alone_and_whole(loader, sheet):
    sheet("one.csv", {0: 1})
    loader.run()
    sheet("one.csv", {0: 2}, "cut,,,")
    sheet("two.csv", {5: 2})
    assert [each.message for each in loader.workspace.run().failures] == ["one.csv is cut off."]
    assert loader.values() == {0: 1, 5: 2}


def test_an_emptied_or_missing_file_shrinks_nothing_unasked(loader, sheet):
    sheet("one.csv", {0: 1})
    gone = sheet("two.csv", {1: 1})
    loader.run()
    gone.unlink()
    sheet("one.csv", {})
    assert "--allow-shrink" in loader.workspace.run().failures[0].message
    assert len(loader.values()) == 2
    assert "two.csv" in loader.run(allow_shrink=True).plan.notes[0].message
    assert loader.values() == {1: 1}


def test_new_settings_read_files_again_and_a_new_name_does_not(loader, sheet):
    sheet("one.csv", {0: 1})
    loader.write({"lab": LAB | {"timezone": None}})
    assert "Declare 'timezone'" in loader.workspace.run().failures[0].message
    loader.write({"lab": LAB})
    loader.run()
    loader.write({"lab": LAB | {"timezone": "-06:00"}})
    loader.run()
    assert loader.values() == {0.25: 1}
    loader.write({"field": LAB | {"timezone": "-06:00"}})
    assert loader.run().outcomes[0].message.startswith("0 files")
    assert loader.rows("source") == [("field",)]


def test_a_folder_that_cannot_be_listed_is_a_failed_source(loader):
    loader.write({"lab": LAB}, all={"type": "digest", "sources": ["lab"]})
    assert not loader.workspace.run().ok
    assert loader.selected("all", lambda found: found.states())[0].state == "failed"


def test_the_commands_load_sources_and_list_rejections(loader, sheet):
    sheet("one.csv", {0: 1, 1: "1;2"})

    def cli(*words):
        return CliRunner().invoke(app, [*words, "-p", str(loader.workspace.file)])

    assert "Fetches of readings: 1 asked for, 1 made." in cli("plan").stdout
    assert cli("run", "--sources").exit_code == 0
    assert json.loads(cli("rejected", "--json").stdout)["rejected"][0]["value"] == "1;2"
    assert "not a number" in cli("rejected", "lab").stdout
    assert cli("rejected", "lap").exit_code == 2
    days = "--from", "2024-01-01", "--to", "2024-01-02"
    assert cli("backfill", "lab", *days, "--site", "a").exit_code == 2
