"""The inputs and the checks of `python -m benchmarks.products --all`."""

import json
import resource
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
import yaml

import strandline
from benchmarks.harness import measure, print_table
from strandline.series.storage.tables import Tables
from strandline.store.database import open_database

IONS = {"calcium": ("Ca", 117), "magnesium": ("Mg", 20.7), "sodium": ("Na", 13.2)}
IONS |= {"potassium": ("K", 2.35), "bicarbonate": ("HCO3", 405), "chloride": ("Cl", 26.2)}
IONS |= {"sulfate": ("SO4", 20.9), "nitrate": ("N", 8), "fluoride": ("F", 1)}
"""Each analyte's basis and usual mg/L."""
SAMPLES, SAMPLED, SHARED = 12, 4, 10
"""One site in 4 has 12 analyses, and one in 10 is a second agency's copy of another."""
SPAN = 20 * 365 * 86_400


def make_project(file, address, four, sites, readings):
    random, folder, copies = np.random.default_rng(0), file.parent, sites // SHARED
    wells = pd.DataFrame({"site": [f"well-{n:06}" for n in range(sites)]})
    wells["longitude"], wells["latitude"] = random.uniform((-109, 32), (-103, 37), (sites, 2)).T
    wells["well_depth"] = random.uniform(150, 900, sites).round()
    wells.iloc[-copies:, 1:] = wells.iloc[:copies, 1:].to_numpy() + np.array([1e-4, 0, 5])
    sources = {}
    for name, own in ("state", wells[:-copies]), ("county", wells[-copies:]):
        own.to_csv(folder / f"{name}-sites.csv", index=False)
        seeds = [own[["site"]].assign(parameter="waterlevel", unit="ft")]
        for ion, (basis, _) in IONS.items():
            seeds.append(own[["site"]][::SAMPLED].assign(parameter=ion, unit=f"mg/L as {basis}"))
        seeds = pd.concat(seeds).assign(time="2000-01-01", value=1)
        seeds.to_csv(folder / f"{name}.csv", index=False)
        sources[name] = {"type": "table", "path": f"{name}.csv", "site_list": f"{name}-sites.csv"}
    boxes = [shapely.box(x, y, x + 1, y + 1) for x in range(-109, -103) for y in range(32, 37)]
    features = [
        {"type": "Feature", "geometry": box.__geo_interface__, "properties": {"code": code}}
        for code, box in enumerate(shapely.segmentize(boxes, 0.002))
    ]
    zones = {"type": "FeatureCollection", "features": features}
    (folder / "zones.geojson").write_text(json.dumps(zones))
    kinds = (*four, "chemistry", "wqi", "levels", "wells")
    products = {name: {"type": name, "sources": list(sources)} for name in kinds}
    products["zones"] = {"type": "layer", "source": {"type": "files", "path": "zones.geojson"}}
    products["density"] = {
        "type": "well_density",
        "wells": "wells",
        "zones": "zones",
        "key": "code",
    }
    file.write_text(yaml.safe_dump({"database": address, "sources": sources, "products": products}))
    # The loader registers the sites. Their readings are put in directly, which is quicker.
    assert strandline.run(strandline.load_project(file), [*sources, "zones"]).ok
    with open_database(address) as database, database.transaction():
        tables = Tables(database)
        sql = tables.sql("SELECT id, site, parameter FROM {series} ORDER BY id")
        series = pd.DataFrame(database.query(sql), columns=["id", "site", "parameter"])
        each = (readings - SAMPLES * (len(series) - sites)) // sites
        database.delete(tables.readings.name)
        parts = np.array_split(np.arange(len(series)), max(1, readings // 200_000))
        database.insert(tables.readings, (generate(random, series.iloc[p], each) for p in parts))
    with open_database(address) as database:
        database.execute("ANALYZE")


def generate(random, series, each):
    """Levels that fall by up to 2 ft a year with a yearly cycle, and analyses with sample ids."""
    is_level = (series.parameter == "waterlevel").to_numpy()
    counts = np.where(is_level, each, SAMPLES)
    at = np.repeat(np.arange(len(series)), counts)
    place = np.arange(len(at)) - np.repeat(np.cumsum(counts) - counts, counts)
    site, is_level = series.site.to_numpy()[at], is_level[at]
    jitter = np.where(is_level, random.random(len(at)), site % 100 / 100)
    seconds = ((place + 0.99 * jitter) / counts[at] * SPAN).astype(int)
    years = seconds / (365.25 * 86_400)
    depths = (
        60 + site % 5 / 2 * years + 3 * np.sin(2 * np.pi * years) + random.normal(0, 1, len(at))
    )
    bases, usual = zip(*(IONS.get(name, (None, 0)) for name in series.parameter), strict=True)
    amounts = np.array(usual)[at] * random.lognormal(0, 0.1, len(at))
    values = np.where(is_level, depths, amounts).round(2)
    first = int(datetime.now(UTC).timestamp()) - SPAN - 86_400
    units = pa.array(["mg/L", "ft"]).take(is_level.astype(int))
    return pa.record_batch(
        {
            "series": series.id.to_numpy()[at],
            "time": pa.array((first + seconds) * 10**6, pa.timestamp("us", "UTC")),
            "variant": random.integers(0, 2**62, len(at)),
            "value": values,
            "original_value": values,
            "unit": units,
            "original_unit": units,
            "non_detect": np.zeros(len(at), bool),
            "time_precision": pa.repeat("second", len(at)),
            "basis": pa.array(bases, pa.string()).take(at),
            "datum": pa.array([None, "ground"]).take(is_level.astype(int)),
            "fraction": pa.array(["dissolved", None]).take(is_level.astype(int)),
            "sample": pa.array(site * 100 + place, mask=is_level).cast(pa.string()),
        }
    )


def check(address, sites):
    """The products recover what the readings were made from."""
    with open_database(address) as database:
        rates = database.query("SELECT decline_ft_per_year, mean_amplitude_ft FROM levels")
        rates, amplitudes = np.array(rates, float).T
        assert len(rates) == sites and abs(rates - (rates * 2).round() / 2).max() < 0.2
        assert 6 < amplitudes.mean() < 8
        hardness = database.value("SELECT avg(hardness) FROM chemistry WHERE sar > 0")
        assert abs(hardness - 379) < 10
        for table, column in ("chemistry", "ion_balance"), ("wqi", "wqi"):
            assert abs(database.value(f"SELECT count({column}) FROM {table}") - sites / SAMPLED) < 2
        # A few wells lie near a third by chance, and are left unlinked.
        wells = database.value("SELECT sum(well_count) FROM density")
        assert 0 <= wells - (sites - sites // SHARED) <= sites / 1000


def benchmark(file, address, four, options):
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        make_project(file, address, four, options.sites, options.readings)
    command = [sys.executable, "-m", "strandline", "run", "--only", "--force", "--project", file]
    added = ("chemistry", "wqi", "levels", "wells", "density")
    measure([*command, *four, *added])  # Compiles the kernels, and fills the page cache.
    check(address, options.sites)
    found = {}
    for label, names in ("The four", four), ("All nine", (*four, *added)):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        runs = sorted(measure([*command, *names]) for _ in range(options.runs))
        cpu = (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / len(runs)
        found[label] = runs[len(runs) // 2], cpu
    print_table(
        [
            {
                "": label,
                "Time": f"{each.seconds:.1f} s",
                "CPU, less a server's": f"{cpu:.1f} s",
                "Peak memory": f"{each.peak_bytes / 1e6:,.0f} MB",
                "Ratio": f"{each.seconds / found['The four'][0].seconds:.2f}x",
            }
            for label, (each, cpu) in found.items()
        ]
    )
