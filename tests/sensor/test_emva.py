"""EMVA 1288 recovers the simulated camera, and treats stored frames as it does its own."""

import h5py
import numpy as np
import pytest
from PIL import Image


def characterise(dekko, *series):
    dekko("simulate", "sensor", "--scene", "emva", "--peak", 16000, *series, "-o", "series.h5")
    camera = dekko.root / "examples/options/cmos-camera.toml"
    dekko("sensor", "series.h5", "--config", camera, "--seed", 0, "--emva", "-o", "made.h5")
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
        truth |= {f"{name}_unfiltered": x for name, x in truth.items() if "nu" in name}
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
    dekko("sensor", "series.h5", "--config", camera, "--seed", 0, "-o", "plain.h5")
    assert dekko.datasets("plain.h5") | tables(dekko, "made.h5") == dekko.datasets("made.h5")


def without(*frames):
    return lambda columns: {name: np.delete(x, frames, axis=0) for name, x in columns.items()}


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        (without(0), "must have 2 frames, but has 1"),
        (without(2, 3), "has no dark pair"),
        (without(-1), "must have 3 to"),
        (without(-1, -2, -3), "one dark and one bright spatial group"),
        (without(*range(4, 48)), "need 2 bright pairs"),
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


SHAPE = (64, 96)
SWEEP = np.linspace(500, 30000, 40)


def camera(photons=SWEEP, *, shape=SHAPE, dark_times=(), stacks=(8, 8), half=11000, seed=0, **own):
    """A series at 10 ms from a camera made with NumPy. `own` changes its true values."""
    true = {"noise": 8, "well": 14000, "black": 100, "response": 1, "offset": 0, "current": 0} | own
    pairs = [(0.01, 0), *((0.01, p) for p in photons), *((t, 0) for t in dark_times)]
    rows = [(*pair, 0) for pair in pairs for _ in range(2)]
    rows += [(0.01, 0, 1)] * stacks[0] + [(0.01, half, 1)] * stacks[1]
    random = np.random.default_rng(seed)
    codes = []
    for time, light, _ in rows:
        charge = random.poisson(0.6 * light * true["response"] + true["current"] * time, shape)
        signal = np.minimum(charge, true["well"]) + random.normal(
            true["offset"], true["noise"], shape
        )
        codes.append(np.clip(np.rint(signal / 4 + true["black"]), 0, 4095).astype("u2"))
    return dict(
        zip(("time", "photons", "spatial"), np.array(rows).T, strict=True), codes=np.stack(codes)
    )


def analyse(dekko, columns, *flags):
    """The results, and the warnings. Every NaN must have its reason in the file."""
    said = dekko("sensor", save(dekko, columns), "--emva", *flags, "-o", "out.h5").stderr
    with h5py.File(dekko.folder / "out.h5") as file:
        results = {name: column[0] for name, column in file["emva"].items()}
        reasons = " ".join(file["emva_reasons"].asstr()) if "emva_reasons" in file else ""
        assert "seed" not in file.attrs
    for name, value in results.items():
        words = (name.partition("_")[0], "all results")
        assert np.isfinite(value) or any(word in reasons for word in words), name
    return results, said


def white(rms, shape=SHAPE, seed=9):
    return np.random.default_rng(seed).normal(0, rms, shape)


def test_the_lamps_fall_off_is_no_part_of_prnu(dekko):
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in SHAPE), indexing="ij")
    lamp = 1 - 0.015 * (x * x + y * y)
    series = camera(
        response=(1 + white(0.005)) * lamp, offset=white(6, seed=10) + 10 * x, stacks=(16, 32)
    )
    found, said = analyse(dekko, series)
    assert said == ""
    assert found["prnu"] == pytest.approx(0.5, rel=0.04)
    assert found["prnu_unfiltered"] == pytest.approx(np.hypot(0.5, 100 * lamp.std()), rel=0.04)
    assert found["dsnu"] == pytest.approx(6, rel=0.04)
    assert found["dsnu_column_unfiltered"] == pytest.approx(np.std(10 * x), rel=0.04)


