"""What `dekko cluster` computes, against NumPy and SciPy."""

import numpy as np
import pytest
from calorimeter import cluster, group, link_matrix, load, save, simulate, without
from scipy.sparse.csgraph import connected_components


def rows(table, event):
    begin, end = table["offsets"][event : event + 2]
    return {name: values[begin:end] for name, values in table.items() if name != "offsets"}


def test_cores_are_the_connected_components_that_hold_a_seed(dekko):
    data = simulate(dekko)
    cluster(
        dekko,
        data,
        "--split=false",
        "--restrict-presampler=false",
        "--terminal-threshold=2",
        "--et-cut=-1",
    )
    members = group(load(dekko.folder / "result.h5"), "members")
    for event in range(3):
        s = np.abs(rows(group(data, "cells"), event)["energy"] / data["geometry/noise/sigma"])
        growing = np.flatnonzero(s > 2)
        _, label = connected_components(link_matrix(data, 0xDFF)[growing][:, growing])
        expected = {tuple(growing[label == k]) for k in label[s[growing] > 4]}
        found = rows(members, event)
        assert len(expected) > 5
        assert {tuple(found["cell"][found["cluster"] == k]) for k in found["cluster"]} == expected


def test_splitting_conserves_each_cell_and_each_parent(dekko):
    cluster(dekko, simulate(dekko), "--split=false")
    grown, split = load(dekko.folder / "result.h5"), load(dekko.folder / "out.h5")
    assert (split["members/weight"] < 1).sum() > 50
    for event in range(3):
        members = rows(group(split, "members"), event)
        cells = np.sort(rows(group(grown, "members"), event)["cell"])
        assert np.array_equal(np.unique(members["cell"]), cells)
        assert np.bincount(members["cell"], members["weight"])[cells] == pytest.approx(1, abs=1e-7)
        parents, children = (rows(group(file, "clusters"), event) for file in (grown, split))
        sums = np.bincount(children["seed_cell"], children["energy"])[parents["seed_cell"]]
        assert sums == pytest.approx(parents["energy"], rel=1e-6, abs=1e-2)


def shape_moments(v, x):
    """For active cells in rising order."""
    centre = v @ x / v.sum()
    d = x - centre
    axis = centre / np.linalg.norm(centre)
    values, vectors = np.linalg.eigh((v[:, None] * d).T @ (v[:, None] * d) / (v @ v))
    alpha = 0
    if len(v) >= 3 and values.min() >= 1e-6:
        p = vectors[:, np.abs(axis @ vectors).argmax()]
        alpha = np.arctan2(np.linalg.norm(np.cross(p, axis)), abs(p @ axis))
        axis = p * np.sign(p @ axis) if alpha < np.radians(20) else axis
    along, across = d @ axis, np.linalg.norm(np.cross(d, axis), axis=1)
    order = np.argsort(v, kind="stable")
    cool, hot = order[:-2], order[-2:]

    def outside_hottest(distance, least):
        rest = v[cool] @ distance[cool] ** 2
        return rest / (rest + v[hot] @ np.maximum(distance[hot], least) ** 2)

    momentum = v @ (x / np.linalg.norm(x, axis=1)[:, None])
    return {
        "center_z": centre[2],
        "axis_x": axis[0],
        "delta_alpha": alpha,
        "second_r": v @ across**2 / v.sum(),
        "second_lambda": v @ along**2 / v.sum(),
        "lateral": outside_hottest(across, 40),
        "longitudinal": outside_hottest(along, 100),
        "ptd": np.linalg.norm(v) / v.sum(),
        "eng_frac_max": v.max() / v.sum(),
        "mass": np.sqrt(max(v.sum() ** 2 - momentum @ momentum, 0)),
    }


