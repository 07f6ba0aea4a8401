"""EMVA 1288 recovers the simulated camera, and treats stored frames as it does its own."""

import h5py
import numpy as np
import pytest


def characterise(dekko, *series):
    dekko("simulate", "sensor", "--scene", "emva", "--peak", 16000, *series, "-o", "series.h5")
    camera = dekko.root / "examples/options/cmos-camera.toml"
    dekko("sensor", "series.h5", "--config", camera, "--emva", "-o", "made.h5")
    with (
        h5py.File(dekko.folder / "series.h5") as source,
        h5py.File(dekko.folder / "made.h5") as out,
    ):
        columns = {name: values[:] for name, values in source["exposures"].items()}
        return columns | {"codes": out["codes"][:]}


def save(dekko, columns):
    with h5py.File(dekko.folder / "real.h5", "w") as file:
        for name, values in columns.items():
            file[name if name == "codes" else f"exposures/{name}"] = values
    return "real.h5"


def tables(dekko, name):
    return {key: x for key, x in dekko.datasets(name).items() if key.startswith(("emva", "ptc"))}


def test_recovers_the_simulated_camera(dekko):
    characterise(dekko, "--size", "192,128")
    truth = {
        "system_gain": (0.25, 0.01),
        "quantum_efficiency": (60, 0.01),
        "dark_noise": (6, 0.02),
        "dark_current": (500, 0.02),
        "saturation_capacity": (14000, 0.05),
        "prnu": (1.2, 0.03),
        # The offsets, and a spread of 0.2 in 20 dark electrons.
        "dsnu": (np.sqrt(1 + 1.5**2 + 2**2 + 4**2), 0.05),
        "dsnu_row": (1, 0.2),
        "dsnu_column": (1.5, 0.2),
        "dsnu_pixel": (np.hypot(2, 4), 0.05),
    }
    with h5py.File(dekko.folder / "made.h5") as file:
        for name, (value, tolerance) in truth.items():
            assert file["emva"][name][0] == pytest.approx(value, rel=tolerance), name
        assert -0.1 < file["emva/linearity_min"][0] < 0 < file["emva/linearity_max"][0] < 0.1


def test_stored_frames_in_any_order_and_bands_give_the_same(dekko):
    columns = characterise(dekko, "--size", "120,90", "--steps", 12)
    order = np.random.default_rng(3).permutation(len(columns["time"]))
    shuffled = {name: values[order] for name, values in columns.items()}
    shuffled["spatial"] = shuffled["spatial"].astype(bool)
    shuffled["codes"] = shuffled["codes"].astype(">i4")
    dekko("sensor", save(dekko, shuffled), "--emva", "--max-memory", "1MiB", "-o", "out.h5")
    assert dekko.datasets("out.h5") == tables(dekko, "made.h5")

    a, b = columns["codes"][:2].astype(float)
    with h5py.File(dekko.folder / "out.h5") as file:
        assert file["ptc/mean"][0] == pytest.approx((a + b).mean() / 2, rel=1e-12)
        assert file["ptc/variance"][0] == pytest.approx((a - b).var() / 2, rel=1e-12)


def test_the_frames_are_those_of_a_plain_run(dekko):
    characterise(dekko, "--size", "20,10", "--steps", 12)
    camera = dekko.root / "examples/options/cmos-camera.toml"
    dekko("sensor", "series.h5", "--config", camera, "-o", "plain.h5")
    assert dekko.datasets("plain.h5") | tables(dekko, "made.h5") == dekko.datasets("made.h5")


def without(*frames):
    return lambda columns: {name: np.delete(x, frames, axis=0) for name, x in columns.items()}


def one_point_in_the_linear_range(columns):
    """Keeps steps 1, 2 and 10 of 12, and takes the light from the first."""
    columns["codes"][:2] = columns["codes"][2:4]
    return without(*range(8, 36), *range(40, 48))(columns)


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        (without(0), "must have 2 frames, but has 1"),
        (without(2, 3), "has no dark pair"),
        (without(-1), "must have 3 to"),
        (without(-1, -2, -3), "one dark and one bright spatial group"),
        (without(*range(4, 48)), "need 2 bright pairs"),
        (without(*range(8, 48)), "needs a point below 70 %"),
        (one_point_in_the_linear_range, "linearity fit needs 2 points"),
        (lambda c: c | {"codes": c["codes"][:, :2]}, "at least 3 x 3"),
        (lambda c: c | {"codes": c["codes"] + 0.5}, "must be an integer from 0 to 65535"),
        (lambda c: c | {"time": c["time"][1:]}, "/exposures/time: has 53 rows"),
        (lambda c: c | {"photons": -c["photons"]}, "/exposures/photons[0] must be"),
        (lambda c: c | {"spatial": 2 * c["spatial"]}, "must be 0 or 1"),
    ],
)
def test_refuses_a_series_that_is_not_the_standards(dekko, change, saying):
    columns = characterise(dekko, "--size", "40,30", "--steps", 12, "--spatial-frames", 3)
    dekko.refuses("sensor", save(dekko, change(columns)), "--emva", saying=saying)
