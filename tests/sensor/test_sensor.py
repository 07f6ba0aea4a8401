"""dekko sensor on HDF5 input, and its simulator."""

import json

import h5py
import numpy as np
import pytest

CAMERA = ("--seed", 1, "--read-noise", 2, "--gain", 1.5, "--black-level", 20, "--full-well", 900)
PATTERN = ("--prnu", 0.05, "--row-offset", 3, "--column-offset", 2, "--pixel-offset", 1)
MEANS = np.random.default_rng(1).uniform(0, 1000, (3, 150, 700)).astype("f4")


def save(dekko, **datasets):
    with h5py.File(dekko.folder / "in.h5", "w") as file:
        for name, values in datasets.items():
            file[name.replace("_", "/")] = values
    return "in.h5"


def test_output_has_its_layout_and_the_options_in_force(dekko):
    result = dekko("sensor", save(dekko, photo=MEANS), *CAMERA, "--first-frame", 7, "-o", "out.h5")
    assert "uncertain and redone" in result.stdout
    with h5py.File(dekko.folder / "out.h5") as file:
        assert (file["codes"].dtype, file["codes"].shape) == ("u2", MEANS.shape)
        assert file["codes"].attrs["units"] == "DN"
        assert list(file["frames/frame"]) == [7, 8, 9]
        assert list(file["frames/full_well"]) == list((file["flags"][:] & 1).sum(axis=(1, 2)))
        assert list(file.attrs["sensor-size"]) == [700, 150]
        assert (file.attrs["frames"], file.attrs["white-level"]) == (3, 65535)
        dim = MEANS < 700
        residual = (file["codes"][:][dim] - 20.0) * 1.5 - MEANS[dim]
    assert np.std(residual / np.sqrt(MEANS[dim] + 4)) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("photo", [MEANS, MEANS[0]], ids=["stack", "still"])
def test_batches_bands_threads_and_precision_change_nothing(dekko, photo):
    source = save(dekko, photo=photo, dark=MEANS[:, :, :1] / 99, response=MEANS[1] / 500)
    command = ("sensor", source, *CAMERA, *PATTERN)
    dekko(*command, "-o", "whole.h5", threads=1)
    dekko(*command, "-o", "frames.h5", "--batch-size", 2, "--precision", "float64", threads=3)
    assert "bands" in dekko(*command, "-o", "bands.h5", "--max-memory", "1MiB").stdout
    assert dekko.datasets("frames.h5") == dekko.datasets("whole.h5") == dekko.datasets("bands.h5")


def test_a_region_is_a_crop_of_the_sensor(dekko):
    dekko("sensor", save(dekko, photo=MEANS), *CAMERA, *PATTERN, "-o", "whole.h5")
    region = ("--origin", "31,17", "--sensor-size", "700,150", "--first-frame", 1)
    source = save(dekko, photo=MEANS[1:, 17:40, 31:99])
    dekko("sensor", source, *CAMERA, *PATTERN, *region, "-o", "part.h5")
    with h5py.File(dekko.folder / "whole.h5") as whole, h5py.File(dekko.folder / "part.h5") as part:
        assert np.array_equal(part["codes"], whole["codes"][1:, 17:40, 31:99])


def test_counting_gives_the_known_answer(dekko):
    source = save(dekko, photo=[[0, 0.5, 29.5, 30, 1234.5, 1e9]])
    photivra = ("--generator", "xorshift", "--seed", 12345)
    dekko("sensor", source, "--mode", "counting", *photivra, "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        assert file["counts"].dtype == "u4"
        assert file["counts"][:].tolist() == [[[0, 1, 29, 36, 1269, 1000003130]]]


def test_a_burst_that_repeats_a_frame_is_warned_of(dekko):
    command = ("sensor", save(dekko, photo=1.0), "--frame-seeding", "burst", "--seed", 9)
    assert "same seed" in dekko(*command, "--frames", 100_000, "-o", "out.h5").stderr
    assert dekko(*command, "--frames", 100, "-o", "out.h5").stderr == ""


def test_bench_counts_the_frames_of_all_copies(dekko):
    source = save(dekko, photo=MEANS[:, :9])
    dekko("bench", "sensor", source, "--copies", 2, "--repeats", 1, "--json", "bench.json")
    report = json.loads((dekko.folder / "bench.json").read_text())
    assert report["items"] == 6
    assert "chain" in report["stages"]


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("--generator xorshift --seed 4294967296", "seed must be below 2^32"),
        ("--generator philox --frame-seeding burst", "needs the generator xorshift"),
        ("--first-frame 4294967295 --frames 2", "below 2^32"),
        ("--size 5", "WIDTH,HEIGHT"),
        ("--size 5,2", "do not broadcast"),
        ("--origin 1,0", "leaves the sensor"),
        ("--sensor-size 65536,65536", "under 2^32 sites"),
        ("--pattern-origin 4294967294,0", "pattern-origin"),
        ("--dark 0", "cannot be given with /dark"),
        ("--extra a,a", "twice"),
        ("--extra a,b,c,d,e,f,g,h,i", "at most 8"),
        ("--extra glow", "/extra/glow: is missing"),
        ("--deterministic a", "not in extra"),
        ("--read-noise " + ",".join("1" * 17), "at most 16"),
        ("--read-noise 1e308", "not be finite"),
        ("--gain 0", "gain must be"),
        ("--bits 8 --white-level 256", "white-level"),
        ("--bits 8 --black-level 255", "black-level"),
        ("--bits 8 --read-noise 20", "give black-level"),
        ("--inl-codes 0,65535", "inl-offsets has 0"),
        ("--inl-codes 0,9 --inl-offsets 0,0", "rise strictly"),
        ("--bits 1 --inl-codes 0,1 --inl-offsets 0,2", "inl-offsets must"),
        ("--count-limit 9", "no meaning in adc mode"),
        ("--mode counting --gain 1", "gain has no meaning in counting mode"),
        ("--mode counting --emva", "emva has no meaning"),
        ("--emva", "/exposures/time: is missing"),
        ("--scale 1e308", "/photo[0, 0, 0] is not finite after scaling"),
    ],
)
def test_refuses_bad_options(dekko, flags, saying):
    source = save(dekko, photo=np.full((2, 3), 9), dark=1)
    dekko.refuses("sensor", source, *flags.split(), saying=saying)


