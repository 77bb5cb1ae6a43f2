import shlex

import pytest

from strandline import ProjectError
from strandline.layers.ogr_flags import layer_settings
from strandline.layers.product import Layer


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-overwrite -progress", {"mode": "overwrite"}),
        ("-append -update -nln Fire-Lines", {"mode": "append", "table": "Fire-Lines"}),
        ("-lco OVERWRITE=YES", {"mode": "overwrite"}),
        ("-lco OVERWRITE=YES -append", {"mode": "append"}),
        ("-s_srs EPSG:3857 -t_srs EPSG:3413", {"source_crs": "EPSG:3857", "crs": "EPSG:3413"}),
        ("-a_srs EPSG:3857", {"source_crs": "EPSG:3857", "crs": "EPSG:3857"}),
        ("-oo X_POSSIBLE_NAMES=a,b -oo y_possible_names=c", {"x": ("a", "b"), "y": ("c",)}),
        ("-oo 'GEOM_POSSIBLE_NAMES=the geom'", {"wkt": ("the geom",)}),
        ("-oo KEEP_GEOM_COLUMNS=NO", {"keep_geometry_columns": False}),
        ("-oo AUTODETECT_TYPE=NO -oo SEPARATOR=TAB", {"types": {"*": "text"}, "delimiter": "\t"}),
        ("perimeter -makevalid", {"layer": "perimeter", "make_valid": True}),
        ("-nlt PROMOTE_TO_MULTI", {"geometry_type": "Multi"}),
        ("-nlt POLYGON -nlt PROMOTE_TO_MULTI", {"geometry_type": "MultiPolygon"}),
        ("-nlt POINT25D", {"geometry_type": "Point", "dimensions": "XYZ"}),
        (
            "-select 'a, b \"c d\"' -where 'a > -1'",
            {"select": ("a", "b", "c d"), "where": "a > -1"},
        ),
        ("-lco FID=gid -lco GEOMETRY_NAME=shape", {"id_column": "gid", "geometry_column": "shape"}),
    ],
)
def test_flags_become_settings(flags, expected):
    layer = Layer(type="layer", source="files", **layer_settings(shlex.split(flags)))
    stated = layer.model_fields_set - {"type", "source"}
    assert {name: getattr(layer, name) for name in stated} == expected


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-sql 'SELECT 1'", "'-sql' is not supported"),
        ("--config PG_USE_COPY YES", "'--config' is not supported"),
        ("-oo X_POSIBLE_NAMES=a", "Did you mean 'X_POSSIBLE_NAMES'"),
        ("-lco LAUNDER=NO", "'-lco LAUNDER=NO' is not supported"),
        ("-lco LAUNDER=NO", "'-lco LAUNDER=NO' is not supported"),
        ("-nlt CURVEPOLYGON", "'-nlt CURVEPOLYGON' is not supported"),
        ("-nln", "'-nln' needs a value"),
        ("-overwrite -append", "'-overwrite' and '-append' disagree"),
        ("-s_srs EPSG:4326 -a_srs EPSG:3857", "disagree"),
        ("roads rivers", "'roads' and 'rivers' disagree"),
    ],
)
def test_the_rest_are_refused_by_name(flags, said):
    with pytest.raises(ProjectError, match=said):
        layer_settings(shlex.split(flags))
