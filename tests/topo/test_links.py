"""Links from sizes or a reach, judged by the cells' indices, by the grid, and by brute force."""

import numpy as np
import pytest
from calorimeter import cluster, grid, group, load, save, without

CELLS = "geometry/cells/"


def geometry_of(dekko, arrays, *options):
    save(dekko.folder / "in.h5", arrays)
    dekko("cluster", "in.h5", "--noise=10", "--write-geometry=made.h5", *options, "-o", "out.h5")
    return load(dekko.folder / "made.h5")


def links_of(geometry):
    """The kind of each link, by the ids of its ends."""
    links, ids = group(geometry, "geometry/neighbours"), geometry[CELLS + "id"]
    sources = np.repeat(ids, np.diff(links["offsets"]))
    kinds = links.get("kind", 0 * sources)
    return dict(
        zip(
            zip(sources.tolist(), ids[links["cell"]].tolist(), strict=True),
            kinds.tolist(),
            strict=True,
        )
    )


def as_cells(**columns):
    size = max(map(np.size, columns.values()))
    return {CELLS + name: np.broadcast_to(values, size).copy() for name, values in columns.items()}


def pairs(are_linked):
    np.fill_diagonal(are_linked, False)
    return set(map(tuple, np.argwhere(are_linked).tolist()))


def apart(index, period=None):
    distance = abs(index[:, None] - index)
    return distance if period is None else np.minimum(distance, period - distance)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("has_samplings", [True, False])
def test_sizes_give_the_links_of_the_grid(dekko, seed, has_samplings):
    rng = np.random.default_rng(seed)
    layers = 4
    blocks = grid([(layer, -1, 1, rng.choice([5, 10, 20])) for layer in range(layers)])
    n_phi = rng.choice([16, 32], layers)
    blocks |= {"geometry/grid/n_phi": n_phi, "geometry/grid/r": 1500 + 200 * np.arange(layers)}
    wanted = geometry_of(dekko, blocks)
    n_eta = blocks["geometry/grid/n_eta"].astype(int)
    layer = np.repeat(np.arange(layers), n_eta * n_phi)
    columns = {name: wanted[CELLS + name] for name in ("id", "x", "y", "z")}
    columns |= {"deta": 2 / n_eta[layer], "dphi": 2 * np.pi / n_phi[layer]}
    if has_samplings:
        columns["sampling"] = np.array([7, -1, 30, 2])[layer]
    order = rng.permutation(len(layer))
    found = geometry_of(dekko, as_cells(**{name: v[order] for name, v in columns.items()}))
    assert links_of(found) == links_of(wanted)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("has_samplings", [True, False])
def test_a_tilted_wall_with_holes_and_a_detector_far_behind_it(dekko, side, has_samplings):
    rng = np.random.default_rng(1)
    i, j, k = np.argwhere(rng.random((14, 12, 5)) < 0.8).T
    x = 30 * i - 200 + rng.normal(0, 0.5, len(i))
    z = side * (np.array([3000, 3020, 3045, 3200, 35000])[k] + 0.02 * x)
    cells = as_cells(x=x, y=25 * j + 100, z=z, dx=29, dy=24.5)
    found = links_of(
        geometry_of(dekko, cells | (as_cells(sampling=9 - k) if has_samplings else {}))
    )
    beside = (apart(i) <= 1) & (apart(j) <= 1) & (apart(k) == 0)
    behind = (apart(i) + apart(j) == 0) & (apart(k) == 1) & (np.maximum(k, k[:, None]) < 4)
    assert found.keys() == pairs(beside | behind)
    assert all(
        kind == (0x40 if k[b] > k[a] else 0x20) for (a, b), kind in found.items() if k[a] != k[b]
    )


@pytest.mark.parametrize("size", ["dz", "dtheta"])
def test_barrels_close_round_the_beam(dekko, size):
    i, j, k = np.indices((9, 12, 2)).reshape(3, -1)
    r, phi = 900 + 60 * k, 2 * np.pi * j / 12
    z = 40 * (i - 4) if size == "dz" else r * np.tan(0.1 * (i - 4))
    sizes = {size: 40 if size == "dz" else 0.1, "dphi": 2 * np.pi / 12}
    found = geometry_of(dekko, as_cells(x=r * np.cos(phi), y=r * np.sin(phi), z=z, **sizes))
    beside = (apart(i) <= 1) & (apart(j, 12) <= 1) & (apart(k) == 0)
    assert links_of(found).keys() == pairs(beside | (apart(i) + apart(j) == 0))


