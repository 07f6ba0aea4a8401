"""DIALS's and XDS's geometry files, and prediction tables."""

import copy
import json

import numpy as np
import pytest
from diffraction import assert_alike, cbf_of
from scipy.spatial.transform import Rotation

PREDICTED = ["h", "k", "l", "entering", "frame_begin", "frame_end", "x", "y", "z", "lp", "qe"]


def assert_same_predictions(sample, *arguments):
    found, wanted = sample.rows("in.h5", *arguments), sample.rows("in.h5")
    for name in PREDICTED:
        np.testing.assert_allclose(found[name], wanted[name], atol=1e-6, err_msg=name)


def test_a_panel_under_nested_nodes(sweep):
    detector = sweep.model["detector"][0]
    panel, node = detector["panels"][0], {"panel": 0}
    turns = [
        (Rotation.from_rotvec([0.3, -0.2, i]).as_matrix(), np.array([5.0, i, -40])) for i in (1, 2)
    ]
    for turn, shift in turns:
        panel["origin"] = list(turn.T @ (panel["origin"] - shift))
        for axis in ["fast_axis", "slow_axis"]:
            panel[axis] = list(turn.T @ panel[axis])
    for turn, shift in reversed(turns):
        node = {
            "fast_axis": list(turn[:, 0]),
            "slow_axis": list(turn[:, 1]),
            "origin": list(shift),
            "children": [node],
        }
    detector["hierarchy"] = node
    assert_same_predictions(sweep, *sweep.save_model())


def test_a_goniometer_of_three_axes_and_a_newer_scan(sweep):
    axes, angles = (
        np.array([[0, 0.6, 0.8], [0.8, 0.6, 0], [0, 0, 1]]),
        [40, 7, np.degrees(-np.arctan(0.75))],
    )
    turns = Rotation.from_rotvec(axes * np.radians(angles)[:, None])
    crystal = sweep.model["crystal"][0]
    for name in ["real_space_a", "real_space_b", "real_space_c"]:
        crystal[name] = list((turns[2] * turns[0]).inv().apply(crystal[name]))
    sweep.model["goniometer"] = [{"axes": axes.tolist(), "angles": angles, "scan_axis": 1}]
    sweep.model["scan"] = [
        {"image_range": [1, 6], "properties": {"oscillation": [0.2 * i for i in range(6)]}}
    ]
    assert_same_predictions(sweep, *sweep.save_model())


def test_a_scan_may_start_inside_the_file(sweep):
    whole = sweep.rows("in.h5")
    sweep.model["scan"] = [{"image_range": [3, 6], "oscillation": [0.4, 0.2]}]
    late = sweep.rows("in.h5", *sweep.save_model())
    np.testing.assert_allclose(late["z"], whole["z"][whole["frame_end"] > 2], atol=1e-9)
    assert late["frame_begin"].min() == 2
    assert np.nanmax(late["i_sum"]) > 300


def test_lattices_share_a_scan(sweep):
    alone = sweep.rows("in.h5", "--block-frames", 3)
    sweep.model["experiment"] *= 2
    both = sweep.rows("in.h5", *sweep.save_model(), "--block-frames", 3, "--batch-size", 1)
    n = len(alone["h"])
    assert list(both["offsets"]) == [0, n, 2 * n]
    # The first of two equal lattices owns every pixel.
    assert both["n_signal"][:n][alone["n_signal"] > 20].all()
    assert not both["n_signal"][n:].any()
    assert not (both["flags"] & 3).any()


def test_stills_in_any_order_and_two_on_a_frame(stills):
    ordered = stills.rows("in.h5")
    experiments = stills.model["experiment"]
    stills.model["scan"] = [{"image_range": [1, 1], "oscillation": [10, 0]}]
    stills.model["experiment"] = [experiments[4] | {"scan": 0}, experiments[1], experiments[4]]
    rows = stills.rows("in.h5", *stills.save_model(), "--batch-size", 2, "--overlap", "exclude")
    for event, original in [(0, 4), (1, 1)]:
        own, wanted = (
            slice(*rows["offsets"][event : event + 2]),
            slice(*ordered["offsets"][original : original + 2]),
        )
        for name in PREDICTED:
            np.testing.assert_array_equal(rows[name][own], ordered[name][wanted])
        assert_alike(rows["i_prf"][own], ordered["i_prf"][wanted])
    assert (rows["flags"][rows["offsets"][2] :] & 64).all()


