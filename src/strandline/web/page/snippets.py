"""Code that opens a product in other programs. It never holds a password."""

from __future__ import annotations

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from strandline.errors.masking import masked
from strandline.series.storage.tables import VIEW
from strandline.store.database.address import is_postgres
from strandline.store.database.schema import Table, quote, quote_literal

Snippet = dict[str, str]

_IN_QGIS = "Paste into the Python console of QGIS."
_GDAL = {"s3": "/vsis3/", "gs": "/vsigs/", "az": "/vsiaz/"}
_NOT_SECRET = ("host", "port", "dbname", "user", "sslmode", "service")


def _for_gdal(href: str) -> str:
    scheme, _, rest = href.partition("://")
    return _GDAL[scheme] + rest if rest else href


def for_cog(href: str, name: str) -> list[Snippet]:
    path = _for_gdal(href)
    python = f"import rioxarray\n\ndata = rioxarray.open_rasterio({path!r}, mask_and_scale=True)"
    return [
        _snippet("QGIS", f"iface.addRasterLayer({path!r}, {name!r})", _IN_QGIS),
        _snippet("xarray", python),
    ]


def for_cube(href: str, name: str, format_: str) -> list[Snippet]:
    if format_ == "icechunk":
        bucket, _, prefix = href.removeprefix("s3://").partition("/")
        in_bucket = f"s3_storage(bucket={bucket!r}, prefix={prefix!r}, from_env=True)"
        storage = in_bucket if "://" in href else f"local_filesystem_storage({href!r})"
        code = (
            f"import icechunk\nimport xarray\n\nstorage = icechunk.{storage}\n"
            "session = icechunk.Repository.open(storage).readonly_session('main')\n"
            "cube = xarray.open_zarr(session.store, consolidated=False)"
        )
        return [_snippet("xarray", code, "")]
    note = "A bucket needs s3fs, gcsfs or adlfs." if "://" in href else ""
    qgis = f"iface.addRasterLayer({_for_gdal(href)!r}, {name!r})"
    return [
        _snippet("xarray", f"import xarray\n\ncube = xarray.open_zarr({href!r})", note),
        _snippet("QGIS", qgis, f"{_IN_QGIS} Its GDAL must be one that reads sharded Zarr 3."),
    ]


def for_table(address: str, table: Table, place: tuple[str | None, str]) -> list[Snippet]:
    schema, name = quote(place[0]) if place[0] else "public", place[1]
    if is_postgres(address):
        shape = f" ({quote(table.geometry.column)})" if table.geometry else ""
        source = f"{_connection(address)} table={schema}.{quote(name)}{shape}"
        qgis = f"iface.addVectorLayer({source!r}, {name!r}, 'postgres')"
    else:
        qgis = f"iface.addVectorLayer({f'{address}|layername={name}'!r}, {name!r}, 'ogr')"
    return [_snippet("QGIS", qgis, _IN_QGIS), _duckdb(address, quote(name), "", schema)]


def for_readings(address: str, source: str) -> list[Snippet]:
    where = f" WHERE source = {quote_literal(source)}"
    if is_postgres(address):
        rows = f"(SELECT row_number() OVER () AS fid, * FROM public.{VIEW}{where})"
        layer, provider = f"{_connection(address)} key='fid' table={quote(rows)}", "postgres"
    else:
        layer, provider = f"{address}|subset=SELECT * FROM {VIEW}{where}", "ogr"
    qgis = f"iface.addVectorLayer({layer!r}, {source!r}, {provider!r})"
    return [_duckdb(address, VIEW, where), _snippet("QGIS", qgis, _IN_QGIS)]


def _duckdb(address: str, table: str, where: str, schema: str = "public") -> Snippet:
    if is_postgres(address):
        attach = f"ATTACH {quote_literal(_connection(address))} AS db (TYPE postgres, READ_ONLY);"
        note = "A password is read from PGPASSWORD or ~/.pgpass."
        return _snippet("DuckDB", f"{attach}\nSELECT * FROM db.{schema}.{table}{where};", note)
    query = f"SELECT * FROM {table}{where}"
    return _snippet(
        "DuckDB",
        f"import duckdb, pyogrio\n\n_, rows = pyogrio.read_arrow({address!r}, sql={query!r})\n"
        "duckdb.sql('SELECT * FROM rows').show()",
    )


def _connection(address: str) -> str:
    given = conninfo_to_dict(address)
    values = {key: str(given[key]) for key in _NOT_SECRET if key in given}
    return make_conninfo("", **{key: text for key, text in values.items() if masked(text) == text})


def _snippet(program: str, code: str, note: str = "") -> Snippet:
    return {"program": program, "code": code, "note": note}
