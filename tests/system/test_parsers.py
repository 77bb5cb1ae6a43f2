"""Our own parsers give back what was written, and answer any text with a result or our error."""

import fnmatch
import json
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from strandline.core.product import PRODUCTS
from strandline.core.project.document import Document
from strandline.core.project.loading import parse_project
from strandline.core.project.model import Project
from strandline.errors import StrandlineError
from strandline.formats.tabular.arrays import strings
from strandline.formats.tabular.literals import Spelling, number, parse, parse_each, tidy
from strandline.layers import ogr_flags
from strandline.mosaics import cog_metadata
from strandline.remote.cron import Cron
from strandline.series.sources.table.cells import AmbiguousCellError, TimeParser, numbers
from strandline.sources.base import SOURCES
from strandline.sources.globs import compile_globs
from strandline.store import open_store
from tests.support.services import made

ANY = st.text(max_size=12)
MOMENTS = st.datetimes(datetime(1900, 1, 1), datetime(2099, 1, 1))  # noqa: DTZ001


def built_of(*pieces, most=12):
    """Text that is mostly a format's own pieces, so that it gets past the first check."""
    piece = st.one_of(*[st.sampled_from(pieces)] * 2, st.text(max_size=1))
    return st.lists(piece, max_size=most).map("".join)


def trees(leaves, keys):
    def branches(inner):
        return st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)

    return st.recursive(leaves, branches, max_leaves=6)


@given(st.dictionaries(st.sampled_from("abc"), trees(ANY | st.none(), ANY), min_size=1))
def test_a_document_gives_back_what_yaml_wrote(content):
    source = yaml.safe_dump(content).replace("${", "$${").encode()
    assert Document(source, "p.yaml").content == content


@given(built_of(*"[]{}:,-#'\"\\|>?\n\t ", "a: ", "&a ", "*a", "<<: ", "!!set ", "${", "products"))
@example('a: "\\UFFFFFFFF"')
@example('a: "\\U00110000"')
@example("a: &a [*a]")
def test_any_text_is_a_project_or_is_refused(text):
    with suppress(StrandlineError):
        parse_project(text.encode(), "p.yaml", Path("/project"))


SERVICE = {"url": "http://127.0.0.1:9"}
BLOCKS = [
    ("sources", {"type": "files", "path": "in"}),
    ("sources", {"type": "table", "path": "in"}),
    ("sources", {"type": "urls", "url": "http://127.0.0.1:9/{date:%Y%m%d}.tif"}),
    *(("sources", {"type": kind, "collections": ["a"]} | SERVICE) for kind in ("cmr", "stac")),
    *(("sources", {"type": kind} | SERVICE) for kind in ("cdse", "usgs", "wqp", "sensorthings")),
    *(("products", {"type": kind, "source": "in"}) for kind in ("mosaic", "cube", "layer")),
    *(("products", {"type": kind}) for kind in ("summary", "trend", "exceedance")),
]
ODD = ["", "-1", "1e999", "nan", "9" * 30, "9" * 30 + "d", "[z-a]", "(", "%", "{", "\0", "http://["]
ODD += ["~nobody-here/a", None, [], [[]], ["a", None], {}, {"type": []}, {"a": {"b": "c"}}]


@pytest.mark.parametrize(("section", "block"), BLOCKS, ids=[block["type"] for _, block in BLOCKS])
def test_any_value_of_any_key_is_taken_or_refused(section, block, monkeypatch):
    # Each unknown type would search every installed package for a plugin again.
    monkeypatch.setattr(metadata, "entry_points", cache(metadata.entry_points))
    kind = (SOURCES if section == "sources" else PRODUCTS).load(block["type"])
    crashes = []
    for key in kind.model_fields:
        for value in ODD:
            content = {"sources": {"in": BLOCKS[0][1]}, "products": {}}
            content[section]["it"] = block | {key: value}
            try:
                with suppress(StrandlineError, ValidationError):
                    Project.model_validate(content, context={"folder": Path("/project")})
            except Exception as error:
                crashes.append(f"{key}: {value!r} gives {error!r}")
    assert crashes == []


