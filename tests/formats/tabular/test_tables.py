import csv
import io
import zipfile
from datetime import UTC, date, datetime, time

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strandline.errors import TableError
from strandline.formats.tabular.arrays import strings
from strandline.formats.tabular.delimited import DelimitedReader
from strandline.formats.tabular.inference import Column, TypeInference
from strandline.formats.tabular.literals import Spelling
from strandline.formats.tabular.spreadsheet import SpreadsheetReader
from strandline.formats.tabular.table import TableOptions
from strandline.formats.tabular.types import widen


def cells(table):
    return [
        list(row)
        for rows in table.rows()
        for row in zip(*(column.to_pylist() for column in rows.columns), strict=True)
    ]


def delimited(folder, text, **options):
    path = folder / "t.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return DelimitedReader(path, "t.csv", TableOptions(**options))


def infer(*parts, spelling=Spelling(), declared=None):  # noqa: B008
    inference = TypeInference(spelling, declared)
    while True:
        converted = [inference.convert(Column(strings(part)))[0] for part in parts]
        if inference.finish():
            return inference.kind, [value for part in converted for value in part.to_pylist()]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\nx,1,2\ny,3,4\n",
        "\ufeffa,b,c\r\nx,1,2\r\ny,3,4",
        "a,b,c\rx,1,2\ry,3,4\r",
        "sep=;\na;b;c\nx;1;2\ny;3;4\n",
        "Wells, 2024\n\na|b|c\nx|1|2\n||\n\ny|3|4\n",
        "Serial:,A12\nModel:,B\na,b,c\nx,1,2\ny,3,4\n",
        "# it's a \"comment\na\tb\tc\n5s\t3n\t3n\nx\t1\t2\n# end\ny\t3\t4\n",
        "a,b,c\n,(m),degrees_north\nx,1,2\ny,3,4\n",
        "# data_fields: a b c\n x   1  2\n y   3  4\n",
        'a, b, c\nx, "1", 2\ny, 3, 4\n',
        'a,b,c\nx,1,"2"  \r\ny,3,"4" ',
        "a,b,c\nx,1,2,\ny,3,4,,\n",
    ],
)
def test_dialects_and_preambles(tmp_path, text):
    table = delimited(tmp_path, text)
    assert table.names == ["a", "b", "c"]
    assert cells(table) == [["x", "1", "2"], ["y", "3", "4"]]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.text('ab,"\n é', min_size=1).map("v{}".format), min_size=2, max_size=2))
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows):
    text = io.StringIO()
    csv.writer(text).writerows([["p", "q"], *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("strandline.formats.tabular.delimited.BLOCK_BYTES", 64)
        table = delimited(tmp_path_factory.mktemp("t"), text.getvalue(), delimiter=",")
        assert cells(table) == rows


def test_repeated_and_blank_names_are_told_apart(tmp_path):
    assert delimited(tmp_path, "a,A,a_2,\n1,2,3,4\n").names == ["a", "A_3", "a_2", "field_4"]


def test_an_unclosed_quote_does_not_swallow_the_rest(tmp_path):
    with pytest.raises(TableError, match="line 3: a quoted value is not closed"):
        cells(delimited(tmp_path, 'a,b\n1,x\n2,"y\n3,z\n'))


@pytest.mark.parametrize("block", [16, 1000])
@pytest.mark.parametrize("irregular", ["", "# note\n"])
def test_stray_quotes_are_read_alike_by_both_parsers(tmp_path, monkeypatch, block, irregular):
    monkeypatch.setattr("strandline.formats.tabular.delimited.BLOCK_BYTES", block)
    start = 'a,b\n1,5" pipe\n2,"two\nlong\nlines, ""quoted"""\n'
    rows = [["1", '5" pipe'], ["2", 'two\nlong\nlines, "quoted"']]
    assert cells(delimited(tmp_path, start + irregular)) == rows
    for stray in ('3,"big" well\n', '3,"open'):
        with pytest.raises(TableError, match=f"line {6 + bool(irregular)}: a quoted value is not"):
            cells(delimited(tmp_path, start + irregular + stray))


@pytest.mark.parametrize("row", ["m,-,,", "-,-,,", "(none),(none),,", "x,decimal degrees,,"])
def test_a_row_that_may_be_units_is_never_dropped(tmp_path, row):
    text = f"sex,note,lon,lat\n{row}\nf,tagged,1,2\n"
    with pytest.raises(TableError, match=r"line 2: .* units or a row of data.*'header_line' to 1"):
        delimited(tmp_path, text)
    assert len(cells(delimited(tmp_path, text, header_line=1))) == 2


@pytest.mark.parametrize("row", ["-,-,-,-", "---,----,---,---", "===,====,===,", "—,—,—,—"])
def test_a_rule_under_the_names_is_passed_over(tmp_path, row):
    table = delimited(tmp_path, f"sex,note,lon,lat\n{row}\nf,tagged,1,2\n")
    assert cells(table) == [["f", "tagged", "1", "2"]]
    assert "line 2 holds only dashes" in table.notes["units"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_declared_and_never_guessed(tmp_path, encoding):
    text = "a,b\nPeña,1\n".encode(encoding)
    assert cells(delimited(tmp_path, text, encoding=encoding)) == [["Peña", "1"]]
    with pytest.raises(TableError, match="Set 'encoding'"):
        cells(delimited(tmp_path, text))


@pytest.mark.parametrize(
    ("texts", "kind", "values"),
    [
        (["1", " -2 ", "+3", None, "NA"], "int", [1, -2, 3, None, None]),
        (["9007199254740993", "0"], "int", [9007199254740993, 0]),
        (["1", "0.5", "+000.250", "-1e3"], "float", [1, 0.5, 0.25, -1000]),
        (["TRUE", "false"], "bool", [True, False]),
        (["2024-01-31", "2024-02-01"], "date", [date(2024, 1, 31), date(2024, 2, 1)]),
        (["2024-01-31T02:00+02:00"], "timestamptz", [datetime(2024, 1, 31, tzinfo=UTC)]),
        (["10:20:30"], "time", [time(10, 20, 30)]),
    ],
)
def test_types(texts, kind, values):
    assert infer(texts) == infer(*([text] for text in texts)) == (kind, values)


@pytest.mark.parametrize(
    "texts",
    [
        ["12", "007"],
        ["12", "0x1F"],
        ["1", "+4412345678"],
        ["1", "9223372036854775808"],
        ["9007199254740993", "0.5"],
        ["0.5", "9007199254740993"],
        ["1.5", "12E999"],
        ["1", "1,234"],
        ["NA", "NA"],
        ["NA", "FR"],
        ["1", "true"],
        ["01/02/2024"],
        ["2024-02-30"],
        ["2024-01-31T00:00:00Z", "2024-01-31T00:00:00"],
        ["2024-01-31T00:00:00.123456789"],
    ],
)
def test_what_a_type_would_change_stays_text(texts):
    assert infer(texts) == infer(*([text] for text in texts)) == ("text", texts)


def test_declared_spellings_and_types():
    german = Spelling(",", grouped=True, date_format="%d.%m.%Y")
    assert infer(["1.234,5", "2"], spelling=german) == ("float", [1234.5, 2])
    assert infer(["1.234"], spelling=german) == ("int", [1234])
    assert infer(["01.02.2024"], spelling=german) == ("date", [date(2024, 2, 1)])
    assert infer(["007", "8.0"], declared="int") == ("int", [7, 8])
    assert infer(["20240131"], declared="date") == ("date", [date(2024, 1, 31)])
    assert TypeInference(Spelling(), "int").convert(Column(strings(["1", "1.5"])))[1] == {1: "1.5"}


def test_widening():
    pairs = [("empty", "int"), ("float", "int"), ("date", "timestamp"), ("bool", "int")]
    assert [widen(*pair) for pair in pairs] == ["int", "float", "timestamp", "text"]


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["A3"].number_format = "00000"
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def test_cells_read_as_they_are_shown(tmp_path):
    rows = [["Wells"], ["zip", "day", "depth", "dry"], [501, date(2024, 1, 31), 1e-7, True]]
    table = SpreadsheetReader(workbook(tmp_path, wells=rows), "t.xlsx", TableOptions())
    assert cells(table) == [["00501", "2024-01-31", "0.0000001", "true"]]
    assert table.preamble == [(1, ["Wells"])]


def test_one_of_several_sheets_must_be_named(tmp_path):
    path = workbook(tmp_path, one=[["a"], [1]], two=[["b"], [2]])
    assert cells(SpreadsheetReader(path, "t.xlsx", TableOptions(sheet="two"))) == [["2"]]
    with pytest.raises(TableError, match="several sheets: one, two"):
        SpreadsheetReader(path, "t.xlsx", TableOptions())


def test_a_formula_without_a_result_is_not_an_empty_cell(tmp_path):
    with pytest.raises(TableError, match="cell B2 has a formula but no result"):
        SpreadsheetReader(
            workbook(tmp_path, one=[["a", "b"], [1, "=A2"]]), "t.xlsx", TableOptions()
        )


def test_a_workbook_expands_within_bounds(tmp_path, monkeypatch):
    monkeypatch.setattr("strandline.formats.tabular.archives.ALWAYS_ALLOWED", 1000)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(2 << 20))
    with pytest.raises(TableError, match="expands to 2 MiB"):
        SpreadsheetReader(tmp_path / "t.xlsx", "t.xlsx", TableOptions())


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["03/04/2012", "25/11/2011"], ["2012-04-03", "2011-11-25"]),
        (["3-4-2012", "NA", "11-25-2011"], ["2012-03-04", "None", "2011-11-25"]),
        (["03.04.2012", "2011-11-25"], ["2012-04-03", "2011-11-25"]),
        (["03.04.2012", "11.25.2011"], ["2012-03-04", "2011-11-25"]),
        (
            ["3-Apr-2012", "November 25, 2011", "2011/1/2"],
            ["2012-04-03", "2011-11-25", "2011-01-02"],
        ),
        (["3/4/2012 1:05 PM", "11/25/2011"], ["2012-03-04 13:05:00", "2011-11-25 00:00:00"]),
        (["25/11/2011 10:00 +01:00"], ["2011-11-25 09:00:00+00:00"]),
    ],
)
def test_dates_that_can_be_read_only_one_way(texts, values):
    for order in (1, -1):
        whole = infer(texts[::order])
        assert list(map(str, whole[1])) == values[::order]
        assert infer(*([text] for text in texts[::order])) == whole


