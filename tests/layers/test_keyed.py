"""A keyed layer writes only what changed, and a row keeps its id while its key lasts."""

import random

import strandline
from tests.layers.test_repairs import project
from tests.support.layers import feature


def write(towers, file, rows, header="name,lon,lat,height"):
    lines = [f"{name},{lon},60.5,{height}" for name, (lon, height) in rows.items()]
    return towers.write(file, "\n".join([header, *lines, ""]))


def rows(names, height=1):
    return dict.fromkeys(names, (1.5, height))


def said(towers):
    report = towers.workspace.run()
    assert report.ok, report.failures
    return report.outcomes[0].message


def findings(towers):
    return strandline.verify(project(towers)).findings


def test_only_what_changed_is_written(towers):
    towers.declare(key="name")
    write(towers, "a.csv", rows("abcdef"))
    towers.run()
    before = towers.ids()
    if is_postgis := towers.database.dialect == "postgis":
        versions = set(towers.rows("name, xmin::text"))
    else:
        towers.by_hand(
            "CREATE TABLE log (name TEXT)",
            "CREATE TRIGGER u AFTER UPDATE ON towers BEGIN INSERT INTO log VALUES (new.name); END",
            "CREATE TRIGGER i AFTER INSERT ON towers BEGIN INSERT INTO log VALUES (new.name); END",
        )
    write(towers, "a.csv", rows("gfed") | {"a": (1.5, 2), "b": (9.5, 1)})
    assert said(towers) == "1 row added, 2 changed and 1 removed from 1 file"
    written = (
        set(towers.rows("name, xmin::text")) - versions
        if is_postgis
        else towers.rows("name", "log")
    )
    assert sorted(row[0] for row in written) == ["a", "b", "g"]
    after = towers.ids()
    assert after.pop("g") > before.pop("c") + 3
    assert after == before
    assert towers.shapes()[:2] == ["POINT (1.5 60.5)", "POINT (9.5 60.5)"]
    assert towers.rows("name, height")[0] == ("a", 2)

    revision = towers.database.stamp("towers").revision
    write(towers, "a.csv", {"a": (1.5, 2), "b": (9.5, 1)} | rows("defg"))
    assert said(towers) == "0 rows added, 0 changed and 0 removed from 1 file"
    assert towers.database.stamp("towers").revision == revision


def test_ids_and_values_follow_a_model_through_random_edits(towers):
    towers.declare(key="name", prune=True)
    dice, files, ids, used = random.Random(3), {}, {}, set()
    for step in range(14):
        if len(files) == 3 and step % 4 == 3:
            (towers.folder / (name := dice.choice(sorted(files)))).unlink()
            del files[name]
        else:
            for name in sorted(dice.sample(["a.csv", "b.csv", "c.csv"], dice.randint(1, 2))):
                files.pop(name, None)
                files[name] = {
                    key: (dice.choice([1.5, 2.5]), dice.randint(1, 2))
                    for key in dice.sample("abcdefghijkl", dice.randint(3, 6))
                }
                write(towers, name, files[name])
        towers.run(allow_shrink=True)
        expected = {key: row for content in files.values() for key, row in content.items()}
        assert towers.rows("name, lon, height") == sorted((k, *v) for k, v in expected.items())
        now = towers.ids()
        assert all(id_ == ids[key] if key in ids else id_ not in used for key, id_ in now.items())
        ids, used = now, used | set(now.values())
    assert not findings(towers)


def test_a_table_of_the_release_keeps_its_ids(towers, released):
    towers.declare(key="name")
    write(towers, "a.csv", rows("abc"))
    write(towers, "b.csv", rows("cd", 2))
    released(towers.workspace.folder, "run")
    before = towers.ids()
    write(towers, "b.csv", rows("ed", 2) | rows("a", 3))
    assert said(towers) == "1 row added, 2 changed and 0 removed from 1 file"
    assert before.items() < towers.ids().items()
    assert towers.rows("name, height") == [("a", 3), ("b", 1), ("c", 1), ("d", 2), ("e", 2)]
    assert not findings(towers)


def test_a_new_key_may_take_a_unique_value_from_one_that_goes(towers):
    towers.declare(key="name")
    write(towers, "a.csv", rows("a") | rows("b", 2))
    towers.run()
    towers.by_hand("CREATE UNIQUE INDEX one_height ON towers (height)")
    write(towers, "a.csv", rows("a") | rows("c", 2))
    assert said(towers) == "1 row added, 0 changed and 1 removed from 1 file"


def test_ids_outlast_new_settings_and_wider_columns(towers):
    towers.declare(key="name")
    write(towers, "a.csv", rows("abc", "1.50"))
    towers.run()
    before = towers.ids()
    write(towers, "a.csv", {"c": (1.5, "3.10"), "b": (1.5, "2.20"), "a": (1.5, "1.50")})
    towers.run()
    write(towers, "b.csv", rows("d", "tall"))
    towers.run()
    assert towers.rows("height") == [("1.50",), ("2.20",), ("3.10",), ("tall",)]
    before["d"] = towers.ids()["d"]
    towers.declare(key="name", crs="EPSG:3857")
    assert said(towers) == "0 rows added, 4 changed and 0 removed from 2 files"
    assert towers.ids() == before
    assert towers.shapes()[0].startswith("POINT (166979.2")
    towers.declare(key="name", crs="EPSG:3857", where="name <> 'b'")
    assert said(towers) == "0 rows added, 0 changed and 1 removed from 2 files"
    assert not findings(towers)


def test_the_last_of_repeated_keys_counts_and_a_dropped_column_is_emptied(towers):
    towers.declare(key="name")
    towers.geojson("a.geojson", feature(name="a", size=1, tags={"x": 1}), feature(None, name="b"))
    towers.run()
    before = towers.ids()
    towers.by_hand("ALTER TABLE towers ADD COLUMN seen TEXT NOT NULL DEFAULT 'no'")
    repeats = [feature(name=name, size=size) for size in (2, 3) for name in "ac"]
    towers.geojson("a.geojson", *repeats, feature(None, name="b"))
    assert said(towers) == "1 row added, 1 changed and 0 removed from 1 file"
    assert towers.rows("name, size, tags, seen") == [
        ("a", 3, None, "no"), ("b", None, None, "no"), ("c", 3, None, "no"),
    ]  # fmt: skip
    assert before.items() < towers.ids().items()


def test_damage_is_found_and_mended_once_ids_are_scattered(towers):
    towers.declare(key="name")
    write(towers, "a.csv", rows("abc"))
    towers.run()
    write(towers, "a.csv", rows("dcba"))
    towers.run()
    towers.by_hand("INSERT INTO towers (name) VALUES ('z')", "DELETE FROM towers WHERE name = 'd'")
    lost, stray = findings(towers)
    assert "3 rows of a.csv, which gave 4" in lost.problem
    towers.by_hand(stray.advice.partition(": ")[2])
    towers.run(force=True)
    assert (towers.names(), findings(towers)) == ("abcd", [])
    towers.by_hand("DELETE FROM towers")
    towers.run()
    assert towers.names() == "abcd"
