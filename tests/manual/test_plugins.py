"""The plugin guide's further examples, and what a plugin's author is told of a slip."""

import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest

from tests.manual.pages import DOCS, blocks
from tests.support.servers import LoopbackServer

TOKEN = "dummy-token-1234"
POINTS = """[project]
name = "plugins"
[project.entry-points."strandline.sources"]
district = "paged:PagedDistrict"
[project.entry-points."strandline.products"]
peaks = "peaks:Peaks"
tally = "tally:Tally"
"""


class OneRowAPage(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.send_error(401)
            return
        url = urlsplit(self.path)
        rows, page = self.server.rows[url.path], int(url.query) if url.query.isdigit() else 0
        onward = f"{self.server.url}{url.path}?{page + 1}" if page + 1 < len(rows) else None
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"items": [rows[page]], "next": onward}).encode())


@pytest.fixture
def service():
    with LoopbackServer(OneRowAPage) as server:
        server.rows = {
            "/wells.json": [{"id": "W1", "name": "River", "lon": -104.4, "lat": 33.3}],
            "/W1/depth.json": [
                {"at": "2024-03-01T12:00:00Z", "metres": 0.3048},
                {"at": "2024-03-02T12:00:00Z", "metres": 3.048},
            ],
        }
        yield server


@pytest.fixture
def declare(reader, service):
    examples = blocks(DOCS / "guides/plugins.md", "python")
    for module, text in zip(("district", "tally", "paged", "peaks"), examples, strict=False):
        reader.save(f"{module}.py", text)
    reader.save("pyproject.toml", POINTS)
    reader.install()
    reader.environment["DISTRICT_KEY"] = TOKEN
    wells = {"type": "district", "url": service.url, "api_key": "${DISTRICT_KEY}"}
    sources = {"wells": wells | {"parameters": {"waterlevel": "depth"}}}

    def declare(**product):
        reader.save(
            "strandline.yaml", json.dumps({"sources": sources, "products": {"top": product}})
        )

    declare(type="peaks", source="wells", parameter="waterlevel")
    return declare


def test_pages_a_token_and_a_file_of_readings_over_two_days(declare, reader, service):
    def peaks():
        return json.loads((reader.folder / "out/peaks/top.json").read_text())["peaks"]

    assert reader.run("strandline run")[1] == 0
    assert peaks() == {"W1": pytest.approx(10)}
    service.rows["/W1/depth.json"][1]["metres"] = 6.096
    reader.run("strandline run --sources")
    assert "behind" in reader.run("strandline status top")[0]
    reader.run("strandline run --only top")
    assert peaks() == {"W1": pytest.approx(20)}
    assert "written" in reader.run("strandline run --only --force top")[0]
    reader.check("strandline verify", "wells ok 1 series, values not checked\ntop ok 1 file")


@pytest.mark.parametrize(
    ("product", "said"),
    [
        ({"type": "peaks", "source": "wels", "parameter": "waterlevel"}, "Did you mean 'wells'?"),
        ({"type": "peaks", "source": "wells", "parameter": "waterlvl"}, "mean 'waterlevel'?"),
        ({"type": "tally", "of": "wels", "by": "a"}, "no source or product 'wels'"),
        ({"type": "tally", "of": "top", "by": "a"}, "(top reads top). Break the circle."),
    ],
)
def test_a_slip_in_a_plugins_inputs_is_an_error_of_the_project(declare, reader, product, said):
    declare(**product)
    printed, status = reader.run("strandline plan")
    assert status == 2
    assert "products.top" in printed
    assert said in printed


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ('row["series"]', 'row["site"]', "KeyError: 'site' (in peaks, line {line})"),
        ('["series", "value"]', '["site"]', "no column 'site'. Choose from: series, time"),
        ("import Need", "import Want", "the plugin peaks:Peaks cannot be loaded"),
    ],
)
def test_a_slip_in_a_plugins_code_is_explained(declare, reader, right, wrong, said):
    code = (reader.folder / "peaks.py").read_text()
    reader.save("peaks.py", code.replace(right, wrong))
    printed, status = reader.run("strandline run")
    assert status
    assert said.format(line=code[: code.index(right)].count("\n") + 1) in printed
    assert "Traceback" not in printed
