"""Copernicus Marine: its static catalogue, and Zarr stores in a bucket that cannot be listed."""

import numpy as np
import xarray as xr

from tests.standins.server import Reply, StandIn, file_reply

DATASET = "cmems_mod_glo_phy-cur_anfc_0.083deg_P1D-m"
PRODUCT = "GLOBAL_ANALYSISFORECAST_PHY_001_024"


def currents(first_day, days=3, step=2.0):
    """Currents as the service lays them out: elevations that rise to the top layer, NaN on land."""
    axes = {
        "time": np.datetime64(f"{first_day:%Y-%m-%d}", "ns") + np.arange(days).astype("m8[D]"),
        "elevation": np.float32([-15.81007, -1.541375, -0.494025]),
        "latitude": np.arange(-80, 90 + step / 2, step, "float32"),
        "longitude": np.arange(-180, 180, step, "float32"),
    }
    values = np.random.default_rng(0).uniform(-1, 1, (2, *map(len, axes.values())))
    values[..., :32, :] = values[..., 64:, :64] = values[..., 70:72, 100:104] = np.nan
    bands = zip(("uo", "vo"), values.astype("float32"), strict=True)
    return xr.Dataset({name: (tuple(axes), v, {"units": "m s-1"}) for name, v in bands}, axes)


class Marine(StandIn):
    """The catalogue. The stores are on `bucket`, in files under `folder`."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.versions = folder, {}
        """The properties of each version's item; None if the item is gone."""
        self.bucket = self.part(self._bucket)

    def source(self, **keys):
        url = f"{self.url}/clients-config-v1"
        return {"type": "cmems", "url": url, "dataset": DATASET, "variables": ["uo", "vo"]} | keys

    def publish(self, dataset, version="202406", packing=None, **properties):
        """Write a version's store with xarray, which leaves out chunks that are all land."""
        stored = {"chunks": (1, 1, 32, 64), "_FillValue": 9.969209968386869e36} | (packing or {})
        encoding = {"time": {"units": "hours since 1950-01-01", "dtype": "float32"}}
        encoding |= dict.fromkeys(dataset.data_vars, stored)
        options = {"mode": "w", "zarr_format": 2, "write_empty_chunks": False}
        dataset.to_zarr(self.folder / version, encoding=encoding, consolidated=True, **options)
        self.versions[version] = properties

    def chunks(self):
        return [call.path.split("/", 2)[2] for call in self.bucket.calls("^GET /.*/[uv]o/")]

    def answer(self, call):
        root = f"/metadata/{PRODUCT}"
        if call.path == "/clients-config-v1":
            places = {"idMapping": f"{self.url}/mapping.json", "stacRoot": f"{self.url}/metadata/"}
            return Reply(200, {"catalogues": [places]})
        if call.path == "/mapping.json":
            return Reply(200, {DATASET: PRODUCT})
        if call.path == f"{root}/product.stac.json":
            names = [f"{DATASET}_{each}" for each in self.versions] + [f"{DATASET}-other_209901"]
            links = [{"rel": "item", "href": f"{name}/dataset.stac.json"} for name in names]
            return Reply(200, {"links": links})
        for version, properties in self.versions.items():
            is_asked = call.path == f"{root}/{DATASET}_{version}/dataset.stac.json"
            if is_asked and properties is not None:
                assets = {"timeChunked": {"href": f"{self.bucket.url}/{version}"}}
                return Reply(200, {"properties": properties, "assets": assets})
        return Reply(404)

    def _bucket(self, call):
        file = self.folder / call.path[1:]
        return file_reply(call, file.read_bytes()) if file.is_file() else Reply(403)