def test_a_barrel_is_not_taken_for_a_stack_of_walls(dekko):
    z, phi = 20 * np.indices((30, 60)).reshape(2, -1) * [[1], [np.pi / 600]]
    save(
        dekko.folder / "in.h5",
        as_cells(x=200 * np.cos(phi), y=200 * np.sin(phi), z=z, dx=20, dy=20),
    )
    dekko.refuses(
        "cluster", "in.h5", "--noise=1", "--write-geometry=made.h5", saying="lies in a barrel"
    )


def can(rng, share):
    """A barrel and two end-caps of crystals, with both kinds of size, and their indices."""
    i, j = np.argwhere(rng.random((50, 90)) < share).T
    phi, width = 2 * np.pi * j / 90, 2 * np.pi / 90
    barrel = {"x": 500 * np.cos(phi), "y": 500 * np.sin(phi), "z": 500 * np.sinh(0.05 * (i - 24.5))}
    barrel |= {
        "dx": 500 * width * abs(np.sin(phi)) + 0.01,
        "dy": 500 * width * abs(np.cos(phi)) + 0.01,
    }
    barrel |= {"deta": 0.05 + 0 * i, "dphi": width + 0 * i, "i": i, "j": j, "part": 0 * i}
    i, j, side = np.argwhere(rng.random((30, 30, 2)) < share).T
    r = 30 * np.hypot(i - 14.5, j - 14.5)
    ends = {"x": 30 * (i - 14.5), "y": 30 * (j - 14.5), "z": (2 * side - 1) * (1000 - r / 20)}
    ends |= {"dx": 29 + 0 * r, "dy": 29 + 0 * r, "deta": 29 / r, "dphi": 29 / r}
    ends |= {"i": i, "j": j, "part": 1 + side}
    return {name: np.append(barrel[name], ends[name][(r > 90) & (r < 450)]) for name in barrel}


@pytest.mark.parametrize("share", [0.6, 0.05])
def test_barrel_and_end_caps_each_take_the_sizes_that_suit_them(dekko, share):
    cells = can(np.random.default_rng(2), share)
    i, j, part = (cells.pop(name) for name in ("i", "j", "part"))
    found = geometry_of(dekko, as_cells(**cells), "--noise=endcap=0.3GeV,80")
    assert links_of(found).keys() == pairs(
        (apart(i) <= 1) & (apart(j, 90) <= 1) & (apart(part) == 0)
    )
    assert np.array_equal(found["geometry/noise/sigma"], np.where(part, 300, 80))


@pytest.mark.parametrize("seed", range(3))
def test_a_reach_links_what_brute_force_does(dekko, seed):
    rng = np.random.default_rng(seed)
    points = np.round(rng.normal(0, rng.choice([5, 50, 900], (900, 1)), (900, 3)))
    cells = as_cells(**dict(zip("xyz", points.T, strict=True)))
    distance = abs(points[:, None] - points).max(axis=2)
    assert links_of(geometry_of(dekko, cells, "--reach=1cm")).keys() == pairs(distance <= 10)