@pytest.mark.parametrize("precision", ["float64", "guarded"])
@pytest.mark.parametrize("value", [-0.011, np.nan, np.inf])
@pytest.mark.parametrize("name", ["photo", "dark", "extra_a", "extra_b", "response", "offset"])
def test_names_the_first_bad_value(dekko, name, value, precision):
    images = {key: np.ones((2, 5, 40)) for key in ("photo", "dark", "extra_a", "extra_b")}
    images |= {key: np.ones((5, 40)) for key in ("response", "offset")}
    if name == "offset" and value < 0:
        value = -np.inf
    images[name].reshape(-1, 5, 40)[-1, 3:, 33:] = value
    # A scale of 0 hides no infinity or NaN, but it makes any negative mean harmless.
    scale = 1 if value < 0 else 0
    flags = ("--extra", "a,b", "--deterministic", "b", "--scale", scale, "--batch-size", 1)
    place = f"in.h5: /{name.replace('_', '/')}[{images[name].ndim - 2}, 3, 33] is"
    dekko.refuses("sensor", save(dekko, **images), *flags, "--precision", precision, saying=place)


@pytest.mark.parametrize(
    ("datasets", "saying"),
    [
        ({"dark": 1}, "/photo: is missing"),
        ({"codes": np.ones((2, 3, 3))}, "give --emva"),
        ({"photo": np.ones(4)}, "0, or 2 or more dimensions"),
        ({"photo": np.ones((2, 0, 4))}, "empty axis"),
        ({"photo": "text"}, "must hold integers or real numbers"),
        ({"photo": np.ones((2, 2), "c8")}, "must hold integers or real numbers"),
        ({"photo": np.ones((2, 3)), "dark": np.ones((3, 3))}, "/dark has 3 rows, but /photo has 2"),
        ({"photo": 1, "response": np.ones((2, 3, 3))}, "/response: must have 0 or 2"),
        ({"photo": [[1, 2**53 + 1]]}, "[0, 0, 1] is 2^53 or more"),
    ],
)
def test_refuses_bad_datasets(dekko, datasets, saying):
    dekko.refuses("sensor", save(dekko, **datasets), saying=saying)


def test_refuses_an_offset_in_counting_mode_and_a_row_over_the_memory(dekko):
    source = save(dekko, photo=1, offset=0)
    dekko.refuses("sensor", source, "--mode", "counting", saying="/offset: has no meaning")
    dekko.refuses("sensor", source, "--size", "1000000000,1", saying="raise --max-memory")


def test_simulated_scenes_hold_their_truth_whatever_the_bands(dekko):
    dekko("simulate", "sensor", "--scene", "chart", "--size", "8,4", "--peak", 2**15, "-o", "c.h5")
    dekko("simulate", "sensor", "--frames", 2, "-o", "stars.h5")
    dekko("simulate", "sensor", "--frames", 2, "-o", "bands.h5", "--max-memory", "1MiB")
    assert dekko.datasets("stars.h5") == dekko.datasets("bands.h5")
    with h5py.File(dekko.folder / "c.h5") as chart, h5py.File(dekko.folder / "stars.h5") as file:
        assert list(chart["photo"][0, :, ::2].ravel()) == [2**n for n in range(15, -1, -1)]
        stars = file["photo"][:]
    assert np.median(stars) == 5
    assert 2000 < stars.max() <= 20005
    assert np.array_equal(stars[0, :, 1:], stars[1, :, :-1])
