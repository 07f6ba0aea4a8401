"""What a user gets without asking is true to the physics."""

import re

import h5py
import numpy as np
import pytest

DARK = np.zeros((256, 256), "f4")


def expose(dekko, flags="", **images):
    """The first frame less its black level, the recorded options, and the run."""
    with h5py.File(dekko.folder / "in.h5", "w") as file:
        for name, values in ({"photo": DARK} | images).items():
            file[name.replace("_", "/")] = values
    run = dekko("sensor", "in.h5", *flags.split(), "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        frame = file["codes" if "codes" in file else "counts"][0].astype(float)
        return frame - file.attrs.get("black-level", 0), dict(file.attrs), run


@pytest.mark.parametrize("generator", ["", "--generator xorshift"])
def test_runs_without_a_seed_are_independent_and_can_be_repeated(dekko, generator):
    flags = f"--read-noise 5 {generator}"
    bias, options, run = expose(dekko, flags)
    light, _, _ = expose(dekko, flags, photo=DARK + 4)
    assert np.std(light - bias) == pytest.approx(np.sqrt(4 + 2 * 25 + 2 / 12), rel=0.03)
    assert re.search(r"^seed +(\d+)$", run.stdout, re.MULTILINE)[1] == str(options["seed"])
    assert np.array_equal(expose(dekko, f"{flags} --seed {options['seed']}")[0], bias)


def test_ranks_share_a_drawn_seed(dekko):
    expose(dekko)
    command = ("sensor", "in.h5", "--read-noise", 5, "--frames", 6)
    dekko(*command, "--batch-size", 1, "-o", "ranks.h5", ranks=3)
    with h5py.File(dekko.folder / "ranks.h5") as file:
        dekko(*command, "--seed", file.attrs["seed"], "-o", "alone.h5")
    assert dekko.datasets("ranks.h5") == dekko.datasets("alone.h5")


def test_the_generator_is_philox_unless_a_burst_implies_xorshift(dekko):
    assert expose(dekko)[1]["generator"] == "philox"
    assert expose(dekko, "--frame-seeding burst")[1]["generator"] == "xorshift"


@pytest.mark.parametrize(
    ("flags", "black", "rms"),
    [
        ("", 0, 0),
        ("--read-noise 5", 35, 5),
        ("--read-noise 3,4 --gain 0.5", 70, 10),
        ("--read-noise 4 --pixel-offset 2 --row-offset 1 --column-offset 2", 35, 5),
        ("--read-noise 5 --digital-gain 8", 280, 40),
    ],
)
def test_the_black_level_keeps_the_noise_off_zero(dekko, flags, black, rms):
    signal, options, run = expose(dekko, f"--seed 1 {flags}")
    assert options["black-level"] == black
    assert f"black    {black} DN" in run.stdout
    assert " 0 below zero" in run.stdout
    assert signal.std() == pytest.approx(rms, rel=0.03)
    assert abs(signal.mean()) <= 0.1 * rms


def test_the_black_level_makes_room_for_the_offset_map_and_the_non_linearity(dekko):
    offset = np.zeros((700, 256))
    offset[-1, 7] = -200
    flags = "--seed 1 --read-noise 5 --inl-codes 0,65535 --inl-offsets=-30,0 --max-memory 1MiB"
    _, options, run = expose(dekko, flags, photo=0, offset=offset)
    assert options["black-level"] == 35 + 200 + 30
    assert " 0 below zero" in run.stdout


@pytest.mark.parametrize(
    ("flags", "rms", "tolerance"),
    [
        ("--dark 1000 --dsnu 0.1", 0.1, 0.01),
        ("--dark 1000 --dsnu 1", 1, 0.03),
        ("--dark 1000 --dsnu 2", 2, 0.1),
        ("--scale 1000 --prnu 0.5", 0.5, 0.01),
    ],
)
def test_wide_spreads_keep_their_mean_and_rms(dekko, flags, rms, tolerance):
    flags += " --seed 1 --mode counting --size 512,512"
    counts, _, _ = expose(dekko, flags, photo=int("prnu" in flags))
    assert counts.mean() == pytest.approx(1000, rel=4 * rms / 512 + 0.0003)
    assert counts.std() == pytest.approx(np.hypot(1000 * rms, np.sqrt(1000)), rel=tolerance)
    assert np.mean(counts == 0) < 0.001


def test_xorshift_keeps_photivras_clipped_spread(dekko):
    counts, _, _ = expose(
        dekko, "--generator xorshift --seed 1 --mode counting --dark 1000 --dsnu 1"
    )
    assert np.mean(counts == 0) == pytest.approx(0.1587, rel=0.03)


@pytest.mark.parametrize("precision", ["float64", "guarded"])
def test_negative_rounding_counts_as_zero(dekko, precision):
    stars = np.zeros((64, 96), "f4")
    stars[20, 30] = stars[40, 70] = 1e5
    y, x = np.meshgrid(np.fft.fftfreq(64), np.fft.fftfreq(96), indexing="ij")
    scene = np.fft.ifft2(np.fft.fft2(stars) * np.exp(-200 * (x * x + y * y))).real - 1e-4
    assert -0.01 < scene.min() < 0
    images = {name: scene for name in ("photo", "dark", "extra_a", "extra_b")}
    images["response"] = np.where(x == 0, -1e-7, 1)
    # A huge mean sends the sites of its row to be redone.
    images["extra_c"] = np.where(y == 0, 2e9, 0)
    flags = "--seed 1 --extra a,b,c --deterministic b --read-noise 2 --prnu 0.1 --dsnu 0.1"
    flags += f" --precision {precision}"
    found, _, _ = expose(dekko, flags, **images)
    clean = {name: np.maximum(values, 0) for name, values in images.items()}
    assert np.array_equal(found, expose(dekko, flags, **clean)[0])


def test_rounding_is_judged_in_electrons(dekko):
    expose(dekko, photo=-1e-3)
    dekko.refuses("sensor", "in.h5", "--scale", 1000, saying="is negative, by more than rounding")


def test_images_that_are_not_used_are_named(dekko):
    images = {"Dark": 1, "gains": 2, "extra_sky": 3, "extra_glow": 4}
    _, _, run = expose(dekko, "--extra glow", **images)
    assert "/Dark, /gains, /extra/sky are not used" in run.stderr
    assert expose(dekko, "--extra glow", dark=1, extra_glow=4)[2].stderr == ""