def hits(rng, events=6):
    """In a wall of 12 by 12 cells."""
    cells = [rng.permutation(144)[: rng.integers(0, 90)] for _ in range(events)]
    cell = np.concatenate(cells)
    columns = {"id": np.uint64(2**63) + cell.astype("u8"), "energy": rng.exponential(60, len(cell))}
    columns |= {"x": 20.0 * (cell // 12) + 500, "y": 20.0 * (cell % 12), "z": 2000.0 + 0 * cell}
    columns["offsets"] = np.cumsum([0, *map(len, cells)])
    return {f"cells/{name}": values for name, values in columns.items()}


def test_a_survey_gives_the_clusters_of_the_whole_geometry(dekko):
    data = hits(np.random.default_rng(3))
    options = ["--noise=20", "--reach=30", "--split-energy=100", "--member-hits"]
    cell = np.arange(144)
    whole = as_cells(
        id=np.uint64(2**63) + cell.astype("u8"),
        x=20 * (cell // 12) + 500,
        y=20 * (cell % 12),
        z=2000,
    )
    wanted = cluster(dekko, data | whole, *options)
    found = cluster(dekko, data, *options, "--batch-size=2")
    assert wanted.keys() - found.keys() == {"clusters/isolation"}
    for name in without(found, "members/cell", "clusters/lead_cell", "clusters/seed_cell"):
        assert found[name] == wanted[name], name
    members = group(load(dekko.folder / "result.h5"), "members")
    rows = members["row"] + np.repeat(data["cells/offsets"][:-1], np.diff(members["offsets"]))
    assert len(rows) > 100 and np.array_equal(members["id"], data["cells/id"][rows])

    cluster(dekko, data, *options, "--part=1/2")
    energy = load(dekko.folder / "result.h5")["clusters/energy"]
    assert found["clusters/energy"][2].endswith(energy.tobytes()) and len(energy)


def test_hits_that_share_an_id_are_cells_by_their_position(dekko):
    data = hits(np.random.default_rng(4))
    options = ["--noise=20", "--reach=30", "--split=false"]
    by_position = cluster(dekko, without(data, "cells/id"), *options)
    data["cells/id"] //= np.uint64(4)
    found = cluster(dekko, data, *options, "--cell-key=position")
    assert without(found, "members/id") == without(by_position, "members/id")
    assert set(np.frombuffer(found["members/id"][2], "u8")) <= set(data["cells/id"])
    dekko.refuses("cluster", "in.h5", *options, saying=["/cells/id, event 0", "cell-key"])


def test_the_cut_on_energy_removes_whole_clusters(dekko):
    data = hits(np.random.default_rng(5))
    options = ["--noise=30", "--reach=21", "--split=false"]
    every = np.frombuffer(cluster(dekko, data, *options)["clusters/energy"][2], "f4")
    kept = cluster(dekko, data, *options, "--energy-cut=0.3GeV")["clusters/energy"][2]
    assert kept == every[every > 300].tobytes() and 0 < (every > 300).mean() < 1


def test_events_without_any_hit(dekko):
    data = {name: values[:0] for name, values in hits(np.random.default_rng(6)).items()}
    found = cluster(dekko, data | {"cells/offsets": [0, 0, 0]}, "--noise=1", "--reach=1")
    assert found["clusters/offsets"][2] == bytes(24)


@pytest.mark.parametrize(
    ("more", "options", "saying"),
    [
        ({}, ["--reach=30"], "option noise"),
        ({}, ["--noise=1"], "option reach"),
        ({}, ["--noise=1,2,3", "--reach=30"], "has 3 values"),
        ({}, ["--noise=hcal=1", "--reach=30"], "there is no 'hcal'"),
        ({}, ["--noise=-1", "--reach=30"], "must be positive"),
        ({}, ["--noise=3mm", "--reach=30"], "must be positive energies"),
        ({}, ["--noise=0.08", "--reach=30", "--energy-unit=GeV"], "needs a unit"),
        ({"dx": 20.0, "dy": 0.0}, ["--noise=1"], "no pair of positive sizes"),
        ({"z": np.nan}, ["--noise=1", "--reach=30"], "is not finite"),
    ],
)
def test_what_a_survey_lacks_is_named(dekko, more, options, saying):
    data = hits(np.random.default_rng(7))
    save(
        dekko.folder / "in.h5",
        data | {f"cells/{n}": v + 0 * data["cells/x"] for n, v in more.items()},
    )
    dekko.refuses("cluster", "in.h5", *options, saying=saying)


def test_a_reach_that_links_all_to_all_is_refused_early(dekko):
    save(dekko.folder / "in.h5", as_cells(x=np.arange(200_000), y=100, z=0))
    options = ["--noise=1", "--reach=1e6", "--write-geometry=made.h5", "--max-memory=64MiB"]
    dekko.refuses("cluster", "in.h5", *options, saying="lower reach")
