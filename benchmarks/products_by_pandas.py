"""The rival: one read of only the columns that it needs, group-bys, and a test for each site.

It does less than Strandline: no check of units or fractions, no allowance for serial correlation,
and Parquet files in place of indexed spatial tables.
"""

import sqlite3
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pymannkendall


def connect(address):
    if address.endswith(".gpkg"):
        return sqlite3.connect(address)
    import psycopg

    return psycopg.connect(address)


def trend_of(months):
    x, y = months["years"].to_numpy(), months["tied"].to_numpy()
    test = pymannkendall.original_test(y)
    # Its own slope counts values and not time, which is wrong where months are missing.
    i, j = np.triu_indices(len(x), 1)
    return test.s, test.p, test.Tau, np.median((y[j] - y[i]) / (x[j] - x[i]))


def main(address, folder):
    connection = connect(address)
    prefix = "gpkgext_strandline_" if address.endswith(".gpkg") else "strandline_"
    sites = pd.read_sql(
        f"SELECT s.id AS series, w.site AS id FROM {prefix}series s "
        f"JOIN {prefix}sites w ON w.id = s.site",
        connection,
        index_col="series",
    )
    rows = pd.read_sql(
        f"SELECT series, time, value, detection_limit FROM {prefix}readings ORDER BY series, time",
        connection,
    )
    rows["time"] = pd.to_datetime(rows["time"], format="ISO8601", utc=True).dt.tz_localize(None)
    by_site = rows.groupby("series")
    first, last = (end(1).set_index("series") for end in (by_site.head, by_site.tail))

    summary = by_site["value"].agg(nrecords="size", min="min", max="max", mean="mean")
    for name, end in (("earliest", first), ("latest", last)):
        summary[f"{name}_date"], summary[f"{name}_value"] = end["time"].dt.date, end["value"]

    days = (
        pd.Timestamp.now("UTC").tz_localize(None).normalize() - last["time"].dt.normalize()
    ).dt.days
    recency = pd.DataFrame(
        {"days_since_last": days, "status": np.where(days <= 365, "active", "stale")}
    )
    exceedance = pd.DataFrame({"nitrate": last["value"], "any_exceedance": last["value"] > 10})

    rows["floor"] = by_site["detection_limit"].transform("max").astype(float)
    rows["tied"] = rows["value"].mask(
        rows["value"].isna() | (rows["value"] < rows["floor"]), rows["floor"] / 2
    )
    rows["years"] = (rows["time"] - rows["time"].min()) / pd.Timedelta(days=365.25)
    columns = ["years", "tied", "floor"]
    daily = rows.groupby(["series", rows["time"].dt.floor("D")])[columns].mean().reset_index()
    month = daily["time"].to_numpy().astype("M8[M]").astype(int)
    monthly = daily.groupby(["series", month])[columns].median()
    # As in Strandline, so that the rounding of a sum breaks no tie.
    digits = np.floor(np.log10(monthly["tied"].abs().groupby("series").transform("max")))
    tied = (monthly["tied"] * 10 ** (11 - digits)).round() / 10 ** (11 - digits)
    monthly["tied"] = tied.mask(tied < monthly["floor"], monthly["floor"] / 2)
    tests = monthly.groupby("series").apply(trend_of)
    names = ["mk_s", "mk_p_value", "mk_tau", "slope_per_year"]
    trend = pd.DataFrame(tests.tolist(), tests.index, names)

    made = {"summary": summary, "trend": trend, "recency": recency, "exceedance": exceedance}
    for name, table in made.items():
        sites.join(table).to_parquet(folder / f"{name}.parquet")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