@given(built_of(*"*?[]!{},-/\\^ab", "**/", "[b-a]", "[a--]"), ANY)
def test_any_text_is_a_glob_or_is_refused(glob, name):
    with suppress(StrandlineError):
        compile_globs(glob).match(name)


@given(
    st.lists(st.sampled_from([*"ab.*?", "[ab]", "[!a]", "[a-c]", "[a-]"]), min_size=1, max_size=4),
    st.text("abc.-", min_size=1, max_size=4),
)
def test_a_glob_on_a_name_agrees_with_fnmatch(parts, name):
    glob = "".join(parts)
    assert bool(compile_globs(glob).match(name)) == fnmatch.fnmatchcase(name, glob)


def read_back(content):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "day").write_bytes(content)
        store = open_store(folder)
        return cog_metadata.read_metadata(store, "day"), cog_metadata.read_inputs(store, "day")


MARKUP = built_of("<", ">", "&", '"', "</Item>", "\\")


@given(st.dictionaries(MARKUP, MARKUP, max_size=2), MARKUP, st.sampled_from([0, 1, 300]))
def test_a_record_is_read_back(declared, name, count):
    inputs = [
        cog_metadata.InputGranule(f"{name}{n}", name, "v", "a", "b", "used", name)
        for n in range(count)
    ]
    expected = cog_metadata.metadata_for(declared, {each.id: "v" for each in inputs})
    assert read_back(cog_metadata.as_receipt(cog_metadata.as_gdal_items(declared, inputs))) == (
        expected,
        inputs,
    )


ITEMS = ANY | trees(st.integers(0, 2) | ANY, st.sampled_from(["format", "settings"])).map(
    json.dumps
)


@given(ITEMS, ITEMS)
@example("[" * 5000, "")
@example('{"format":1,"fingerprint":"","settings":{}}', "[1]")
def test_any_text_is_a_record_or_is_refused(summary, inputs):
    with suppress(StrandlineError):
        read_back(cog_metadata.as_receipt({"STRANDLINE": summary, "STRANDLINE_INPUTS": inputs}))


def some(first, last):
    return st.frozensets(st.integers(first, last), min_size=1)


@given(
    st.builds(
        Cron, some(0, 59), some(0, 23), st.none() | some(1, 28), some(1, 12), st.none() | some(0, 6)
    )
)
def test_a_cron_line_is_read_back(cron):
    assert Cron.parse(str(cron)) == cron


@given(st.lists(st.just("*") | built_of(*"*/-,0139", "mon", "feb", most=3), min_size=5, max_size=5))
def test_any_text_is_a_cron_line_or_is_refused(fields):
    try:
        cron = Cron.parse(" ".join(fields))
    except ValueError:  # Which `deploy` reports, with the key.
        return
    assert Cron.parse(str(cron)) == cron
    assert cron.shifted(61)


PAIRS = st.tuples(
    st.sampled_from([name for names in ogr_flags.OPTIONS.values() for name in names]),
    st.sampled_from(["YES", "no", "3"]) | ANY,
).map("=".join)
FLAGS = st.sampled_from([*ogr_flags.SWITCHES, *ogr_flags.WITH_VALUE, *ogr_flags.OPTIONS])


@given(st.lists(st.tuples(FLAGS, PAIRS | ANY), max_size=3), st.lists(FLAGS | ANY, max_size=1))
def test_any_words_are_ogr2ogr_flags_or_are_refused(pairs, last):
    with suppress(StrandlineError):
        ogr_flags.layer_settings([*(word for pair in pairs for word in pair), *last])


@given(st.lists(st.text(st.characters(exclude_characters='"'), min_size=1), min_size=1), ANY)
def test_names_and_conditions_pass_through_the_flags(names, where):
    flags = ["-select", ",".join(f'"{name}"' for name in names), "-where", where]
    assert ogr_flags.layer_settings(flags) == {"select": names, "where": where}


