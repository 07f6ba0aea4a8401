"""The seeds of ACTS 48.1, whose wheel pyacts is the judge."""

import tomllib

import h5py
import numpy as np
import pytest

pytest.importorskip("acts")
import acts_judge

COLUMNS = ("x", "y", "z", "variance_r", "variance_z")


def read_events(path, group, columns):
    with h5py.File(path) as file:
        rows = np.column_stack([file[group][name][:] for name in columns])
        return np.split(rows, file[group]["offsets"][1:-1])


def read_seeds(path):
    """As the judge gives them."""
    events = read_events(path, "seeds", ("bottom", "middle", "top", "weight", "z_vertex"))
    return [{tuple(map(int, row[:3])): tuple(row[3:]) for row in rows} for rows in events]


def example(dekko, name):
    path = dekko.root / f"examples/options/{name}.toml"
    return path, tomllib.loads(path.read_text())["seed"]


@pytest.fixture
def events(dekko):
    dekko("simulate", "seeding", "--pile-up", 30, "--events", 2, "-o", "in.h5")
    # ACTS confirms middles of equal radius in no set order, so the layers are given some depth.
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        points = file["spacepoints"]
        scale = np.random.default_rng(1).uniform(0.995, 1.005, len(points["x"]))
        for axis in "xyz":
            points[axis][:] *= scale
    return read_events(dekko.folder / "in.h5", "spacepoints", COLUMNS)


def expect_the_seeds_of_acts(dekko, events, options, *flags):
    dekko("seed", "in.h5", *flags, "-o", "out.h5")
    wanted = acts_judge.seeds_of(events, options)
    assert min(map(len, wanted)) > 300
    assert read_seeds(dekko.folder / "out.h5") == wanted


@pytest.mark.parametrize("name", ["trackml-pixel", "odd", "itk-pixel"])
def test_example_options(dekko, events, name):
    path, options = example(dekko, name)
    expect_the_seeds_of_acts(dekko, events, options, "--config", path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max-seeds-per-spm": 8},
        {"seed-confirmation": True, "max-seeds-per-spm": 8},
        # Most weights tie, so the size of the heap decides which stay.
        {"impact-weight-factor": 0, "max-seeds-per-spm": 1},
    ],
    ids=str,
)
def test_defaults_and_the_limits_on_seeds(dekko, events, options):
    flags = [f"--{name}={value}".lower() for name, value in options.items()]
    expect_the_seeds_of_acts(dekko, events, options, *flags)


@pytest.mark.parametrize(
    "cuts",
    [{"doublet-time-sigmas": 3}, {"doublet-time-sigmas": 5, "triplet-time-chi2": 15}],
    ids=str,
)
def test_time_cuts_on_50_000_points(dekko, cuts):
    dekko("simulate", "seeding", "--pile-up", 145, "--time-resolution", 0.03, "-o", "in.h5")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        variances = file["spacepoints/variance_t"]
        variances[:] *= np.random.default_rng(2).choice([1, 4], len(variances))
    events = read_events(dekko.folder / "in.h5", "spacepoints", (*COLUMNS, "t", "variance_t"))
    assert len(events[0]) > 50_000
    path, options = example(dekko, "trackml-pixel")
    flags = [f"--{name}={value}" for name, value in cuts.items()]
    expect_the_seeds_of_acts(dekko, events, options | cuts, "--config", path, *flags)


def test_track_parameters(dekko, events):
    dekko("seed", "in.h5", "-o", "out.h5")
    columns = ("bottom", "middle", "top", "phi", "theta", "q_over_p")
    seeds = read_events(dekko.folder / "out.h5", "seeds", columns)[0][::10]
    wanted = [acts_judge.parameters_of(*events[0][row[:3].astype(int), :3], 2) for row in seeds]
    assert len(wanted) > 300
    np.testing.assert_allclose(seeds[:, 3:], wanted, rtol=1e-6, atol=1e-7)


def test_the_folder_that_acts_writes(dekko):
    path, options = example(dekko, "odd")
    folder = dekko.folder / "run"
    folder.mkdir()
    wanted = acts_judge.run_chain(folder, 7, 2, options)
    assert min(map(len, wanted)) > 300
    assert dekko("seed", folder, "--config", path, "-o", "out.h5").stderr == ""
    # The files lack the radii, which ACTS's chain takes from positions in float64.
    for found, seeds in zip(read_seeds(dekko.folder / "out.h5"), wanted, strict=True):
        assert found.keys() == seeds.keys()
        np.testing.assert_allclose([found[key] for key in seeds], list(seeds.values()), atol=2e-3)
    with h5py.File(dekko.folder / "out.h5") as file:
        assert list(file["events/number"]) == [7, 8]
    for points in folder.glob("*-spacepoint.csv"):
        points.unlink()
    dekko.refuses("seed", folder, saying=["-hits.csv: holds simulated hits", "CsvSpacePointWriter"])