def test_a_model_saved_on_windows_with_a_bare_nan(sweep, dekko):
    sweep.model["beam"][0].update(flux=float("nan"), note='"NaN" \\')
    text = json.dumps(sweep.model, indent=1).replace("\n", "\r\n")
    (dekko.folder / "saved.expt").write_bytes(text.encode("utf-8-sig"))
    found = sweep.result("in.h5", "--experiments", "saved.expt", "--refl", "out.refl")
    assert found == sweep.expected
    beam = json.loads((dekko.folder / "out.expt").read_text())["beam"][0]
    assert np.isnan(beam["flux"])
    assert beam["note"] == '"NaN" \\'


def test_a_beam_and_a_goniometer_that_drift(sweep):
    """At each end of the scan, spots lie where a steady model of that moment puts them."""
    good, turn = copy.deepcopy(sweep.model), Rotation.from_rotvec([0, 0.002, 0.003])
    points = [Rotation.identity()] * 3 + [turn] * 4
    for kind, steady, drifting in [
        (
            "beam",
            {"direction": list(turn.apply([0, 0, 1]))},
            {"s0_at_scan_points": [list(p.apply([0, 0, -1])) for p in points]},
        ),
        (
            "goniometer",
            {"setting_rotation": list(turn.as_matrix().ravel())},
            {"setting_rotation_at_scan_points": [list(p.as_matrix().ravel()) for p in points]},
        ),
    ]:
        places = []
        for change in [{}, steady, drifting]:
            sweep.model = good | {kind: [good[kind][0] | change]}
            rows = sweep.rows("in.h5", *sweep.save_model(), "--fit-rocking=false")
            keys = zip(rows["h"], rows["k"], rows["l"], rows["entering"], strict=True)
            places.append(dict(zip(keys, np.c_[rows["x"], rows["y"], rows["z"]], strict=True)))
        before, after, found = places
        for wanted, other, inside in [
            (before, after, lambda z: z < 2),
            (after, before, lambda z: z > 3),
        ]:
            clear = [
                key
                for key in wanted
                if key in other and inside(wanted[key][2]) and inside(other[key][2])
            ]
            assert len(clear) > 10
            assert max(np.abs(wanted[key] - other[key]).max() for key in clear) > 0.1
            for key in clear:
                np.testing.assert_allclose(found[key], wanted[key], atol=1e-6)


def test_only_x_rays_are_polarized(sweep):
    sweep.model["beam"][0]["polarization_fraction"] = 0.5
    rays = sweep.rows("in.h5", *sweep.save_model())
    unpolarized = (1 + np.cos(2 * np.arcsin(0.5 / rays["d"])) ** 2) / 2
    for probe in ["electron", "neutron"]:
        sweep.model["beam"][0]["probe"] = probe
        found = sweep.rows("in.h5", *sweep.save_model())
        np.testing.assert_allclose(found["lp"], rays["lp"] * unpolarized)


def test_other_spellings_of_the_parallax(sweep):
    panel = sweep.model["detector"][0]["panels"][0]
    panel["px_mm_strategy"] = {
        "type": "OffsetParallaxCorrectedPxMmStrategy",
        "mu": panel.pop("mu"),
        "t0": panel.pop("thickness"),
    }
    assert sweep.result("in.h5", *sweep.save_model()) == sweep.expected


