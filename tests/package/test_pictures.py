"""The pictures, and the worked examples."""

import runpy
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

import dekko as package
from dekko import plot
from dekko.plot.__main__ import main
from dekko.plot._files import picture_of

EXAMPLES = sorted((Path(__file__).parents[2] / "examples/python").glob("*.py"))
RUNS = [
    ("seeding --pile-up 5 --events 2", "seed"),
    ("topo --n-phi 32 --events 2 --zero-suppression 1", "cluster"),
    ("sensor --size 64,48 --frames 2", "sensor"),
    ("bragg --size 120,100 --frames 4 --bits 16", "integrate --experiments in.expt"),
    ("muon --events 2 --chambers strips", "segments"),
]


def assert_labelled(figure):
    panels = [panel for panel in figure.axes if panel.get_label() != "<colorbar>"]
    assert all(panel.get_xlabel() and panel.get_ylabel() and panel.has_data() for panel in panels)
    return len(panels)


@pytest.mark.parametrize(("simulate", "run"), RUNS)
def test_every_result_has_a_picture(dekko, simulate, run):
    dekko("simulate", *simulate.split(), "-o", "in.h5")
    dekko(*run.split(), "in.h5", "-o", "out.h5")
    result, source = dekko.folder / "out.h5", dekko.folder / "in.h5"
    assert assert_labelled(picture_of(result, source, 1)) >= assert_labelled(
        picture_of(result, None, None)
    )
    with pytest.raises((IndexError, ValueError), match="no event 9|no frame 9|only 4 frames"):
        picture_of(result, source, 9)


def test_spots_of_panels_and_sweeps_lie_on_their_own_pixels():
    rows = {
        name: np.array([5.0, 6, 7])
        for name in ["x", "y", "d", "i_sum", "var_sum", "i_prf", "var_prf"]
    }
    rows |= {"frame_begin": np.zeros(3), "frame_end": np.ones(3), "flags": np.full(3, 3)}
    rows |= {"offsets": np.array([0, 1, 3]), "panel": np.array([1, 0, 1])}
    places = {"sweep": [0, 0, 1, 1], "left": [0] * 4, "top": [0, 20, 20, 0]}
    places |= {"width": [20] * 4, "height": [20] * 4}
    result = {"reflections": rows, "experiments": {"sweep": np.array([0, 1])}}
    result["panels"] = {name: np.array(column) for name, column in places.items()}
    figure = plot.spots(result, {"images": np.ones((1, 40, 20))}, sweep=1)
    assert figure.axes[0].collections[0].get_offsets().tolist() == [[6, 26], [7, 7]]


@pytest.mark.parametrize("unfit", [{"full_well": 1e6}, {"black_level": 0, "row_offset": 500}])
def test_an_unfit_series_still_has_its_transfer_curve(unfit):
    series = package.simulate_sensor(scene="emva", size=(32, 24), steps=10)
    frames = package.sensor(series, seed=1, read_noise=100, **unfit)
    with pytest.warns(UserWarning, match="NaN"):
        figure = plot.transfer_curve(package.characterise(series | frames))
    assert assert_labelled(figure) == 2
    labels = [label for panel in figure.axes for label in panel.get_legend_handles_labels()[1]]
    assert "pairs of flat fields" in labels
    assert not any("nan" in label for label in labels)


def test_the_command_writes_a_file_or_one_line(dekko, monkeypatch, capsys):
    monkeypatch.chdir(dekko.folder)
    dekko("simulate", "muon", "--buckets", 0, "-o", "in.h5")
    dekko("segments", "in.h5", "-o", "out.h5")
    for words, status in [
        ("out.h5 --input in.h5 -o a.png", 0),
        ("in.h5 -o b.png", 2),
        ("no.h5 -o b.png", 2),
        ("out.h5 -o b.xyz", 2),
    ]:
        monkeypatch.setattr(sys, "argv", ["plot", *words.split()])
        assert main() == status
        assert capsys.readouterr().err.count("\n") == status // 2
    assert matplotlib.image.imread("a.png").std() > 0
    assert sorted(path.name for path in dekko.folder.iterdir()) == ["a.png", "in.h5", "out.h5"]


def test_efficiency_counts_the_particles_that_have_a_true_seed():
    owner = np.array([1, 1, 1, 2, 2, 2, 3, 3])
    points = {"x": owner * 1.0, "y": owner * 1.0, "z": owner * 1.0, "particle_id": owner}
    particles = {
        "particle_id": np.arange(1, 4),
        "px": np.full(3, 3.0),
        "py": np.zeros(3),
        "pz": np.zeros(3),
    }
    found = {"bottom": np.array([0, 3]), "middle": np.array([1, 4]), "top": np.array([2, 6])}
    found |= {"pt": np.ones(2), "weight": np.ones(2)}
    figure = plot.seeds(
        {"seeds": package.Table(found)}, {"spacepoints": points, "particles": particles}
    )
    shown = [
        list(panel.lines[0].get_ydata())
        for panel in figure.axes
        if "efficiency" in panel.get_ylabel()
    ]
    assert shown == [[50], [50]]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_draws_its_picture(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example))
    assert matplotlib.image.imread(next(tmp_path.glob("*.png"))).std() > 0.05
