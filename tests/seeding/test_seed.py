"""`dekko seed` and `dekko simulate seeding` as a user runs them."""

import re

import h5py
import numpy as np
import pytest


@pytest.fixture
def seed(dekko):
    dekko("simulate", "seeding", "--pile-up", 10, "--events", 5, "-o", "in.h5")
    return ("seed", "in.h5")


def test_simulated_events_depend_on_seed_and_number_alone(dekko, seed):
    command = ("simulate", "seeding", "--pile-up", 10, "--events", 5, "-o", "again.h5")
    dekko(*command, "--batch-size", 2)
    assert dekko.datasets("again.h5") == dekko.datasets("in.h5")
    dekko(*command, "--seed", 2)
    assert dekko.datasets("again.h5") != dekko.datasets("in.h5")


@pytest.mark.parametrize("name", ["trackml-pixel", "odd", "itk-pixel"])
def test_ready_options_find_particles_whatever_the_threads_and_batches(dekko, seed, name):
    command = (*seed, "--config", dekko.root / f"examples/options/{name}.toml")
    result = dekko(*command, "-o", "out.h5", threads=1)
    assert result.stderr == ""
    assert float(re.search(r"efficiency ([\d.]+) %", result.stdout)[1]) > 70
    little = ("--max-memory", "8M")
    for flags, threads in ((("--batch-size", 2), 2), (little, 5), (little, 1)):
        dekko(*command, *flags, "-o", "other.h5", threads=threads)
        assert dekko.datasets("other.h5") == dekko.datasets("out.h5")


def test_the_summary_adds_up_the_tables(dekko, seed):
    text = dekko(*seed, "--batch-size", 2, "-o", "out.h5").stdout
    with h5py.File(dekko.folder / "out.h5") as file:
        assert f"{file['events/n_doublets'][:].sum():,} doublets" in text
        assert f"{len(file['seeds/pt']):,} seeds" in text
        fakes = 1 - file["quality/n_true"][:].sum() / len(file["seeds/pt"])
        assert f"fake rate {100 * fakes:.1f} %" in text


def write_helix(path, radii, pt, cot_theta, phi=0.4):
    """The exact points of a positive particle from the origin, in 2 T."""
    radius = pt / (0.000299792458 * 2)
    turn = 2 * np.arcsin(np.array(radii) / (2 * radius))
    xy = np.array(radii) * np.exp(1j * (phi - turn / 2))
    rows = np.column_stack([xy.real, xy.imag, cot_theta * radius * turn])
    np.savetxt(path, rows, delimiter=",", header="x,y,z")


