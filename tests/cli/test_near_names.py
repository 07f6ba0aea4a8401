"""An optional dataset under a slightly wrong name changes the result, so it draws a warning."""

import h5py
import numpy as np
import pytest

SIMULATORS = {
    "seed": "seeding --pile-up 2",
    "cluster": "topo --n-phi 32 --pile-up 5",
    "segments": "muon --buckets 5",
}


@pytest.mark.parametrize(
    ("subcommand", "known", "given"),
    [
        ("seed", "spacepoints/variance_r", "spacepoints/varianceR"),
        ("seed", "spacepoints/variance_z", "spacepoints/varaince_z"),
        ("seed", "particles", "Particles"),
        ("cluster", "cells/time", "cells/times"),
        ("cluster", "geometry/front", "geometry/Front"),
        ("segments", "space_points/time", "space_points/TIME"),
    ],
)
def test_a_near_name_is_named(dekko, subcommand, known, given):
    dekko("simulate", *SIMULATORS[subcommand].split(), "-o", "in.h5")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        file.move(known, "aside") if known in file else file.create_dataset("aside", data=[0.0])
    assert "did you mean" not in dekko(subcommand, "in.h5", "-o", "out.h5").stderr
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        file.move("aside", given)
    warning = f"in.h5: /{given} is not read; did you mean {known.split('/')[-1]}?"
    assert warning in dekko(subcommand, "in.h5", "-o", "out.h5").stderr


def test_a_misnamed_mask_of_diffraction_frames(dekko):
    dekko("simulate", "bragg", "--size", "160,150", "--frames", 2, "-o", "model.h5")
    with h5py.File(dekko.folder / "in.h5", "w") as file:
        file["images"] = np.ones((2, 150, 160), np.uint16)
        file["Mask"] = np.zeros((150, 160), np.uint8)
    said = dekko("integrate", "in.h5", "--experiments", "model.expt", "-o", "out.h5").stderr
    assert "/Mask is not read; did you mean mask?" in said


def test_columns_of_the_users_own_draw_no_warning(dekko):
    dekko("simulate", *SIMULATORS["seed"].split(), "-o", "in.h5")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        for name in "r", "t", "time", "layer_id", "charge", "X":
            file[f"spacepoints/{name}"] = file["spacepoints/x"][()]
    assert dekko("seed", "in.h5", "-o", "out.h5").stderr == ""
