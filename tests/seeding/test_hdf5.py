"""HDF5 input as people write it, and as they get it wrong."""

import h5py
import numpy as np
import pytest


@pytest.fixture
def edit(dekko):
    """Rewrites datasets of a simulated input; None removes one."""
    dekko("simulate", "seeding", "--pile-up", 2, "--events", 3, "-o", "in.h5")

    def apply(change, *names):
        with h5py.File(dekko.folder / "in.h5", "r+") as file:
            for name in names:
                values = change(file[name][:] if name in file else None)
                file.pop(name, None)
                if values is not None:
                    file[name] = values

    return apply


def replaced(index, value, dtype=None):
    def change(values):
        values = values.astype(dtype or values.dtype)
        values[index] = value
        return values

    return change


@pytest.mark.parametrize(
    ("reals", "integers"), [("<f8", "<i4"), (">f4", ">u8"), (">f8", "<f8"), ("<f4", "<u2")]
)
def test_other_number_types_give_the_same_seeds(dekko, edit, reals, integers):
    dekko("seed", "in.h5", "-o", "clean.h5")
    edit(lambda v: v.astype(reals), "spacepoints/x", "spacepoints/z", "particles/px")
    edit(lambda v: v.astype(integers), "spacepoints/offsets", "spacepoints/particle_id")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        del file.attrs["dekko_format"]
    dekko("seed", "in.h5", "-o", "out.h5")
    assert dekko.datasets("out.h5") == dekko.datasets("clean.h5")


def test_the_column_names_of_acts_give_the_same_seeds(dekko, edit):
    edit(lambda v: v + 1, "spacepoints/variance_r", "spacepoints/variance_z")
    dekko("seed", "in.h5", "-o", "clean.h5")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        for axis in "rz":
            file["spacepoints"].move(f"variance_{axis}", f"var_{axis}")
    dekko("seed", "in.h5", "-o", "out.h5")
    assert dekko.datasets("out.h5") == dekko.datasets("clean.h5")


def test_ids_pass_through_and_quality_needs_particles(dekko, edit):
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        ids = np.arange(len(file["spacepoints/x"])) + 2**60
        file["spacepoints/id"] = ids
        del file["particles"]
    dekko("seed", "in.h5", "--batch-size", 1, "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        assert np.array_equal(file["spacepoints/id"], ids)
        assert "quality" not in file


@pytest.mark.parametrize(
    ("name", "change", "saying"),
    [
        ("spacepoints/y", lambda v: None, "is missing"),
        ("spacepoints/offsets", lambda v: None, "is missing"),
        ("spacepoints/z", lambda v: v[:-1], "but the columns before it have"),
        ("spacepoints/z", lambda v: v.reshape(-1, 1), "must have 1 dimension"),
        ("spacepoints/z", lambda v: v.astype("S8"), "must hold numbers"),
        ("spacepoints/z", lambda v: h5py.ExternalLink("gone.h5", "/z"), "gone.h5 is missing"),
        ("spacepoints/x", replaced(-1, np.nan), "event 2, row "),
        ("spacepoints/x", replaced(4, 1e300, "f8"), "event 0, row 4: is not finite"),
        ("spacepoints/variance_r", replaced(3, -1), "event 0, row 3: -1 is negative"),
        ("spacepoints/particle_id", replaced(3, 2**53, "f8"), "not an exact integer"),
        ("spacepoints/volume_id", replaced(3, 2**32, "i8"), "out of range"),
        ("spacepoints/offsets", replaced(0, 1), "must start at 0"),
        ("spacepoints/offsets", replaced(2, 5), "must rise"),
        ("spacepoints/offsets", lambda v: v[:-1], "must end at"),
        ("spacepoints/offsets", lambda v: v[:0], "is empty"),
        ("particles/offsets", lambda v: v[[0, -1]], "has 1 events"),
    ],
)
def test_bad_datasets(dekko, edit, name, change, saying):
    edit(change, name)
    dekko.refuses("seed", "in.h5", "--batch-size", 1, saying=["in.h5", name, saying])


def test_bad_files(dekko, edit):
    path = dekko.folder / "in.h5"
    edit(lambda v: None, "spacepoints/volume_id")
    dekko.refuses("seed", "in.h5", "--volumes", 8, saying="TrackML")
    with h5py.File(path, "r+") as file:
        file["spacepoints/x"].attrs["units"] = "GeV"
    dekko.refuses("seed", "in.h5", saying="has units 'GeV', but must be in mm")
    with h5py.File(path, "r+") as file:
        file.attrs["dekko_format"] = 2
    dekko.refuses("seed", "in.h5", saying="dekko_format: is 2")
    path.write_bytes(path.read_bytes()[:5000])
    dekko.refuses("seed", "in.h5", saying="truncated")
    path.write_text("x,y,z\n")
    dekko.refuses("seed", "in.h5", saying="not an HDF5 file")


def test_a_tiny_file_that_declares_a_huge_table_is_refused(dekko):
    with h5py.File(dekko.folder / "in.h5", "w") as file:
        for name in "xyz":
            file.create_dataset(f"spacepoints/{name}", (10**12,), "f4", chunks=(1024,))
        file["spacepoints/offsets"] = [0, 10**12]
    dekko.refuses("seed", "in.h5", saying="event 0 has more than")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        del file["spacepoints/offsets"]
        file.create_dataset("spacepoints/offsets", (10**12,), "i8", chunks=(1024,))
    dekko.refuses("seed", "in.h5", saying="the limit is")
