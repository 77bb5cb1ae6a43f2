import json
import math
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from strandline.errors import ProjectError, SourceError, UnavailableError
from strandline.sources.granule import Period
from strandline.sources.urls import Urls
from tests.standins.server import LOGIN_PAGE, Reply, Website, with_headers
from tests.support.projects import GRID
from tests.support.rasters import flat, read, write_tif

MARCH = Period(date(2024, 3, 1), date(2024, 3, 5))
TODAY = datetime.now(UTC).date()


@pytest.fixture
def site(serve):
    return serve(Website({"/2024/ice_0301.nc": b"first", "/2024/ice_0303.nc": b"third"}))


def source(site, template="/%Y/ice_%m%d.nc", **keys):
    return Urls.model_validate({"type": "urls", "url": site.url + template} | keys)


def listed(site, *paths, **keys):
    return Urls.model_validate({"type": "urls", "urls": [site.url + p for p in paths]} | keys)


def days(source, period=MARCH):
    return [granule.day.day for granule in source.find(period).granules]


@pytest.mark.parametrize("template", ["/%Y/ice_%m%d.nc", "/{date:%Y}/ice%5F{date:%m%d}.nc"])
def test_a_404_is_a_day_without_data(site, template):
    ours = source(site, template)
    assert (days(ours), ours.count(MARCH), ours.is_endless) == ([1, 3], 2, True)
    assert {call.method for call in site.log} == {"HEAD"}


def test_a_failure_is_not_a_day_without_data(site):
    site.fail("0302", Reply(503), math.inf)
    with pytest.raises(SourceError, match="503"):
        days(source(site))


def test_a_403_is_an_error_unless_declared_to_mean_missing(site):
    site.fail("0302", Reply(403), math.inf)
    with pytest.raises(SourceError, match="403"):
        days(source(site))
    assert days(source(site, missing=[403, 404])) == [1, 3]


def test_a_web_page_is_refused_by_name(site):
    site.fail("0302", LOGIN_PAGE)
    listing = source(site).find(MARCH)
    assert len(listing.granules) == 2
    assert [(r.day.day, "web page" in r.reason) for r in listing.refusals] == [(2, True)]


def test_a_server_that_takes_no_head(site):
    site.fail("HEAD", Reply(405), math.inf)
    assert [granule.assets[0].size for granule in source(site).find(MARCH).granules] == [5, 5]


def test_several_files_a_day(site):
    site.files = {f"/{p}/20240302/{h}z/run.nc": b"1" for p in ("nh", "sh") for h in ("00", "12")}
    templates = [f"{site.url}/{pole}/%Y%m%d/%Hz/run.nc" for pole in ("nh", "sh")]
    granules = source(site, url=templates, hours=[0, 6, 12]).find(MARCH).granules
    assert [granule.start.hour for granule in granules] == [0, 0, 12, 12]


def test_a_monthly_file_belongs_to_its_first_day(site):
    site.files = {"/202403.nc": b"1"}
    assert days(source(site, "/%Y%m.nc")) == [1]
    assert days(source(site, "/%Y%m.nc"), Period(date(2024, 3, 2), date(2024, 3, 9))) == []


def test_open_periods_end_at_a_long_gap_and_reach_ahead_only_for_a_forecast(site):
    dates = [TODAY + timedelta(days=offset) for offset in (-400, -100, -50, -1, 5)]
    site.files = {f"/{day}.nc": b"1" for day in dates}
    for forecast, expected in ((False, dates[1:4]), (True, dates[1:])):
        granules = source(site, "/%Y-%m-%d.nc", forecast=forecast).find(Period()).granules
        assert [granule.day for granule in granules] == expected


def test_the_version_is_the_etag_or_else_the_size_and_time(site):
    def version():
        return source(site).find(MARCH).granules[0].assets[0].version

    before = version()
    assert version() == before
    site.files["/2024/ice_0301.nc"] = b"FIRST"
    assert version() != before
    for modified in ("Monday", "Monday", "Friday"):
        site.fail("0301", with_headers(ETag=None, Last_Modified=modified))
    assert version() == version() != version()


def test_one_connection_at_a_time(site):
    site.latency = 0.01
    assert days(source(site, connections=1)) == [1, 3]
    assert site.most_at_once == 1


def test_a_list_is_dated_by_its_paths_and_refuses_what_it_cannot_offer(site):
    site.files = dict.fromkeys(["/a/2024-03-02/ice.tif", "/ice_03032024.tif", "/ice.tif"], b"1")
    paths = [f"{path}?X-Amz-Date=20250101&sig=s3cret" for path in site.files]
    ours = listed(site, *paths, "/20240304.tif", "/20990101.tif")
    listing = ours.find(Period())
    assert (days(ours), ours.is_endless) == ([2], False)
    hints = ['time: "%d%m%Y"', "has no time", "in the future", "no such file"]
    assert [hint in r.reason for hint, r in zip(hints, listing.refusals, strict=True)] == [True] * 4
    assert "s3cret" not in repr((ours, listing))
    assert days(listed(site, "/ice_03032024.tif", time="%d%m%Y")) == [3]