def logger_file(suffix, readings):
    if suffix == "mon":
        lines = ["[Series settings]", "Location =W1", "[Channel 1 from data header]"]
        lines += ["Identification =LEVEL", "Reference level =0 m", "[Data]", str(len(readings))]
        lines += [f"{time:%Y/%m/%d %H:%M:%S}.0  {value}" for time, value in readings]
        return "\n".join([*lines, "END OF DATA FILE\n"])
    logs = "".join(
        f"<Log><Date>{time:%Y/%m/%d}</Date><Time>{time:%H:%M:%S}</Time><ch1>{value}</ch1></Log>"
        for time, value in readings
    )
    return (
        "<Body><Instrument_info><Location>W1</Location></Instrument_info><Ch1_data_header>"
        "<Identification>LEVEL</Identification><Unit>m</Unit></Ch1_data_header>"
        f"<Data>{logs}</Data></Body>"
    )


def read_logger(suffix, text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"a.{suffix}").write_text(text)
        source = made({"type": "table", "path": folder, "parameters": {"waterlevel": "LEVEL"}})
        return list(source.read(source.files()[0], Path(folder)))


@pytest.mark.parametrize("suffix", ["mon", "xle"])
@settings(max_examples=25)
@given(st.lists(st.tuples(MOMENTS, st.decimals(-99, 99, places=2)), min_size=1, max_size=4))
def test_a_logger_file_is_read_back(suffix, readings):
    rows = [
        row
        for part in read_logger(suffix, logger_file(suffix, readings))
        for row in part.readings.to_pylist()
    ]
    assert [(datetime.fromisoformat(row["time"]), Decimal(row["value"])) for row in rows] == [
        (time.replace(microsecond=0), value) for time, value in readings
    ]


@pytest.mark.parametrize("suffix", ["mon", "xle"])
@given(st.integers(0, 330), st.integers(0, 30), built_of(*"<>/=:.,\n 09", "[Data]", most=4))
def test_a_spoiled_logger_file_is_read_or_refused(suffix, start, length, patch):
    text = logger_file(suffix, [(datetime(2024, 3, 1, tzinfo=UTC), 1.5)] * 2)
    start %= len(text)
    with suppress(StrandlineError):
        read_logger(suffix, text[:start] + patch + text[start + length :])


@pytest.mark.parametrize(("mark", "group"), [(".", ","), (",", "."), (",", " "), (".", "'")])
@settings(max_examples=40)
@given(st.decimals(-(10**9), 10**9, places=2))
def test_a_number_is_read_back(mark, group, value):
    text = f"{value:,}".translate({ord("."): mark, ord(","): group})
    spelling = Spelling(mark, grouped=True)
    assert number(text, spelling) == value
    assert parse(strings([text]), "float", spelling).to_pylist() == [float(value)]
    assert Decimal(numbers(strings([f"<{text}"]), spelling)[0].as_py()[1:]) == value


@pytest.mark.parametrize(
    "written", ["%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%d-%b-%Y %H%M", "%B %d, %Y %I:%M %p"]
)
@settings(max_examples=40)
@given(MOMENTS)
def test_a_time_is_read_back(written, moment):
    text = strings([moment.strftime(written)])
    times, _ = TimeParser(None, lambda: [text]).read(text)
    assert times.to_pylist() == [moment.isoformat(timespec="minutes")]


CELLS = built_of(*"019.,-+e/: TZ", "2024-02-30", "0001-01-01T00:00+01", "13/01/2024", "٣", most=5)


@settings(max_examples=300)
@given(
    st.lists(CELLS, min_size=1, max_size=3),
    st.builds(Spelling, st.sampled_from(".,"), st.booleans(), st.sampled_from([None, "%d/%m/%Y"])),
)
def test_any_cell_is_a_value_or_is_left_as_text(cells, spelling):
    text = tidy(strings(["1", *cells]))[1:]
    for kind in ("bool", "int", "float", "date", "timestamp", "timestamptz", "time"):
        assert len(parse_each(text, kind, spelling)) == len(cells)
        if text.null_count < len(cells) and (values := parse(text, kind, spelling)) is not None:
            assert values.null_count == text.null_count
    with suppress(AmbiguousCellError):  # Which a table reports, with the file and the line.
        assert len(numbers(text, spelling)) == len(cells)
    with suppress(AmbiguousCellError):
        assert len(TimeParser(spelling.date_format, lambda: [text]).read(text)[0]) == len(cells)
