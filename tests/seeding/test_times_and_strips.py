"""Times and strips in HDF5 and CSV files."""

import h5py
import numpy as np
import pytest

ACTS_VECTORS = {
    "strip_center": "sp_topStripCenterPosition",
    "outer_strip": "sp_topStripDirection",
    "inner_strip": "sp_bottomStripDirection",
    "strip_separation": "sp_stripCenterDistance",
}


@pytest.fixture
def cuts(dekko):
    return "--config", dekko.root / "examples/options/itk-strip.toml", "--triplet-time-chi2", 2


@pytest.fixture
def points(dekko, cuts):
    """An event with two ids for each point. Its seeds are in clean.h5."""
    dekko(
        "simulate", "seeding", "--pile-up", 5, "--strips", "--time-resolution", 0.03, "-o", "in.h5"
    )
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        table = file["spacepoints"]
        del file["particles"], table["particle_id"]
        table["id"] = 2 * np.arange(len(table["x"]))
        table["id_2"] = table["id"][:] + 1
        columns = {name: values[:] for name, values in table.items() if name != "offsets"}
    dekko("seed", "in.h5", *cuts, "-o", "clean.h5")
    with h5py.File(dekko.folder / "clean.h5") as file:
        assert len(file["seeds/d0"]) > 20
        assert np.array_equal(file["spacepoints/id_2"], columns["id_2"])
    return columns


def write_csv(path, columns):
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]))


def test_csv_under_dekkos_names_with_the_variance_as_an_option(dekko, cuts, points):
    variance = points.pop("variance_t")[0]
    write_csv(dekko.folder / "in.csv", points)
    dekko.refuses("seed", "in.csv", *cuts, saying="the column variance_t or the option variance-t")
    dekko("seed", "in.csv", *cuts, "--variance-t", variance, "-o", "out.h5")
    assert dekko.datasets("out.h5") == dekko.datasets("clean.h5")


def test_a_directory_gives_the_strips_of_acts(dekko, cuts, points):
    renamed = {"id": "measurement_id", "id_2": "measurement_id_2", "variance_r": "sp_covr"}
    renamed |= {"variance_z": "sp_covz"} | {axis: f"sp_{axis}" for axis in "xyz"}
    for ours, theirs in ACTS_VECTORS.items():
        renamed |= {f"{ours}_{axis}": f"{theirs}_{i}" for i, axis in enumerate("xyz")}
    columns = {renamed.get(name, name): values for name, values in points.items()}
    for side, length in (("top", 16), ("bottom", 8)):
        columns[f"sp_{side}HalfStripLength"] = np.full(len(points["x"]), length)
        for i in range(3):
            columns[f"sp_{side}StripDirection_{i}"] /= length
    folder = dekko.folder / "run"
    folder.mkdir()
    write_csv(folder / "event000000004-spacepoints_strip.csv", columns)
    (folder / "event000000004-spacepoints_pixel.csv").write_text("sp_x,sp_y,sp_z\n1,2,3\n")
    dekko("seed", folder, *cuts, "-o", "out.h5")
    found = dekko.datasets("out.h5")
    del found["events/number"]
    assert found == dekko.datasets("clean.h5")
    assert "1 point " in dekko("seed", folder, "-o", "out.h5").stdout


@pytest.mark.parametrize(
    ("name", "value", "saying"),
    [
        ("t", np.nan, "set allow-missing-times"),
        ("t", np.inf, "is not finite"),
        ("variance_t", -1, "is not a finite number > 0"),
        ("variance_t", np.nan, "is not a finite number > 0"),
        ("inner_strip_y", np.nan, "is not finite"),
    ],
)
def test_a_bad_value_is_named_only_if_it_is_used(dekko, cuts, points, name, value, saying):
    points[name][3] = value
    write_csv(dekko.folder / "in.csv", points)
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        file["spacepoints"][name][3] = value
    for source, place in (("in.h5", f"{name}, event 0, row 3"), ("in.csv", "line 5")):
        dekko.refuses("seed", source, *cuts, saying=[source, name, place, saying])
        dekko("seed", source, "-o", "out.h5")
        if "missing" in saying:
            dekko("seed", source, *cuts, "--allow-missing-times", "-o", "out.h5")


@pytest.mark.parametrize("name", ["t", "outer_strip_x", "strip_separation_z"])
def test_a_missing_column_is_named(dekko, cuts, points, name):
    del points[name]
    write_csv(dekko.folder / "in.csv", points)
    dekko.refuses("seed", "in.csv", *cuts, saying=["in.csv", f"no column {name}"])


def test_explain_sees_the_times_and_strips(dekko, cuts, points):
    with h5py.File(dekko.folder / "clean.h5") as file:
        triplet = ",".join(str(file["seeds"][name][0]) for name in ("bottom", "middle", "top"))
    command = ("seed", "in.h5", *cuts, "--explain", f"0,{triplet}", "--quiet", "-o", "out.h5")
    assert "it is a seed" in dekko(*command).stdout
    assert "the time of flight is off by" in dekko(*command, "--doublet-time-sigmas", 1e-4).stdout
    assert "misses the middle's strips" in dekko(*command, "--strip-tolerance", 1e-4).stdout
