"""The sensor's bare arrays and files, and the data sheet of EMVA 1288."""

import numpy as np
import pytest

import dekko as package
from dekko import plot
from dekko.plot._data_sheet import spectrogram
from dekko.plot._files import picture_of


def test_a_bare_array_keeps_its_leading_axes(tmp_path):
    batch = np.random.default_rng(1).uniform(-5, 900, (2, 3, 20, 30))
    np.save(tmp_path / "flat.npy", flat := np.full((20, 30), 0.5))
    wanted = package.sensor({"photo": batch.clip(0).reshape(6, 20, 30), "response": flat}, seed=1)
    found = package.Sensor(seed=1, negative="flag", response_map=tmp_path / "flat.npy")(batch)
    assert np.array_equal(found["codes"], wanted["codes"].reshape(batch.shape))
    assert np.array_equal(found["flags"], 32 * (batch < 0))
    with pytest.raises(ValueError, match="leading axes"):
        package.sensor({"photo": batch, "dark": batch.reshape(3, 2, 20, 30)})


@pytest.mark.parametrize("ending", ["fits", "fits.fz", "ome.tif", "npy"])
@pytest.mark.parametrize("mode, name", [("adc", "codes"), ("counting", "counts")])
def test_an_image_output_is_returned_and_drawn(tmp_path, ending, mode, name):
    path = tmp_path / f"frames.{ending}"
    scene = package.simulate_sensor(size=(40, 30), output=tmp_path / "scene.fits")
    options = {"seed": 1, "frames": 3, "mode": mode}
    wanted = package.sensor(scene, **options)[name]
    found = package.sensor(scene, output=path, **options)[name]
    assert found.dtype == wanted.dtype and np.array_equal(found, wanted)
    figure = picture_of(path, None, 2)
    assert np.array_equal(figure.axes[0].images[0].get_array(), wanted[2])


def test_the_data_sheet_shows_one_phase_on_one_page():
    series = package.simulate_sensor(scene="emva", size=(64, 48), steps=20, peak=14000)
    series = series | {"response": np.tile([[1, 0.8], [0.8, 0.9]], (24, 32))}
    frames = package.sensor(series, seed=1, full_well=9000, read_noise=4, prnu=0.01)
    result = package.characterise({**series, **frames}, pattern=(2, 2))
    figure = plot.data_sheet(result, 1)
    panels = {panel.get_title(): panel for panel in figure.axes if panel.axison}
    assert len(panels) == 12
    assert all(p.has_data() and p.get_xlabel() and p.get_ylabel() for p in panels.values())
    signal = (result["emva_bright_image"] - result["emva_dark_image"])[0, ::2, 1::2]
    assert np.array_equal(panels["PRNU profiles"].lines[0].get_ydata(), signal.mean(axis=0))
    shown = [text.get_text() for text in figure.axes[0].texts]
    assert f"{result['emva']['quantum_efficiency'][1]:.4g} %" in shown
    with pytest.raises(IndexError, match="no phase 4"):
        plot.data_sheet(result, 4)


def test_a_spectrogram_shows_white_noise_at_its_rms_and_stripes_at_their_frequency():
    image = np.random.default_rng(1).normal(100, 3, (300, 64)) + np.cos(np.arange(64) * np.pi / 2)
    cycles, amplitude = spectrogram(image)
    assert np.median(amplitude) == pytest.approx(3, rel=0.03)
    assert cycles[amplitude.argmax()] == 0.25