def test_moments_are_those_of_the_manual(dekko):
    data = simulate(dekko, "--zero-suppression=0.3")
    # One-way links, on which the perimeter is not its own reverse.
    data["geometry/neighbours/kind"][::5] = 0x200
    cluster(dekko, data)
    out = load(dekko.folder / "result.h5")
    geometry = group(data, "geometry/cells")
    position = np.column_stack([geometry[name] for name in "xyz"]).astype(float)
    readings = rows(group(data, "cells"), 1)
    energy, time, timed = np.zeros((3, len(position)))
    energy[readings["cell"]], time[readings["cell"]] = readings["energy"], readings["time"]
    timed[readings["cell"]] = readings["status"] == 4
    members, clusters = rows(group(out, "members"), 1), rows(group(out, "clusters"), 1)
    owner = np.full(len(position), -1)
    for i in np.lexsort((-members["cluster"], members["weight"])):
        owner[members["cell"][i]] = members["cluster"][i]
    in_layer = link_matrix(data, 0x1F)
    assert len(clusters["et"]) > 20
    for k in range(len(clusters["et"])):
        cells = members["cell"][members["cluster"] == k]
        v = members["weight"][members["cluster"] == k] * energy[cells]
        if not (v > 0).any():
            assert clusters["center_mag"][k] == clusters["isolation"][k] == 0
            continue
        expected = shape_moments(v[v > 0], position[cells[v > 0]])
        perimeter = np.unique(in_layer[owner == k].indices)
        perimeter = perimeter[owner[perimeter] != k]
        by_sampling = np.bincount(geometry["sampling"][cells], v, 7)
        size = np.bincount(geometry["sampling"][perimeter], minlength=7)
        free = np.bincount(geometry["sampling"][perimeter], owner[perimeter] < 0, 7) / np.maximum(
            size, 1
        )
        weight = np.where((size > 0) & (by_sampling > 0), by_sampling, 0)
        expected["isolation"] = weight @ free / weight.sum() if weight.any() else 0
        weight = v**2 * timed[cells]
        expected["time"] = weight @ time[cells] / weight.sum() if weight.any() else 0
        expected["significance"] = v.sum() / np.linalg.norm(data["geometry/noise/sigma"][cells])
        for name, value in expected.items():
            slack = 1e-2 if name == "mass" else 1e-6
            assert clusters[name][k] == pytest.approx(value, rel=1e-6, abs=slack), (k, name)


def test_no_bit_depends_on_rows_batches_threads_or_memory(dekko):
    data = simulate(dekko)
    expected = dekko.datasets("out.h5")
    size = len(data["geometry/cells/id"])
    random = np.random.default_rng(1)
    order = np.concatenate([event * size + random.permutation(size) for event in range(3)])
    shuffled = data | {
        f"cells/{c}": data[f"cells/{c}"][order] for c in ("energy", "time", "status")
    }
    assert cluster(dekko, shuffled | {"cells/cell": order % size}, "--batch-size=2") == expected
    ids = random.integers(0, 2**64, size, dtype=np.uint64)
    by_id = shuffled | {"geometry/cells/id": ids, "cells/id": ids[order % size]}
    assert cluster(dekko, by_id) == expected
    for threads in (1, 5):
        dekko("cluster", "grid.h5", "-o", "again.h5", "--max-memory=4MiB", threads=threads)
        assert dekko.datasets("again.h5") == expected
    dekko(
        "simulate",
        "topo",
        "--events=3",
        "--n-phi=32",
        "--pile-up=3",
        "--batch-size=1",
        "-o",
        "b.h5",
    )
    np.testing.assert_equal(load(dekko.folder / "b.h5"), load(dekko.folder / "grid.h5"))


def test_an_array_of_energies_is_a_table_of_them(dekko):
    data = without(simulate(dekko), "cells/time", "cells/status")
    array = without(data, "cells") | {"ml/x": data["cells/energy"].reshape(3, -1).astype(float)}
    assert cluster(dekko, array, "--energy-dataset=/ml/x", "--batch-size=2") == cluster(dekko, data)
    array["ml/x"][2, 5] = np.nan
    save(dekko.folder / "in.h5", array)
    command = ("cluster", "in.h5", "--energy-dataset=/ml/x", "--batch-size=2")
    dekko.refuses(*command, saying="/ml/x, event 2, row 5")
    save(dekko.folder / "in.h5", array | {"ml/x": np.ones((2, 9))})
    dekko.refuses(*command, saying="has 9 columns")
