"""Hard data against the simulator's truth. No spot is a Gaussian, and no width is given."""

import json
import re
import subprocess

import h5py
import numpy as np
import pytest
from diffraction import DOUBTFUL, read_table, with_truth

USUAL = {
    "size": "300,190",
    "resolution": 3.2,
    "cell": "40,50,60",
    "frames": 48,
    "oscillation": 0.3125,
    "background": 0.7,
    "halo": 0.12,
}
ICE = np.array([3.897, 3.669, 3.441])


class Run:
    """Simulates, takes the profile model out of the list, and integrates."""

    def __init__(self, dekko, *arguments, **options):
        self.dekko, self.gain = dekko, options.get("gain", 1)
        made = [f"--{name.replace('_', '-')}={value}" for name, value in (USUAL | options).items()]
        dekko("simulate", "bragg", *made, "-o", "in.h5")
        model = json.loads((dekko.folder / "in.expt").read_text())
        for experiment in model["experiment"]:
            experiment.pop("profile", None)
        (dekko.folder / "in.expt").write_text(json.dumps(model))
        self.integrate(*arguments)

    def integrate(self, *arguments):
        folder = self.dekko.folder
        self.said = self.dekko("integrate", "in.expt", *arguments, "-o", "out.h5")
        self.rows = rows = with_truth(folder / "out.h5", folder / "in.h5")
        self.sigma_m = read_table(folder / "out.h5", "rocking")["sigma_m"]
        self.truth = self.gain * rows["i_true"] * rows["partiality"]
        inside = (np.abs(rows["x"] - 150) < 146) & (np.abs(rows["y"] - 95) < 91)
        self.whole = (rows["partiality"] > 0.9) & inside
        self.good = self.whole & (rows["flags"] & (2 | DOUBTFUL) == 2)
        self.weakest = self.truth < np.quantile(self.truth[self.whole], 1 / 3)

    def is_true(self, chosen=True, within=0.03, kept=0.9, kind="prf"):
        used = self.good & chosen & np.isfinite(self.rows[f"i_{kind}"])
        assert used.sum() > max(kept * (self.whole & chosen).sum(), 100)
        found, truth = self.rows[f"i_{kind}"][used], self.truth[used]
        assert found.sum() / truth.sum() == pytest.approx(1, abs=within)
        assert 0.9 < np.sqrt(np.mean((found - truth) ** 2 / self.rows[f"var_{kind}"][used])) < 1.15


@pytest.mark.parametrize("made", [{"intensity": 10}, {"intensity": 14, "oscillation": 0}])
def test_only_weak_narrow_spots(dekko, made):
    run = Run(dekko, b_factor=5, spot_sigma=0.45, **made)
    assert np.nanquantile(run.rows["i_sum"] / np.sqrt(run.rows["var_sum"]), 0.9) < 5
    run.is_true()
    assert not run.said.stderr


def test_a_fading_crystal_keeps_its_profile(dekko):
    run = Run(dekko, intensity=900, fading=200, spot_sigma=0.5, b_factor=5)
    run.is_true(run.rows["z"] > 34)


@pytest.mark.parametrize(
    ("true", "given"), [(0.4, ()), (0.03, ()), (0.3, ("--sigma-m", 0.05)), (0.1, ("--sigma-m", 1))]
)
def test_the_rocking_width_is_found(dekko, true, given):
    run = Run(dekko, *given, sigma_m=true, intensity=300, cell="30,35,40")
    assert run.sigma_m == pytest.approx([true], rel=0.03)
    assert np.median(run.rows["partiality"]) > 0.99
    run.is_true(within=0.02)


def test_a_width_that_cannot_be_found_is_told(dekko):
    run = Run(dekko, intensity=0, frames=8)
    assert "too few spots to show the width" in run.said.stderr
    dekko.refuses("integrate", "in.expt", "--fit-rocking=false", saying="give sigma-m")


@pytest.mark.parametrize("start", [0.4, 3])
def test_arcs_are_learned_from_any_start_and_are_no_rings(dekko, start):
    run = Run(dekko, "--spot-sigma", start, arc=8, intensity=300, cell="25,30,35")
    run.is_true(within=0.02)
    assert np.mean(run.rows["flags"] & 512 != 0) < 0.02


@pytest.mark.parametrize(("ice", "intensity"), [(20, 150), (1, 30)])
def test_spots_on_ice_rings(dekko, ice, intensity):
    run = Run(dekko, ice=ice, intensity=intensity)
    pixels_away = np.abs(1 / run.rows["d"][:, None] - 1 / ICE).min(1) / 0.0033
    assert np.mean(run.rows["flags"][run.good & (pixels_away < 2)] & 512 != 0) > 0.9
    run.is_true(pixels_away < 2, within=0.05, kept=0.8)
    run.is_true(pixels_away < 8, within=0.05, kept=0.8, kind="sum")
    run.is_true(pixels_away > 13)


def test_a_steep_background_at_the_edge_of_a_shadow(dekko):
    mask = np.zeros((190, 300), "u1")
    mask[:, np.arange(300) % 30 < 8] = 1
    with h5py.File(dekko.folder / "mask.h5", "w") as file:
        file["mask"] = mask
    run = Run(dekko, "--mask", "mask.h5", slope=4, intensity=3000, cell="30,35,40")
    errors = (run.rows["i_prf"] - run.truth) / np.sqrt(run.rows["var_prf"])
    sides = [run.good & (np.abs(run.rows["x"] % 30 - column) < 2.5) for column in (11.5, 26.5)]
    assert abs(errors[sides[0]].mean() - errors[sides[1]].mean()) < 0.5
    assert errors[sides[0] | sides[1]].std() < 1.3