def test_refuses_models_by_name(sweep):
    good = copy.deepcopy(sweep.model)
    panel = good["detector"][0]["panels"][0]
    first = good["experiment"][0]
    still = {key: first[key] for key in ["beam", "detector", "crystal", "imageset"]}
    for kind, change, saying in [
        ("detector", {"panels": [panel, panel]}, "several panels"),
        ("detector", {"panels": [panel, panel | {"gain": 2}]}, "another gain"),
        ("detector", {"panels": [panel | {"px_mm_strategy": {"type": "Bent"}}]}, "'Bent'"),
        ("detector", {"hierarchy": {"children": [{"panel": 1}]}}, "is no panel"),
        ("imageset", {"gain": "map.pickle"}, "imageset[0].gain names a map"),
        ("imageset", {"dx": "dx.pickle"}, "imageset[0].dx names a map"),
        ("imageset", {"params": {"dynamic_shadowing": True}}, "shadow"),
        ("beam", {"probe": "muon"}, "probe 'muon'"),
        ("beam", {"__id__": "polychromatic"}, "'polychromatic'"),
        ("beam", {"wavelength": float("nan")}, "wavelength must be a number"),
        ("scan", {"properties": {"time_of_flight": [1, 2]}}, "time-of-flight"),
        ("scan", {"oscillation": [0, 0]}, "no oscillation"),
        (
            "detector",
            {"panels": [panel | {"origin": [1, 2]}]},
            "panels[0].origin must be 3 numbers",
        ),
        ("detector", {"panels": [panel | {"pixel_size": [0, 1]}]}, "pixel size"),
        ("detector", {"panels": [panel | {"gain": 0}]}, "gain"),
        ("beam", {"s0_at_scan_points": [[0, 0, 1]]}, "beam has 1 scan points"),
        ("beam", {"wavelength": "1"}, "wavelength must be a number"),
        ("goniometer", {"setting_rotation_at_scan_points": [[1]]}, "9 numbers"),
        ("crystal", {"real_space_a": good["crystal"][0]["real_space_b"]}, "singular"),
        ("crystal", {"real_space_a": [1e7, 0, 0]}, "too large"),
        ("crystal", {"space_group_hall_symbol": "Q 7"}, "not a Hall symbol"),
        ("crystal", {"A_at_scan_points": [[1, 0, 0, 0, 1, 0, 0, 0, 1]]}, "needs 7"),
        ("profile", {"sigma_m": -1}, "sigma_m must be positive"),
        ("scan", {"image_range": [1, 7]}, "needs frame 6"),
        ("experiment", {"crystal": 3}, "crystal has no entry 3"),
    ]:
        sweep.model = good | {kind: [good[kind][0] | change]}
        sweep.refuses("in.h5", *sweep.save_model(), saying=["other.expt", saying])
    imagesets = [*good["imageset"], {"template": "second.h5"}]
    for second, saying in [(still, "mixes stills"), (first | {"imageset": 1}, "second.h5")]:
        sweep.model = good | {"experiment": [first, second], "imageset": imagesets}
        sweep.refuses("in.h5", *sweep.save_model(), saying=saying)
    sweep.refuses("in.h5", "--experiments", "in.h5", saying="is not JSON")


def xparm_lines(model):
    panel, crystal = model["detector"][0]["panels"][0], model["crystal"][0]
    x, y, z = panel["origin"]
    rows = [
        [3, 0.4, 0.2, 1, 0, 0], [1, 0, 0, -1], [19, 45, 60, 75, 90, 90, 90],
        *(crystal[f"real_space_{axis}"] for axis in "abc"),
        [1, 520, 230, 0.172, 0.172], [0.5 - x / 0.172, 0.5 + y / 0.172, -z],
        [1, 0, 0], [0, -1, 0], [0, 0, -1], [1, 1, 520, 1, 230], [0, 0, 0, 1, 0, 0, 0, 1, 0],
    ]  # fmt: skip
    return [" XPARM.XDS    VERSION Jan 10, 2022", *("  ".join(map(str, row)) for row in rows)]


XPARM = ("--xparm", "XPARM.XDS", "--sensor-thickness", 0.45, "--sensor-mu", 4.2)


@pytest.mark.parametrize(
    "save",
    [
        "\n".join,
        lambda lines: "\ufeff" + "\r\n\r\n".join(lines),
        lambda lines: "\n".join(lines[1:]).replace("  ", ", ").replace("0.172", "1.72D-1"),
    ],
)
def test_xparm_gives_the_same_predictions(sweep, dekko, save):
    (dekko.folder / "XPARM.XDS").write_text(save(xparm_lines(sweep.model)), newline="")
    assert_same_predictions(sweep, *XPARM, "--sigma-m", 0.1)


