"""Python's results are the driver's, bit for bit."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from comparing import assert_same_bits

import dekko as package

CAMERA = {"seed": 1, "full_well": 8000, "read_noise": 3, "black_level": 50, "prnu": 0.01}
JOBS = [
    ("seeding", {"pile_up": 10, "events": 3}, "seed", {"min_pt": 0.6, "beam_position": (0.1, 0)}),
    ("topo", {"n_phi": 32, "events": 2}, "cluster", {"time_cut": True}),
    ("topo", {"n_phi": 32, "zero_suppression": 1}, "cluster", {"moments": False}),
    ("sensor", {"size": (70, 50), "frames": 2}, "sensor", CAMERA),
    ("sensor", {"size": (70, 50)}, "sensor", {"mode": "counting", "seed": 2, "frames": 3}),
    (
        "bragg",
        {"size": (200, 180), "frames": 60, "resolution": 4, "bits": 16},
        "integrate",
        {"shells": 2},
    ),
    (
        "bragg",
        {"size": (200, 180), "frames": 3, "oscillation": 0},
        "integrate",
        {"profile": "gaussian"},
    ),
    ("muon", {"events": 3, "max_t0": 30}, "segments", {"fit_t0": True}),
]


def flags(options):
    text = {key: ",".join(map(str, v)) if isinstance(v, tuple) else v for key, v in options.items()}
    return [f"--{key.replace('_', '-')}={value}" for key, value in text.items()]


@pytest.mark.parametrize(("area", "made", "algorithm", "options"), JOBS)
def test_simulators_readers_and_algorithms(dekko, area, made, algorithm, options):
    files = {"experiments": dekko.folder / "in.expt"} if area == "bragg" else {}
    dekko("simulate", area, *flags(made), "-o", "in.h5")
    dekko(algorithm, "in.h5", *flags(options | files), "-o", "out.h5")
    wanted = package.load(dekko.folder / "out.h5")
    # The driver also copies the ids of the points.
    groups = set(wanted) - {"spacepoints"}
    run = getattr(package, algorithm)
    assert_same_bits(run(dekko.folder / "in.h5", **options, **files), wanted, groups)
    result = run(getattr(package, f"simulate_{area}")(**made), **options)
    assert_same_bits(result, wanted, groups)
    for table in result.values():
        if isinstance(table, package.Table):
            assert pd.DataFrame(table).shape == (len(table.event_of_rows()), len(table))


def test_one_integrator_follows_the_experiment_list_that_it_is_given(dekko):
    lists = [dekko.folder / f"{seed}.expt" for seed in (1, 2)]
    for path in lists:
        made = {"size": (160, 150), "frames": 3, "resolution": 4, "seed": path.stem}
        dekko("simulate", "bragg", *flags(made), "-o", path.with_suffix(".h5"))
    integrator = package.Integrator({"images": np.zeros((1, 1))}, profile="gaussian")
    for path in [*lists, lists[1]]:
        wanted = package.integrate(path.with_suffix(".h5"), experiments=path, profile="gaussian")
        assert_same_bits(integrator(path), wanted, ["reflections"])
    in_memory = package.integrate(package.read_bragg(lists[1]), profile="gaussian")
    assert_same_bits(in_memory, wanted, ["reflections"])


def test_emva(dekko):
    made = {"scene": "emva", "size": (48, 32), "steps": 14, "spatial_frames": 4, "peak": 9000}
    dekko("simulate", "sensor", *flags(made), "-o", "in.h5")
    dekko("sensor", "in.h5", *flags(CAMERA), "--emva", "-o", "out.h5")
    for series in [package.simulate_sensor(**made), package.read_sensor(dekko.folder / "in.h5")]:
        found = package.characterise(series | package.sensor(series, **CAMERA))
        assert_same_bits(found, package.load(dekko.folder / "out.h5"), ["ptc", "emva"])


def test_an_unfit_series_warns_and_gives_its_reasons():
    series = package.simulate_sensor(scene="emva", size=(48, 32), steps=14, peak=4000)
    with pytest.warns(UserWarning, match="does not go beyond saturation"):
        found = package.characterise(series | package.sensor(series, **CAMERA))
    assert np.isnan(found["emva"]["saturation_capacity"][0])
    assert "saturation_capacity" in found["emva_reasons"][0]


FLAT = {"photo": np.full((30, 40), 200.0)}


def test_a_sensor_goes_on_to_its_next_frames():
    stack = package.sensor(FLAT, seed=7, frames=6, first_frame=10)["codes"]
    camera = package.Sensor(seed=7, frames=2, first_frame=10)
    assert np.array_equal(np.concatenate([camera(FLAT)["codes"] for _ in range(3)]), stack)
    assert np.array_equal(camera(FLAT, first_frame=np.int64(11))["codes"], stack[1:3])
    with pytest.raises(ValueError, match="is negative"):
        camera({"photo": -FLAT["photo"]})
    assert np.array_equal(camera(FLAT)["codes"], stack[3:5])
    with pytest.raises(ValueError, match="first-frame must be"):
        camera(FLAT, first_frame=-1)


def test_frames_without_a_seed_differ_and_their_options_make_them_again():
    scene = FLAT | {"offset": np.linspace(-10, 10, 40)}
    camera = package.Sensor(seed=None, read_noise=5)
    first, second = camera(scene), camera(scene)
    assert not np.array_equal(package.sensor(scene, read_noise=5)["codes"], first["codes"])
    assert (second.options["first_frame"], second.options["black_level"]) == (1, 45)
    for frames in first, second:
        assert_same_bits(package.sensor(scene, **frames.options), frames)


def test_a_sensor_names_the_images_that_it_does_not_use():
    scene = FLAT | {"Dark": 3.0, "extra": {"sky": 1.0, "glow": 2.0}}
    with pytest.warns(UserWarning, match="^/Dark, /extra/sky are not used"):
        package.sensor(scene, extra="glow")


def test_xorshift_is_warned_of_when_the_calls_add_up():
    camera = package.Sensor(frame_seeding="burst", seed=9, frames=1000)
    camera({"photo": 1.0})
    with pytest.warns(UserWarning, match="same seed"):
        for _ in range(128):
            camera({"photo": 1.0})


def test_errors_have_the_drivers_words(dekko):
    dekko("simulate", "seeding", "--pile-up", 1, "-o", "in.h5")
    (dekko.folder / "bad.csv").write_text("hit_id,x,y,z\n1,2,three,4\n")
    for name, options in [
        ("in.h5", {"min_pt": -1}),
        ("in.h5", {"beam_position": 1}),
        ("bad.csv", {}),
        ("no.h5", {}),
    ]:
        with pytest.raises(ValueError) as error:
            package.seed(dekko.folder / name, **options)
        dekko.refuses("seed", dekko.folder / name, *flags(options), saying=str(error.value))
    with pytest.raises(ValueError, match="did you mean min-pt"):
        package.SeedFinder(minpt=1)
    with pytest.raises(ValueError, match="min-pt cannot be"):
        package.SeedFinder(min_pt={})
    with pytest.raises(ValueError, match="has only 1 events"):
        package.read_seeding(dekko.folder / "in.h5", first_event=2)


def test_a_segment_finder_warns_once_of_delays(recwarn):
    finder, late = package.SegmentFinder(), package.simulate_muon(max_t0=50)
    finder(late)
    finder(late)
    assert sum("set fit-t0" in str(warning.message) for warning in recwarn) == 1


def test_a_range_of_events(dekko):
    dekko("simulate", "muon", "--events", 4, "-o", "in.h5")
    third = package.simulate_muon(events=4)["buckets"].event(2)
    for part in [
        package.read_muon(dekko.folder / "in.h5", first_event=2, events=1),
        package.simulate_muon(first_event=2),
    ]:
        assert_same_bits(part, {"buckets": third})


def test_docstrings_and_stubs_list_the_options(dekko):
    assert "min_pt : a finite number" in package.SeedFinder.__doc__
    assert "experiments : text" in package.integrate.__doc__
    command = [sys.executable, "-W", "ignore", "-m", "dekko._options"]
    assert (
        subprocess.check_output(command, text=True)
        == (dekko.root / "python/dekko/options.pyi").read_text()
    )