def test_the_filter_is_the_standards_in_bands_of_any_height(dekko):
    shape = (45, 700)
    series = camera(SWEEP[::3], shape=shape, response=1 + white(0.01, shape), stacks=(40, 5))
    found, _ = analyse(dekko, series)
    whole = dekko.datasets("out.h5")
    analyse(dekko, series, "--max-memory", "2MiB")
    assert dekko.datasets("out.h5") == whole

    taps = np.convolve(np.convolve(np.ones(7) / 7, np.ones(11) / 11), [0.25, 0.5, 0.25])
    kernel = -np.outer(taps, taps)
    kernel[9, 9] += 1

    def figures(frames):
        image = frames.mean(axis=0)
        windows = np.lib.stride_tricks.sliding_window_view(image, kernel.shape)
        noise = frames.var(axis=0, ddof=1).mean() / len(frames) * (kernel**2).sum()
        return image[9:-9, 9:-9].mean(), np.einsum("yxji,ji", windows, kernel).var() - noise

    signal, variance = np.subtract(figures(series["codes"][-5:]), figures(series["codes"][-45:-5]))
    assert found["prnu"] == pytest.approx(100 * np.sqrt(variance) / signal, rel=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_saturation_is_the_peak_of_the_variance_however_far_the_series_goes(dekko, seed):
    found, _ = analyse(dekko, camera(np.linspace(500, 50000, 50), seed=seed))
    assert 12900 < found["saturation_capacity"] < 14100
    assert found["system_gain"] == pytest.approx(0.25, rel=0.02)


@pytest.mark.parametrize("step", [0, 12, 35, 39])
def test_one_disturbed_pair_is_not_saturation(dekko, step):
    series = camera()
    clean, _ = analyse(dekko, series)
    series["codes"][2 + 2 * step, :10] += 400
    found, _ = analyse(dekko, series)
    for name in "saturation_capacity", "system_gain":
        assert found[name] == pytest.approx(clean[name], rel=0.01)


def test_dark_pairs_of_their_own_give_the_dark_current(dekko):
    # The last pair fills the wells.
    found, said = analyse(dekko, camera(dark_times=(0.1, 0.3, 1, 3, 10, 100), current=400))
    assert said == ""
    assert found["dark_current"] == pytest.approx(400, rel=0.02)
    assert found["dark_noise"] == pytest.approx(8, rel=0.03)


def test_the_curve_goes_by_photons_whatever_the_times(dekko):
    series = camera(dark_times=[0.5])
    wanted, _ = analyse(dekko, series)
    series["time"][2:12] = 0.5
    found, _ = analyse(dekko, series)
    for name in "saturation_capacity", "system_gain":
        assert found[name] == pytest.approx(wanted[name], rel=0.002)
    with h5py.File(dekko.folder / "out.h5") as file:
        assert np.array_equal(file["ptc/photons"], SWEEP)


def test_codes_at_the_top_of_16_bits_give_the_same_electrons(dekko):
    series = camera(noise=3)
    wanted, _ = analyse(dekko, series)
    found, _ = analyse(dekko, series | {"codes": series["codes"] << 4})
    assert found == pytest.approx(wanted | {"system_gain": 16 * wanted["system_gain"]}, nan_ok=True)


MOSAIC = np.tile([[1, 0.6], [0.4, 1]], (32, 48))
TRUE = {"system_gain": 0.25, "dark_noise": 8, "saturation_capacity": 13600, "prnu": 1, "dsnu": 6}


@pytest.mark.parametrize(
    ("changes", "lost", "saying"),
    [
        ({"black": 0}, "dark_noise dsnu", "clipped at code 0"),
        ({"black": -40}, " ".join(TRUE), "clipped at code 0"),
        ({"photons": SWEEP[:20]}, "saturation_capacity", "does not go beyond saturation"),
        ({"photons": np.geomspace(500, 64000, 8)}, "saturation_capacity", "a step of 100 %"),
        ({"photons": SWEEP[28:]}, " ".join(TRUE), "a point below 70 %"),
        ({"half": 23000}, "prnu", "spatial group is saturated"),
        ({"half": 24000, "photons": SWEEP[:20]}, "prnu saturation_capacity", "group is saturated"),
        ({"response": MOSAIC}, " ".join(TRUE), "colour mosaic"),
        ({"response": 0}, " ".join(TRUE), "all results are NaN"),
        ({"shape": (20, 300)}, "prnu dsnu", "needs 21 x 21 sites"),
    ],
)
def test_an_unfit_series_gives_nan_and_the_reason(dekko, changes, lost, saying):
    shape = changes.get("shape", SHAPE)
    pattern = {"response": 1 + white(0.01, shape), "offset": white(6, shape, seed=10)}
    found, said = analyse(dekko, camera(**pattern | changes))
    assert saying in said
    for name, value in TRUE.items():
        wanted = np.nan if name in lost.split() else value
        assert found[name] == pytest.approx(wanted, rel=0.06, nan_ok=True), name


def test_hot_sites_that_saturate_leave_the_dark_noise_and_spoil_prnu(dekko):
    dekko("simulate", "sensor", "--scene", "emva", "--size", "192,128", "-o", "series.h5")
    camera = ("--config", dekko.root / "examples/options/cmos-camera.toml", "--seed", 1)
    hot = ("--hot-fraction", 0.01, "--hot-multiplier", 400)
    said = dekko("sensor", "series.h5", *camera, *hot, "--emva", "-o", "out.h5").stderr
    assert "hot sites saturate" in said
    with h5py.File(dekko.folder / "out.h5") as file:
        assert np.isnan(file["emva/prnu"][0])
        assert file["emva/dark_noise"][0] == pytest.approx(6, rel=0.05)
        current = file["emva/dark_current"][0]
    with h5py.File(dekko.folder / "series.h5") as file:
        plain = file["dark"][-1].mean() / file["exposures/time"][-1]
    assert current == pytest.approx(plain * (0.99 + 0.01 * 400), rel=0.15)


def test_a_little_clipping_leaves_the_gain_of_a_noisy_camera(dekko):
    found, said = analyse(dekko, camera(noise=20, black=10))
    assert "clipped at code 0" in said
    assert np.isnan(found["dark_noise"])
    assert found["system_gain"] == pytest.approx(0.25, rel=0.02)


def test_noise_that_quantisation_hides_is_called_a_limit(dekko):
    found, said = analyse(dekko, camera(noise=0.5))
    assert "only an upper limit" in said
    assert found["dark_noise"] == pytest.approx(4 * np.sqrt(0.24 - 1 / 12), rel=0.02)


def test_the_data_sheets_further_results(dekko):
    response = 1 + white(0.01) + white(0.02, (64, 1), seed=3) + white(0.005, (1, 96), seed=4)
    series = camera(response=response, dark_times=(0.1, 0.3, 1), current=400, stacks=(8, 16))
    found, _ = analyse(dekko, series)
    wanted = {
        "prnu_row": (2, 0.15),
        "prnu_column": (0.5, 0.15),
        "prnu_pixel": (1, 0.05),
        "snr_max": (np.sqrt(14000), 0.05),
        "saturation_photons": (14000 / 0.6, 0.1),
        "sensitivity_threshold": (np.sqrt(8**2 + 4**2 / 12) + 0.5, 0.03),
        "sensitivity_photons": (8.58 / 0.6, 0.03),
        "dark_current_from_variance": (400, 0.05),
    }
    for name, (value, tolerance) in wanted.items():
        assert found[name] == pytest.approx(value, rel=tolerance), name
    with h5py.File(dekko.folder / "out.h5") as file:
        curve = {name: column[()] for name, column in file["ptc"].items()}
        bright = series["codes"][-16:].mean(axis=0, keepdims=True).astype("f4")
        assert np.array_equal(file["emva_bright_image"], bright)
        assert np.array_equal(file["emva_darks/time"], [0.01, 0.1, 0.3, 1])
    fitted = np.isfinite(curve["deviation"])
    x, y = curve["photons"][fitted], (curve["mean"] - curve["dark_mean"])[fitted]
    deviations = 100 * (y / np.polyval(np.polyfit(x, y, 1, w=1 / y), x) - 1)
    assert curve["deviation"][fitted] == pytest.approx(deviations, abs=1e-9)
    assert found["linearity_error"] == pytest.approx(np.abs(deviations).mean())


def test_each_phase_of_a_mosaic_is_analysed_as_if_alone(dekko):
    shape = (67, 401)
    response = np.tile([[1, 0.8], [0.7, 1], [0.9, 0.6]], (23, 201))[:67, :401]
    series = camera(1.5 * SWEEP[::4], shape=shape, response=response + white(0.01, shape))
    mosaic = ("sensor", save(dekko, series), "--emva", "--emva-pattern", "2,3")
    dekko(*mosaic, "-o", "whole.h5")
    dekko(*mosaic, "--max-memory", "1MiB", "-o", "bands.h5")
    assert dekko.datasets("bands.h5") == dekko.datasets("whole.h5")
    with h5py.File(dekko.folder / "whole.h5") as file:
        wanted = 60 * response[:3, :2].ravel()
        assert file["emva/quantum_efficiency"][()] == pytest.approx(wanted, rel=0.04)
        assert np.array_equal(file["emva_dark_image"][0], series["codes"][-16:-8].mean(axis=0))
        assert (file["emva_phases/row"][5], file["emva_phases/column"][5]) == (2, 1)
        alone, _ = analyse(dekko, series | {"codes": series["codes"][:, 2::3, 1::2]})
        np.testing.assert_equal({name: x[5] for name, x in file["emva"].items()}, alone)


def descriptor(dekko, series):
    """Its lines. The images are PNG and TIFF in turn."""
    (dekko.folder / "set/my images").mkdir(parents=True)
    lines, last = ["# caméra", "v 4.0", "n 12 40 30", ""], None
    for i, (time, light, spatial, codes) in enumerate(zip(*series.values(), strict=True)):
        if (time, light, spatial) != last:
            lines.append(f"b {1e9 * time} {light}" if light else f"d\t{1e9 * time}")
        last, name = (time, light, spatial), f"{i}.{'png' if i % 2 else 'tif'}"
        Image.fromarray(codes).save(dekko.folder / "set/my images" / name)
        lines.append(f"i my images\\{name}")
    return lines


def test_a_descriptor_or_npz_gives_the_results_of_hdf5(dekko):
    series = camera(SWEEP[::4], shape=(30, 40), stacks=(3, 4))
    analyse(dekko, series)
    text = "\r\n".join(descriptor(dekko, series)).replace("0.0", "0,0")
    (dekko.folder / "set/EMVA1288descriptor.txt").write_bytes(text.encode("latin1"))
    arrays = {name if name == "codes" else f"exposures/{name}": x for name, x in series.items()}
    np.savez(dekko.folder / "set.npz", **arrays)
    for source in "set/EMVA1288descriptor.txt", "set.npz":
        dekko("sensor", source, "--emva", "--batch-size", 2, "-o", "found.h5")
        assert dekko.datasets("found.h5") == dekko.datasets("out.h5")


def test_a_bad_descriptor_is_refused_by_its_line(dekko):
    lines = descriptor(dekko, camera(SWEEP[::20], shape=(30, 40), stacks=(3, 3)))
    for number, text, saying in [
        (3, "n 12 30 40", "is 40 x 30, but the descriptor says 30 x 40"),
        (3, "", "has no line n"),
        (5, "d 10,000", "line 5: '10,000' must be a number"),
        (5, "", "line 6: an image must follow"),
        (6, "i gone.png", "line 6: the image set/gone.png is missing"),
        (7, "", "line 5: a group needs 2 or more images"),
        (7, lines[5], "line 7: the group has the image"),
        (8, "b 1e7", "line 8: must give the time in nanoseconds and the photons"),
        (8, "x 1", "line 8: must be one of"),
    ]:
        changed = [*lines[: number - 1], text, *lines[number:]]
        (dekko.folder / "set/d.txt").write_text("\n".join(changed))
        dekko.refuses("sensor", "set/d.txt", "--emva", saying=saying)