@pytest.mark.parametrize(
    ("flags", "seeds"),
    [
        ("", 6),
        ("--max-seeds-per-spm 0", 1),
        ("--max-seeds-per-spm 7", 8),
        ("--max-seeds-per-spm 2147483647", 9),
        ("--max-seeds-per-spm-conf 3", 3),
        ("--max-seeds-per-spm-conf 9", 6),
        ("--max-seeds-per-spm 7 --seed-confirmation", 5),
    ],
)
def test_the_seeds_of_a_middle_with_nine_triplets(dekko, flags, seeds):
    write_helix(dekko.folder / "in.csv", (30, 40, 50, 90, 130, 160, 190), 1.5, 0.2)
    dekko("seed", "in.csv", *flags.split(), "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        assert list(file["events/n_triplets"]) == [9]
        assert len(file["seeds/top"]) == seeds


@pytest.mark.parametrize(("pt", "cot_theta"), [(0.5, 1), (0.45, -0.3), (20, 2)])
def test_a_helix_gives_its_own_theta_and_momentum(dekko, pt, cot_theta):
    write_helix(dekko.folder / "in.csv", (32, 116, 360), pt, cot_theta)
    dekko("seed", "in.csv", "--variance-z", 0.01, "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        assert list(file["seeds/theta"]) == pytest.approx([np.arctan2(1, cot_theta)], abs=1e-6)
        assert list(file["seeds/q_over_p"]) == pytest.approx(
            [1 / (pt * np.hypot(1, cot_theta))], rel=1e-4
        )


def test_no_events_give_empty_tables(dekko):
    dekko("simulate", "seeding", "--events", 0, "-o", "in.h5")
    dekko("seed", "in.h5", "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        assert list(file["seeds/offsets"]) == [0]
        assert file["seeds/pt"].shape == file["events/n_points"].shape == (0,)


def test_explain_follows_a_seed_of_a_later_batch(dekko, seed):
    dekko(*seed, "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        row = file["seeds/offsets"][3]
        triplet = ",".join(str(file["seeds"][name][row]) for name in ("bottom", "middle", "top"))
    command = (*seed, "--explain", f"3,{triplet}", "--batch-size", 2, "--quiet", "-o", "out.h5")
    assert "it is a seed" in dekko(*command).stdout
    assert "exceeds impact-max" in dekko(*command, "--impact-max", 1e-7).stdout
    assert "the bottom is not accepted: r" in dekko(*command, "--r-max", 20).stdout


def test_warns_of_cuts_that_defeat_their_purpose(dekko, seed):
    command = (*seed, "-o", "out.h5")
    assert "no point qualifies" in dekko(*command, "--r-min-middle=0", "--r-max-middle=1").stderr
    assert "both a bottom and a top" in dekko(*command, "--delta-r-min", 250).stderr
    for limit in ("--max-seeds-per-spm-conf=5", "--seed-confirmation"):
        assert "limits them to 5" in dekko(*command, limit, "--max-seeds-per-spm", 5).stderr
        assert dekko(*command, limit, "--max-seeds-per-spm", 4).stderr == ""
    assert dekko(*command, "--max-seeds-per-spm", 2**31 - 1).stderr == ""
    assert dekko(*command).stderr == ""


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("--triplet-time-chi2 0", "triplet-time-chi2 must be"),
        ("--doublet-time-sigmas 5", "/spacepoints/t: is missing"),
        ("--strips", "/spacepoints/strip_center_x: is missing"),
        ("--r-min 600", "r-min (600) must be below r-max"),
        ("--z-max 1e39", "z-max must be a finite number"),
        ("--phi-max 4", "phi-max must be"),
        ("--delta-r-min-top 300", "delta-r-min-top (300) must not exceed delta-r-max"),
        ("--collision-region-min 200", "must not exceed"),
        ("--z-bin-edges 1", "at least 2"),
        ("--z-bin-edges 0,2,2", "must rise"),
        ("--r-range-middle 1,2", "needs z-bin-edges"),
        ("--z-bins-custom-looping 1", "needs z-bin-edges"),
        ("--z-bin-edges 0,1,2 --z-bin-neighbors-top 0,1", "2 values for each of the 2 z bins"),
        ("--z-bin-edges 0,1 --z-bin-neighbors-bottom 1,0", "must be low, high"),
        ("--z-bin-edges 0,1,2 --z-bins-custom-looping 3", "z bins are 1 to 2"),
        ("--z-bin-edges 0,1,2 --z-bins-custom-looping 1,1", "twice"),
        ("--cot-theta-max 1e-9", "z bins; the limit is"),
        ("--max-phi-bins 2e9 --phi-bin-deflection-coverage 1e9", "phi bins; the limit is"),
        ("--theta-estimate secant", "must be chord or arc"),
        ("--explain 1,2,3", "EVENT,BOTTOM,MIDDLE,TOP"),
        ("--explain 5,1,2,3", "no event 5"),
        ("--explain 4,1,2,99999", "no point 99999"),
        ("--max-memory 1M", "raise --max-memory"),
    ],
)
def test_bad_options(dekko, seed, flags, saying):
    dekko.refuses(*seed, *flags.split(), saying=saying)
