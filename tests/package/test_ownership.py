"""Results and objects stand by themselves: they pickle, and nothing changes them later."""

import pickle

import numpy as np
import pytest
from comparing import assert_same_bits

import dekko as package
from dekko import _files

SWEEP = {"size": (200, 180), "frames": 6, "resolution": 4}
# The simulator's options, and the object for its input.
AREAS = {
    "seeding": ({"pile_up": 3, "events": 2}, lambda _: package.SeedFinder(min_pt=0.7)),
    "topo": ({"n_phi": 32, "events": 2}, lambda data: package.Clusterer(data, seed_threshold=5)),
    "sensor": ({"size": (40, 30)}, lambda _: package.Sensor(read_noise=3)),
    "bragg": (SWEEP, lambda data: package.Integrator(data, shells=2)),
    "muon": ({"events": 2, "buckets": 5}, lambda _: package.SegmentFinder(pull_cut=3)),
}


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def spoil(data):
    for entry in data.values():
        for values in entry.values() if isinstance(entry, package.Table) else [entry]:
            if isinstance(values, np.ndarray):
                values[...] = 77


@pytest.mark.parametrize("area", AREAS)
def test_input_objects_and_results_pickle_and_share_nothing(area):
    options, make = AREAS[area]
    data = getattr(package, f"simulate_{area}")(**options)
    kept = pickled(data)
    algorithm = make(data)
    twin = pickled(algorithm)
    result = algorithm(data)
    spoil(data)
    wanted = twin(kept)
    assert_same_bits(result, wanted)
    assert_same_bits(pickled(result), wanted)
    # A sensor's copy goes on from the next frame, with the seed that was drawn.
    assert_same_bits(pickled(algorithm)(kept), twin(kept))


def test_frames_keep_their_options():
    frames = package.sensor({"photo": np.full((4, 4), 9.0)})
    assert pickled(frames).options == frames.options


def test_a_loaded_result_never_shows_a_later_run(dekko, monkeypatch):
    output = dekko.folder / "out.h5"
    dekko("simulate", "seeding", "--pile-up", 3, "-o", "in.h5")
    dekko("seed", "in.h5", "-o", output)
    small = package.load(output)
    monkeypatch.setattr(_files, "READ_AT_ONCE", 0)
    large = package.load(output)
    seeds = large["seeds"]
    dekko("seed", "in.h5", "--min-pt", 2, "-o", output)
    assert_same_bits(small["seeds"], seeds)
    assert len(package.load(output)["seeds"]["pt"]) < len(seeds["pt"])
    with pytest.raises(ValueError, match=r"out\.h5: has changed"):
        large["events"]
