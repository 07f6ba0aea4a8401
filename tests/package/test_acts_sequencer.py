"""`dekko.acts` in ACTS's sequencer, beside ACTS's own seeder."""

import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest

import dekko as package

pytest.importorskip("acts")
from acts import examples

from dekko.acts import SeedingAlgorithm

ROOT = Path(__file__).parents[2]
judge = runpy.run_path(str(ROOT / "tests/seeding/acts_judge.py"))
ITK = tomllib.loads((ROOT / "examples/options/itk-pixel.toml").read_text())["seed"]


@pytest.mark.parametrize(
    "options",
    [
        {"r-min": 50, "max-seeds-per-spm-conf": 2},  # ACTS ignores both.
        ITK | {"itk-fast-cuts": True},
        {"b-field": 1.5, "min-pt": 0.7, "doublet-time-sigmas": 3, "triplet-time-chi2": 12},
    ],
)
def test_the_same_config_gives_the_same_seeds(options):
    points = package.simulate_seeding(pile_up=15, time_resolution=0.03)["spacepoints"]
    rows = np.column_stack(
        [points[n] for n in ("x", "y", "z", "variance_r", "variance_z", "t", "variance_t")]
    )
    # ACTS confirms middles of equal radius in no set order.
    rows[:, :3] *= np.random.default_rng(1).uniform(0.995, 1.005, (len(rows), 1))
    events = [rows, rows[:0]]
    wanted = judge["seeds_of"](events, options)
    assert len(wanted[0]) > 150
    assert judge["seeds_of"](events, options, SeedingAlgorithm) == wanted


def test_bad_settings_are_refused():
    names = {"inputSpacePoints": "points", "outputSeeds": "seeds"}
    for settings, saying in [
        (names | {"minPT": 1}, "no member minPT"),
        (names | {"inputVertices": "vertices"}, "no cuts on vertices"),
        (names | {"minPt": -1}, "min-pt must be"),
        ({"inputSpacePoints": "points"}, "outputSeeds must name"),
    ]:
        with pytest.raises(ValueError, match=saying):
            SeedingAlgorithm(**settings)


def test_the_example_finds_the_tracks_that_acts_does(tmp_path):
    example = runpy.run_path(str(ROOT / "examples/python/acts/find_tracks.py"))

    def add_the_seeder_of_acts(s, spacePoints, outputSeeds, config, **_):
        names = {"inputSpacePoints": spacePoints, "outputSeeds": outputSeeds}
        s.addAlgorithm(
            examples.GridTripletSeedingAlgorithm(level=judge["QUIET"], **names, **config)
        )
        return outputSeeds

    ours = example["find_tracks"](package.acts.add_seeding, tmp_path, events=2, threads=2)
    theirs = example["find_tracks"](add_the_seeder_of_acts, tmp_path, events=2)
    for count in ("nTotalParticles", "nTotalMatchedParticles", "nTotalTracks", "nTotalFakeTracks"):
        assert ours[count] == theirs[count]
    assert ours["nTotalParticles"] > 150 and ours["efficiencyParticles"] > 0.95
