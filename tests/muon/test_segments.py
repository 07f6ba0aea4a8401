"""`dekko segments` on HDF5 files, and `dekko simulate muon`."""

import h5py
import numpy as np
import pytest


@pytest.fixture
def source(dekko):
    """Rows 2 to 7 of each event are straws, and rows 0 and 1 are RPC hits."""
    flags = ("--events", 3, "--buckets", 4, "--occupancy", 0, "--efficiency", 1)
    dekko("simulate", "muon", *flags, "-o", "in.h5")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        yield file


def edit(file, name, change):
    values = change(file[name][()])
    del file[name]
    file[name] = values


def test_finds_simulated_muons_whatever_the_threads_and_batches(dekko):
    dekko("simulate", "muon", "--events", 12, "--max-t0", 50, "-o", "in.h5")
    command = ("segments", "in.h5", "--fit-t0", "--write-points")
    summary = dekko(*command, "-o", "out.h5", threads=1).stdout
    assert all(words in summary for words in ("segments in 600 buckets", "failed fit"))
    with h5py.File(dekko.folder / "in.h5") as given, h5py.File(dekko.folder / "out.h5") as out:
        event = np.repeat(np.arange(12), np.diff(out["segments/offsets"]))
        muon = 50 * event + out["segments/bucket"][()]
        close = np.abs(out["segments/y0"][()] - given["truth/y0"][()][muon]) < 1
        assert len(set(muon[close])) > 0.97 * 600
        assert np.count_nonzero(~close) < 0.05 * 600
        assert np.all(out["space_points/normal_z"][()] == 1)
        assert np.array_equal(out["buckets/end"], given["buckets/end"])
    for flags in (("--batch-size", 5), ("--max-memory", "8MiB")):
        dekko(*command, *flags, "-o", "other.h5", threads=3)
        assert dekko.datasets("other.h5") == dekko.datasets("out.h5")


@pytest.mark.parametrize(
    ("made", "flags", "warns"),
    [
        (("--max-t0", 50), (), True),
        (("--max-t0", 15, "--muons", 2), ("--batch-size", 1), True),
        (("--max-t0", 50), ("--fit-t0",), False),
        (("--occupancy", 0.2, "--delta-rays", 0.2), (), False),
        (("--muons", 0, "--occupancy", 0.2), (), False),
        (("--chambers", "strips"), (), False),
    ],
)
def test_warns_of_delays_that_are_not_fitted(dekko, made, flags, warns):
    dekko("simulate", "muon", "--events", 5, *made, "-o", "in.h5")
    said = dekko("segments", "in.h5", *flags, "-o", "out.h5").stderr
    assert said.count("set fit-t0") == warns


def test_a_simulated_event_depends_only_on_its_number(dekko):
    command = ("simulate", "muon", "--events", 3, "--chambers", "strips")
    dekko(*command, "-o", "a.h5")
    dekko(*command, "--batch-size", 1, "-o", "b.h5")
    assert dekko.datasets("a.h5") == dekko.datasets("b.h5")


@pytest.mark.parametrize("flags", [("--events", 0), ("--buckets", 0)])
def test_no_events_and_empty_events(dekko, flags):
    dekko("simulate", "muon", *flags, "-o", "in.h5")
    assert "0 segments" in dekko("segments", "in.h5", "--write-points", "-o", "out.h5").stdout
    assert dekko.datasets("out.h5")["segments/y0"][1] == (0,)


def test_reads_float32_and_neither_masked_points_nor_normals(dekko, source):
    for name in set(source["space_points"]) - {"offsets", "muon_id", "geometry_id"}:
        edit(source, f"space_points/{name}", lambda values: values.astype(">f4"))
    source["space_points/muon_id"][2] = 7 << 5
    source["space_points/position_y"][2] = np.nan
    source["space_points/normal_x"] = [np.nan]
    del source["space_points/time"], source["space_points/geometry_id"]
    source.close()
    dekko("segments", "in.h5", "--write-points", "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as out:
        assert len(out["segments/y0"]) == 12
        assert list(out["segment_hits/space_point"][:3]) == [0, 1, 3]
        assert not np.any(out["space_points/time"]) and not np.any(out["space_points/normal_x"])


@pytest.mark.parametrize(
    ("name", "row", "value", "cause"),
    [
        ("space_points/position_z", 3, np.inf, "is not finite"),
        ("space_points/muon_id", 3, 1 << 14 | 6 << 5, "technology 6 is undefined"),
        ("space_points/direction_x", 3, 0, "has no length"),
        ("space_points/to_next_y", 3, 0, "has no length"),
        ("space_points/direction_z", 3, 1, "must run along x"),
        ("space_points/to_next_x", 0, 1e7, "is parallel"),
        ("space_points/variance_eta", 3, 0, "extra-sigma"),
        ("space_points/variance_phi", 1, -1, "must be positive, got -1"),
        ("space_points/variance_time", 1, 0, "must be positive"),
        ("buckets/start", 1, -2, "is negative"),
        ("buckets/start", 1, 30, "lies after the end"),
        ("buckets/end", 3, 2**40, "lies beyond"),
    ],
)
def test_names_a_bad_value(dekko, source, name, row, value, cause):
    group, column = name.split("/")
    source[name][source[f"{group}/offsets"][2] + row] = value
    source.close()
    place = [f"in.h5: /{group}/{column[:-1]}", f"event 2, row {row}", cause]
    dekko.refuses("segments", "in.h5", "--fit-t0", "--batch-size", 1, saying=place)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("space_points/drift_radius", lambda values: values[1:], "rows"),
        ("space_points/offsets", lambda values: values[::-1], ""),
        ("space_points/muon_id", lambda values: values + 2.0**32, "out of range"),
        ("buckets/offsets", lambda values: values[[0, -1]], "has 1 events"),
    ],
)
def test_names_a_bad_column(dekko, source, name, change, cause):
    edit(source, name, change)
    source.close()
    dekko.refuses("segments", "in.h5", saying=[name, cause])


def test_names_a_missing_column(dekko, source):
    del source["space_points/to_next_z"]
    source.close()
    dekko.refuses("segments", "in.h5", saying="/space_points/to_next_z")


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--pull-cut", 0], "pull-cut must be"),
        (["--min-layers", 2], "min-layers must be"),
        (["--t0-range", "5,5"], "t0-range must rise"),
        (["--rt-range", "700,0"], "rt-range must rise"),
        (["--fit-t0", "--t0-step", 1e-9], "more than 1024 cells"),
        (["--rt-coefficients", "7"], "2 to 16 numbers, got 1"),
        (["--rt-coefficients", "7,1,1"], "must give a rising radius"),
        (["--max-bucket-size", 7], "max-bucket-size (7)"),
    ],
)
def test_names_a_bad_option_or_a_limit(dekko, source, flags, saying):
    source.close()
    dekko.refuses("segments", "in.h5", *flags, saying=saying)


def test_refuses_buckets_that_overlap_beyond_the_memory(dekko):
    dekko("simulate", "muon", "--buckets", 200, "-o", "in.h5")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        edit(file, "buckets/offsets", lambda _: [0, 100_000])
        edit(file, "buckets/start", lambda _: np.zeros(100_000))
        edit(file, "buckets/end", lambda _: np.full(100_000, 300))
    dekko.refuses("segments", "in.h5", saying=["event 0", "--max-memory"])