def test_listed_bands_are_one_granule_and_old_twins_are_dropped(site):
    burst = "/OPERA_L2_RTC-S1_T131-279916-IW1_20240301T162856Z_2024030{}T232622Z_S1A_30_v1.0_{}.tif"
    site.files = {burst.format(day, band): b"1" for day in (1, 9) for band in ("VV", "VH")}
    [granule] = listed(site, *site.files).find(MARCH).granules
    assert (granule.version, len(granule.assets)) == ("20240309T232622", 2)


def test_a_password_from_a_secret(site, monkeypatch):
    site.wants = "Basic bWU6cHc="
    monkeypatch.setenv("LOGIN", "me\npw")
    assert days(source(site, secret="LOGIN")) == [1, 3]
    monkeypatch.setenv("OTHER", "me\nwrong")
    with pytest.raises(SourceError, match="refused the login in the secret OTHER"):
        days(source(site, secret="OTHER"))


def message(param):
    body = param.encode() * 50 + b"7777"
    return b"GRIB\0\0\0\2" + (16 + len(body)).to_bytes(8) + body


@pytest.fixture
def forecast(site):
    content, index = b"", ""
    for param in ("msl", "2t", "10u", "10v"):
        row = {"param": param, "step": "0", "_offset": len(content), "_length": len(message(param))}
        content, index = content + message(param), f"{index}{json.dumps(row)}\n"
    site.files = {"/20240301.grib2": content, "/20240301.index": index.encode()}
    site.files["/20240302.grib2"] = b"its index is yet to come"
    return lambda **messages: source(site, "/%Y%m%d.grib2", messages=messages)


def test_only_the_chosen_messages_are_fetched(site, forecast, tmp_path):
    ours = forecast(param=["10v", "msl", "10u"], step=0)
    [[asset]] = [granule.assets for granule in ours.find(MARCH).granules]
    content = ours.fetch(asset, tmp_path / "file").read_bytes()
    assert content == message("msl") + message("10u") + message("10v")
    assert asset.size == len(content)
    assert [call.status for call in site.calls(r"GET .*grib2")] == [206, 206]
    assert forecast(param="2t").find(MARCH).granules[0].assets[0].version != asset.version


def test_a_message_that_is_not_there_is_named(forecast):
    [refusal] = forecast(param=["2t", "mls"]).find(MARCH).refusals
    assert "no message with param 'mls'. Did you mean 'msl'?" in refusal.reason


def test_an_index_of_another_file_is_caught(site, forecast, tmp_path):
    site.files["/20240301.grib2"] = b"moved" + site.files["/20240301.grib2"]
    ours = forecast(param="2t")
    with pytest.raises(UnavailableError, match=r"does not agree with its \.index"):
        ours.fetch(ours.find(MARCH).granules[0].assets[0], tmp_path / "file")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "either 'url'"),
        ({"url": "http://127.0.0.1/latest.nc"}, "has no date"),
        ({"url": "http://127.0.0.1/{day}.nc"}, "not a date"),
        ({"url": "http://127.0.0.1/%Y%j.nc", "hours": [0, 12]}, "needs %H"),
        ({"urls": ["http://127.0.0.1/a.nc"], "time": "%d%m"}, "has no year"),
    ],
)
def test_bad_settings(workspace, keys, message):
    workspace.write(sources={"ice": {"type": "urls"} | keys})
    with pytest.raises(ProjectError, match=message):
        workspace.plan()


def test_a_run_rebuilds_only_the_day_whose_file_changed(site, workspace):
    def publish(day, value):
        file = write_tif(workspace.folder / "upload.tif", flat(value))
        site.files[f"/202403{day}.tif"] = file.read_bytes()

    publish("01", 1)
    publish("03", 3)
    mosaic = {"type": "mosaic", "source": {"type": "urls", "url": f"{site.url}/%Y%m%d.tif"}}
    mosaic |= {"grid": GRID, "days": {"from": "2024-03-01", "to": "2024-03-05"}}
    workspace.write(products={"daily": mosaic})
    workspace.run()
    assert workspace.steps() == []
    publish("03", 30)
    workspace.run()
    assert [np.nanmax(read(workspace.path(f"2024-03-0{day}"))) for day in (1, 3)] == [1, 30]
    assert len(site.calls("GET")) == 3