@pytest.mark.parametrize("made", [{"cell": "25,30,95"}, {"cell": "30,35,40", "split": 1.8}])
def test_overlaps_are_fitted_together(dekko, made):
    run = Run(dekko, intensity=800, **made)
    chosen = run.weakest & (run.rows["flags"] & 32 != 0)
    for kind in ("prf", "sum"):
        run.is_true(chosen, within=0.05, kept=0.85, kind=kind)
    run.integrate("--overlap", "off")
    chosen = run.good & run.weakest
    assert run.rows["i_prf"][chosen].sum() > 1.1 * run.truth[chosen].sum()


def test_an_integrating_detector(dekko):
    run = Run(dekko, gain=10, read_noise=1, pedestal=40, background=0.1, intensity=100)
    for kind in ("prf", "sum"):
        run.is_true(kind=kind)
    assert not run.said.stderr


def test_floats_may_be_negative(dekko):
    run = Run(dekko, gain=10, read_noise=1, background=0.1, intensity=100, frames=8)
    with h5py.File(dekko.folder / "in.h5") as file, h5py.File(dekko.folder / "f.h5", "w") as out:
        out["images"] = file["entry/data/data"][()].astype("f4") + 0.25
    model = json.loads((dekko.folder / "in.expt").read_text())
    del model["detector"][0]["panels"][0]["trusted_range"]
    (dekko.folder / "f.expt").write_text(json.dumps(model))
    dekko("integrate", "f.h5", "--experiments", "f.expt", "-o", "out.h5")
    found = read_table(dekko.folder / "out.h5", "reflections")
    np.testing.assert_array_equal(found["i_prf"], run.rows["i_prf"])


def test_a_wrong_gain_is_told(dekko):
    run = Run(dekko, gain=4, background=5, frames=8)
    assert not run.said.stderr
    run.integrate("--gain", 1)
    estimate = re.search(r"as if the gain were ([\d.]+), but it is 1;", run.said.stderr)
    assert float(estimate[1]) == pytest.approx(4, rel=0.1)


def test_excluded_frames(dekko):
    run = Run(dekko, "--exclude-frames", "11,23-23,35,47", blank_every=12, intensity=300)
    crosses = (run.rows["frame_begin"] // 12) != (run.rows["frame_end"] // 12)
    run.is_true(crosses, kept=0.2)
    run.is_true(~crosses)
    assert np.isnan(run.rows["i_sum"][crosses]).all()
    for text, saying in [("5-2", "FIRST-LAST"), ("x", "FIRST-LAST"), ("48", "the last is 47")]:
        dekko.refuses("integrate", "in.expt", "--exclude-frames", text, saying=saying)


def test_centroids_and_spots_beside_their_predictions(dekko):
    run = Run(dekko, "--mtz", "out.mtz", misplaced=0.04, cell="30,35,40")
    rows = run.rows
    strong, aside = run.whole & (run.truth > 500) & (rows["x"] < 290), rows["true_offset"] > 0
    assert (strong & aside).sum() > 10
    assert (rows["flags"][strong & aside] & 2048 != 0).all()
    assert np.nanmin(rows["x_offset"][strong & aside]) > 2
    assert np.nanmax(rows["correlation"][strong & aside]) < 0.3
    placed = strong & ~aside & run.good
    assert placed.sum() > 0.95 * (strong & ~aside).sum()
    assert np.quantile(rows["correlation"][placed], 0.05) > 0.9
    for axis in "xyz":
        assert np.quantile(np.abs(rows[f"{axis}_offset"][placed]), 0.95) < 0.15
    assert re.search(r"offsets +rms 0\.[3-9]\d and 0\.[01]\d pixels", run.said.stdout)
    written = ((rows["flags"] & (2 | DOUBTFUL) == 2) & (rows["partiality"] >= 0.4)).sum()
    header = subprocess.check_output(["gemmi", "mtz", dekko.folder / "out.mtz"], text=True)
    assert f"Number of Reflections = {written}\n" in header


def test_hot_pixels_teach_nothing(dekko):
    run = Run(dekko, intensity=300, frames=16)
    clean = read_table(dekko.folder / "out.h5", "profiles")["sigma_radial"]
    with h5py.File(dekko.folder / "in.h5") as file, h5py.File(dekko.folder / "f.h5", "w") as out:
        frames = file["entry/data/data"][()]
        frames[np.random.default_rng(1).random(frames.shape) < 3e-4] = 20_000
        out["images"] = frames
    dekko("integrate", "f.h5", "--experiments", "in.expt", "-o", "out.h5")
    found = read_table(dekko.folder / "out.h5", "profiles")["sigma_radial"]
    assert found == pytest.approx(clean, rel=0.04)
    assert read_table(dekko.folder / "out.h5", "rocking")["sigma_m"] == pytest.approx(
        run.sigma_m, rel=0.03
    )


def test_batches_and_threads_change_no_bit_of_hard_data(dekko):
    Run(dekko, "--block-frames", 4, frames=16, ice=10, split=1.5, fading=100, intensity=100)
    whole = dekko.datasets("out.h5")
    dekko("integrate", "in.expt", "--block-frames=4", "--batch-size=1", "-o", "b.h5", threads=3)
    assert dekko.datasets("b.h5") == whole


@pytest.mark.parametrize("flags", [[], ["--quiet"]])
def test_the_model_of_another_crystal_draws_a_warning(dekko, flags):
    for seed in (1, 2):
        dekko(
            "simulate", "bragg", "--frames=3", "--size=200,200", "--seed", seed, "-o", f"{seed}.h5"
        )
    said = dekko("integrate", "1.h5", "--experiments", "2.expt", *flags, "-o", "out.h5")
    assert "no background between the footprints; check that the geometry" in said.stderr