@pytest.mark.parametrize(
    "texts",
    [
        ["03/04/2012", "01/02/2011"],
        ["25/11/2011", "11/25/2011"],
        ["25/11/11"],
        ["25/11/2011", "31/02/2011"],
        ["03/04/2012", "25/11/2011", "unknown"],
        ["25-11-0042"],
        ["Marble 3, 2012"],
    ],
)
def test_other_dates_stay_text(texts):
    assert infer(texts) == infer(*([text] for text in texts)) == ("text", texts)


def test_a_declared_date_takes_the_same_spellings():
    days = [date(2012, 4, 3), date(2011, 11, 25)]
    assert infer(["03/04/2012"], ["25/11/2011"], declared="date") == ("date", days)
    excel = Spelling(date_format="excel")
    assert infer(["41002", "40872"], spelling=excel, declared="date") == ("date", days)


def test_counts_of_days_under_the_name_of_a_date_get_a_note():
    inference = TypeInference(Spelling())
    inference.convert(Column(strings(["41002", "40872"])))
    assert "spreadsheet's dates" in inference.remark("drilled")
    assert inference.remark("population") is None


def test_full_width_digits_are_numbers():
    assert infer(["1"], ["\uff11\uff12\uff0e\uff15"]) == ("float", [1, 12.5])
    assert infer(["\uff11 Chome"]) == ("text", ["\uff11 Chome"])


def test_a_point_that_may_mark_thousands_is_refused_between_semicolons(tmp_path):
    text = "site;tds\na;998\nb;1.020\n"
    with pytest.raises(TableError, match=r"column 'tds'.*'1\.020'.*Set 'decimal'"):
        delimited(tmp_path, text)
    assert delimited(tmp_path, text, decimal=",").spelling == Spelling(",", grouped=True)
    for certain in (text + "c;1.5\n", text.replace("998", "9.980"), text.replace(";", ",")):
        assert delimited(tmp_path, certain).spelling == Spelling()