def test_xparm_takes_the_sensor_from_the_frames(sweep, dekko):
    (dekko.folder / "XPARM.XDS").write_text("\n".join(xparm_lines(sweep.model)))
    xparm = ("--xparm", "XPARM.XDS", "--sigma-m", 0.1)

    def describe(material, thickness, unit):
        with sweep.master() as file:
            file["entry/data/data"] = sweep.frames
            detector = file["entry/instrument/detector"]
            detector.update(sensor_material=material, sensor_thickness=thickness)
            detector["sensor_thickness"].attrs["units"] = unit
        return ("master.h5", *xparm)

    # DIALS has 4.208/mm for silicon at 1 angstrom.
    wanted = sweep.rows("in.h5", *xparm, "--sensor-thickness", 0.45, "--sensor-mu", 4.208)
    np.testing.assert_allclose(sweep.rows(*describe("Si", 450, "um"))["qe"], wanted["qe"], 1e-4)
    for i, frame in enumerate(sweep.frames[2:]):
        (dekko.folder / f"late_{i + 3}.cbf").write_bytes(cbf_of(frame))
    late = sweep.rows(*(f"late_{i}.cbf" for i in range(3, 7)), *xparm)
    for name in ["z", "qe"]:
        np.testing.assert_allclose(late[name], wanted[name][wanted["frame_end"] > 2], 1e-4)
    sweep.refuses(*describe("GaAs", 0.45, "mm"), saying=["'GaAs'", "give sensor-mu"])
    sweep.refuses(*describe("Si", 0.45, "thou"), saying="give sensor-thickness")


def test_refuses_a_bad_xparm(sweep, dekko):
    text = "\n".join(xparm_lines(sweep.model))
    for spoiled, saying in [
        (text[:200], "at least 43"),
        (text.replace("1  520  230", "2  520  230"), "segments"),
        (text.replace("19  45", "999  45"), "no space group 999"),
        (text.replace("19  45", "19  4S"), "line 4: '4S'"),
        (text.replace(".", ","), "decimal point"),
        (text[:-1] + "5", "one segment"),
    ]:
        (dekko.folder / "XPARM.XDS").write_text(spoiled)
        sweep.refuses("in.h5", *XPARM, "--sigma-m", 0.1, saying=["XPARM.XDS", saying])
    (dekko.folder / "XPARM.XDS").write_text(text)
    sweep.refuses("in.h5", *XPARM, "--fit-rocking=false", saying="give sigma-m")
    sweep.refuses("in.h5", *XPARM, "--experiments", "in.expt", saying="not both")


def test_a_table_gives_the_intensities_of_its_geometry(stills, dekko):
    rows = stills.rows("in.h5")
    origin = stills.model["detector"][0]["panels"][0]["origin"]

    def save(beam=("beam_x", "beam_y"), **changes):
        with stills.create("table.h5") as file:
            file.update(images=stills.frames, mask=stills.mask)
            file["images"].attrs["saturation_value"] = 120
            table = file.create_group("predictions")
            table.update({name: rows[name] for name in ["offsets", "x", "y", "d", "k"]} | changes)
            table.attrs.update(zip(beam, [-origin[0] / 0.172, origin[1] / 0.172], strict=False))
        return ("integrate", "table.h5", "--min-references", 5)

    dekko(*save(), "-o", "out.h5")
    found = dekko.datasets("out.h5")
    assert np.frombuffer(found["reflections/i_prf"][2]) == pytest.approx(
        rows["i_prf"], 1e-5, nan_ok=True
    )
    assert found["reflections/k"] == stills.expected["reflections/k"]
    assert not any(found["reflections/h"][2])

    dekko.refuses(*save(), "--mtz", "x.mtz", saying="needs a geometry file")
    dekko.refuses(*save(beam=()), saying="beam_x")
    dekko.refuses(*save(d=-rows["d"]), saying=["predictions/d", "event 0, row 0", "positive"])
    dekko.refuses(*save(y=rows["y"] * np.inf), saying=["predictions/y", "not finite"])
    dekko.refuses(*save(offsets=rows["offsets"][::2]), saying="delimit 3 frames")
    dekko.refuses("integrate", "in.h5", saying="give experiments or xparm")
