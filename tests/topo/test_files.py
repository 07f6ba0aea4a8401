"""The files of `dekko cluster`: other ways to save them, and bad ones."""

import h5py
import numpy as np
import pytest
from calorimeter import cluster, group, load, save, simulate, without


def test_other_types_give_the_same_bits(dekko):
    data = simulate(dekko, "--zero-suppression=0.5")
    expected = cluster(dekko, data, "--seed-samplings=EM2,HAD1")
    for real, whole, text in [(">f8", ">u8", "S12"), ("f4", "i4", "S4"), ("f8", "f8", object)]:
        types = {"f": real, "i": whole, "u": whole, "O": text}
        other = {name: values.astype(types[values.dtype.kind]) for name, values in data.items()}
        assert cluster(dekko, other, "--seed-samplings=em2,Had1") == expected
    padded = np.char.ljust(data["geometry/samplings/name"].astype("S8"), 8)
    other = data | {"geometry/samplings/name": padded}
    assert cluster(dekko, other, "--seed-samplings=EM2,HAD1") == expected


def test_the_geometry_may_lie_in_another_file(dekko):
    data = without(simulate(dekko), "geometry")
    expected = dekko.datasets("out.h5")
    folder = dekko.folder / "run"
    folder.mkdir()
    save(folder / "linked.h5", data | {"geometry": h5py.ExternalLink("../tables.h5", "/geometry")})
    dekko("cluster", "run/linked.h5", "-o", "linked.h5")
    assert dekko.datasets("linked.h5") == expected
    assert (
        "replace the input" in dekko("cluster", "run/linked.h5", "-o", "tables.h5", status=2).stderr
    )
    (folder / "options.toml").write_text('[cluster]\ngeometry = "../tables.h5"\n')
    assert cluster(dekko, data, "--config=run/options.toml") == expected
    assert cluster(dekko, data, "--config=run/options.toml", "--geometry=grid.h5") == expected
    dekko.refuses("cluster", "in.h5", saying="/geometry: is missing")
    dekko.refuses("cluster", "grid.h5", "--write-geometry=./grid.h5", saying="the input")
    dekko.refuses("cluster", "grid.h5", "--write-geometry=earlier.h5", saying="the output")
    (dekko.folder / "tables.h5").unlink()
    dekko.refuses("cluster", "run/linked.h5", saying="../tables.h5 is missing")


def test_no_events_and_empty_events_give_whole_tables(dekko):
    data = simulate(dekko)
    full = dekko.datasets("out.h5")
    for offsets in ([0], [0, 0, 0]):
        empty = without(data, "cells") | {"cells/offsets": offsets, "cells/energy": np.zeros(0)}
        assert cluster(dekko, empty).keys() == full.keys()
        assert list(load(dekko.folder / "result.h5")["members/offsets"]) == offsets
    gap = cluster(dekko, data | {"cells/offsets": np.insert(data["cells/offsets"], 0, 0)})
    assert gap["clusters/isolation"] == full["clusters/isolation"]


def test_warns_once_about_unusable_noise_and_sums_up(dekko):
    data = simulate(dekko)
    data["geometry/noise/sigma"][:4] = [0, -1, np.nan, np.inf]
    save(dekko.folder / "in.h5", data)
    result = dekko("cluster", "in.h5", "--batch-size=1", "--split=false", "-o", "result.h5")
    assert result.stderr.count("\n") == 1
    assert "4 rows of the noise table" in result.stderr
    out = load(dekko.folder / "result.h5")
    s = data["cells/energy"].reshape(3, -1)[:, 4:] / data["geometry/noise/sigma"][4:]
    counts = (np.abs(s) > 4).sum(), len(out["clusters/et"]), len(out["members/cell"])
    assert "{:,} seeds, {:,} clusters, {:,} clustered cells".format(*counts) in result.stdout


def changed(data, name, row, value):
    values = np.array(data[name], dtype=np.result_type(data[name], np.array([value])))
    values[row] = value
    return data | {name: values}


def test_bad_tables_are_refused_by_place(dekko):
    data = simulate(dekko, "--zero-suppression=1")
    row = data["cells/offsets"][2] + 4
    data["cells/gain"] = np.zeros_like(data["cells/cell"])
    by_id = without(data, "cells/cell") | {"cells/id": data["cells/cell"]}
    links = "geometry/neighbours/"
    for bad, words in [
        (without(data, "cells/energy"), "/cells/energy: is missing"),
        (without(data, "cells/cell"), "/cells, event 0: has"),
        (without(data, "geometry/cells/sampling"), "/geometry/cells/sampling: is missing"),
        (without(data, "geometry/noise"), "/geometry/noise: is missing"),
        (without(data, "geometry/neighbours"), "/geometry/neighbours: is missing"),
        (data | {"cells/time": data["cells/time"][1:]}, "/cells/time: has"),
        (data | {"geometry/cells/z": [1.0]}, "/geometry/cells/z: has 1 rows"),
        (data | {"geometry/samplings/name": np.arange(7)}, "must be a list of strings"),
        (data | {"geometry/samplings/calorimeter": ["E"]}, "calorimeter: must have as many"),
        (data | {links + "offsets": np.zeros(0)}, "offsets: has 0 entries"),
        (changed(data, "cells/offsets", 1, -1), "/cells/offsets"),
        (changed(data, "cells/energy", row, np.nan), "/cells/energy, event 2, row 4"),
        (changed(data, "cells/time", row, 1e300), "/cells/time, event 2, row 4"),
        (changed(data, "cells/cell", row, -1), "in.h5: /cells/cell, event 2, row 4: -1 is out"),
        (changed(data, "cells/cell", row, 2**32), "/cells/cell, event 2, row 4"),
        (changed(data, "cells/gain", row, 1), "/cells/gain, event 2, row 4"),
        (changed(data, "cells/gain", row, 256), "/cells/gain, event 2, row 4"),
        (changed(data, "cells/cell", row, data["cells/cell"][row - 1]), "listed twice"),
        (
            changed(by_id, "cells/id", row, 10**12),
            "/cells/id, event 2, row 4: 1000000000000 is not",
        ),
        (changed(data, "geometry/cells/id", 9, 3), "/geometry/cells/id, row 9: 3 repeats row 3"),
        (changed(data, "geometry/cells/x", 9, np.inf), "/geometry/cells/x, row 9"),
        (changed(data, "geometry/cells/sampling", 9, 7), "/geometry/cells/sampling, row 9"),
        (changed(data, "geometry/samplings/split_role", 1, 3), "split_role, row 1"),
        (changed(data, links + "cell", 0, 0), "links to itself"),
        (changed(data, links + "cell", 1, data[links + "cell"][0]), "is repeated"),
        (changed(data, links + "cell", 2, 10**6), "/geometry/neighbours/cell, row 2"),
        (changed(data, links + "offsets", 5, 10**9), "offsets: must rise"),
        (changed(data, "geometry/noise/offsets", 1, 5), "/geometry/noise/offsets, row 1"),
    ]:
        save(dekko.folder / "in.h5", bad)
        dekko.refuses("cluster", "in.h5", "--batch-size=1", "--write-geometry=g.h5", saying=words)
    save(dekko.folder / "in.h5", without(data, "cells"))
    dekko.refuses("cluster", "in.h5", saying="energy-dataset")


def test_bad_grids_are_refused(dekko):
    simulate(dekko)
    data = load(dekko.folder / "grid.h5")
    assert list(group(data, "geometry/grid")["eta_min"][:3]) == [-3, -1.5, 1.5]
    for column, row, value, words in [
        ("eta_max", 1, 1.6, "row 2: overlaps the block of row 1"),
        ("eta_min", 2, 0, "must not reach eta = 0"),
        ("z", 2, -3000, "sign of its eta"),
        ("eta_max", 1, -2, "above eta_min"),
        ("n_phi", 1, 2, "at least 3"),
        ("n_eta", 1, 0, "at least 1"),
        ("n_phi", 1, 2**31 - 1, "makes more than"),
        ("n_phi", 1, 10**6, "raise --max-memory"),
        ("sampling", 1, -1, "out of range"),
        ("r", 1, np.nan, "is not finite"),
    ]:
        save(dekko.folder / "in.h5", changed(data, f"geometry/grid/{column}", row, value))
        dekko.refuses("cluster", "in.h5", saying=["in.h5: /geometry/grid", words])


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--calorimeters=TILE", "no 'TILE'; it has ECAL, HCAL"),
        ("--split-primary=EM2,EM9", "it has PS, EM1"),
        ("--grow-threshold=5", "must not rise"),
        ("--split-energy=0", "split-energy must be"),
        ("--neighbours=all4d", "all2d or all3d or super3d"),
    ],
)
def test_bad_options_are_refused(dekko, option, words):
    dekko("simulate", "topo", "--n-phi=16", "--pile-up=0", "-o", "in.h5")
    dekko.refuses("cluster", "in.h5", option, saying=words)
