"""An experiment list as the input: sweeps, files, panels, masks, and what is written for DIALS."""

import copy
import json
import struct
import subprocess

import numpy as np
from diffraction import assert_alike, event_of, read_table


def add_second_sweep(sweep):
    """The same scan of another crystal, on a detector of another gain, listed first."""
    sweep.dekko(
        "simulate", "bragg", "--size", "300,200", "--frames", 6, "--resolution", 5,
        "--seed", 5, "-o", "second.h5",
    )  # fmt: skip
    second = json.loads((sweep.dekko.folder / "second.expt").read_text())
    second["detector"][0]["panels"][0]["gain"] = 2
    (sweep.dekko.folder / "second.expt").write_text(json.dumps(second))
    kinds = ["imageset", "crystal", "detector"]
    for kind in kinds:
        sweep.model[kind] += second[kind]
    sweep.model["experiment"].insert(0, second["experiment"][0] | dict.fromkeys(kinds, 1))
    return sweep.save_model()[1]


def test_each_sweep_has_the_bits_that_it_has_alone(sweep, dekko):
    both = add_second_sweep(sweep)
    for options in [(), ("--block-frames", 2, "--batch-size", 1)]:
        alone = [event_of(sweep.rows(name, *options), 0) for name in ["second.expt", "in.expt"]]
        rows = sweep.rows(both, *options)
        assert [event_of(rows, 0), event_of(rows, 1)] == alone
    assert set(read_table(dekko.folder / "out.h5", "profiles")["block"]) == set(range(6))
    assert list(read_table(dekko.folder / "out.h5", "experiments")["sweep"]) == [0, 1]
    said = dekko(*sweep.command(both), "--mtz", "out.mtz", "-o", "out.h5").stdout
    assert "sweep 1  in.h5: frames 0 to 5" in said
    table = subprocess.check_output(["gemmi", "mtz", "--tsv", dekko.folder / "out.mtz"], text=True)
    mtz = np.genfromtxt(table.splitlines(), names=True)
    assert set(mtz["BATCH"]) == {*range(1, 7), *range(101, 107)}
    assert (mtz["BG"] > 0).all()
    sweep.refuses(both, "in.expt", saying="one experiment list")
    sweep.refuses(both, "--experiments", "in.expt", saying="is a geometry itself")


def test_ranks_share_several_sweeps(sweep):
    both = add_second_sweep(sweep)
    wanted = sweep.result(both, "--block-frames", 2)
    assert sweep.result(both, "--block-frames", 2, ranks=2) == wanted


def test_stills_of_several_files_in_parts(stills, dekko):
    wanted = stills.rows("in.h5")
    for half in [0, 1]:
        with stills.master(f"{half}.h5") as file:
            file["entry/data/data"] = stills.frames[3 * half : 3 * half + 3]
    stills.model["imageset"] = [
        {"images": [f"{i // 3}.h5"], "single_file_indices": [i % 3]} for i in range(6)
    ]
    model = stills.save_model()[1]
    parts = [stills.rows(model, "--part", f"{i}/3", "--mtz", "out.mtz") for i in range(3)]
    whole = stills.rows(model)["i_prf"]
    assert np.concatenate([rows["i_prf"] for rows in parts]).tobytes() == whole.tobytes()
    assert_alike(whole, wanted["i_prf"])


def test_stills_of_a_sequence_that_was_imported_in_part(stills):
    stills.model["experiment"] = stills.model["experiment"][2:5]
    wanted = stills.result("in.h5", *stills.save_model())
    stills.model["imageset"] = [{"template": "in.h5", "single_file_indices": [2, 3, 4, 5]}]
    stills.model["scan"] = [{"image_range": [n, n], "oscillation": [0, 0]} for n in [3, 4, 5]]
    for i, experiment in enumerate(stills.model["experiment"]):
        experiment.update(imageset=0, scan=i)
    assert stills.result("in.h5", *stills.save_model()) == wanted


def test_a_scan_from_image_zero_and_a_variable_in_the_path(sweep, dekko):
    sweep.model["scan"][0].update(image_range=[0, 5], batch_offset=-1)
    sweep.model["imageset"][0].update(template="${FRAMES}/in.h5", single_file_indices=[*range(6)])
    found = sweep.result(sweep.save_model()[1], variables={"FRAMES": str(dekko.folder)})
    assert found == sweep.expected


def test_a_pedestal_and_excluded_images(sweep):
    frames = np.where(sweep.frames < 0, -1, sweep.frames.clip(0, 1000) + 40)
    with sweep.master() as file:
        file["entry/data/data"] = frames
    sweep.model["detector"][0]["panels"][0].update(pedestal=40, trusted_range=[0, 160])
    assert sweep.result("master.h5", *sweep.save_model()) == sweep.expected
    frames[2] = -1
    with sweep.master("blank.h5") as file:
        file["entry/data/data"] = frames
    wanted = sweep.result("blank.h5", *sweep.save_model())
    sweep.model["experiment"][0]["identifier"] = "a"
    sweep.model["scan"][0]["valid_image_ranges"] = {"a": [[4, 9], [1, 2]], "b": [[1, 1]]}
    assert sweep.result("master.h5", *sweep.save_model()) == wanted != sweep.expected


def pickled(masks):
    """As DIALS saves the usable pixels of each panel."""
    parts = [b"\x80\x04\x8c\x1cscitbx_array_family_flex_ext\x94\x8c\x04bool\x94\x93\x94("]
    for usable in masks:
        state = b"\x04" + usable.size.to_bytes(3, "little") + np.where(usable, b"1", b"0").tobytes()
        parts += [struct.pack("<cHcH", b"M", len(usable), b"M", usable.shape[1]), b"\x86\x94"]
        parts += [b"B", struct.pack("<I", len(state)), state, b"\x94\x86\x94b"]
    return b"".join(parts) + b"t\x94."


def test_a_mask_of_dials(sweep, dekko):
    usable = np.ones(sweep.mask.shape, bool)
    usable[40:90, :300] = False
    with sweep.create("mask.h5") as file:
        file["mask"] = 1 - usable
    wanted = sweep.result("in.h5", "--mask", "mask.h5")
    sweep.model["imageset"][0]["mask"] = "pixels.mask"
    model = sweep.save_model()[1]
    sweep.refuses(model, saying="pixels.mask: the mask cannot be read")
    assert sweep.result(model, "--mask", "mask.h5") == wanted
    for spoiled, saying in [
        (pickled([usable.T]), "the mask is 230 x 520"),
        (pickled([usable])[:-9], "ends early"),
        (b"cos\ngetcwd\n(tR.", "no array of booleans"),
    ]:
        (dekko.folder / "pixels.mask").write_bytes(spoiled)
        sweep.refuses(model, saying=["pixels.mask", saying])
    (dekko.folder / "pixels.mask").write_bytes(pickled([usable]))
    assert sweep.result(model) == wanted != sweep.expected


def test_panels_are_integrated_where_they_are_in_space(sweep, dekko):
    """The frame is cut in two, and the halves change places in the file."""
    options = ("--profile", "gaussian", "--footprint", "fixed")
    whole = sweep.rows("in.h5", *options)
    one = sweep.model["detector"][0]["panels"][0]
    halves = [
        one | {"name": f"/entry/instrument/detector/m{i}", "image_size": [260, 230]} for i in [0, 1]
    ]
    halves[1]["origin"] = list(np.add(one["origin"], [260 * 0.172, 0, 0]))
    sweep.model["detector"][0]["panels"] = halves
    sweep.model["imageset"][0]["template"] = "panels.h5"
    with sweep.create("panels.h5") as file:
        file["entry/data/data"] = np.roll(sweep.frames, 260, axis=2)
        for i in [0, 1]:
            module = file.create_group(f"entry/instrument/detector/m{i}")
            module.attrs["NX_class"] = "NXdetector_module"
            module.update(data_origin=[0, 260 - 260 * i], data_size=[230, 260])
    model = sweep.save_model()[1]
    rows = sweep.rows(model, *options)
    np.testing.assert_allclose(rows["x"] + 260 * rows["panel"], whole["x"], atol=1e-9)
    # A sum that lacks pixels is scaled by the learned widths, which the seam changes a little.
    away = (abs(whole["x"] - 260) > 15) & (whole["flags"] & (16 | 32) == 0)
    assert set(rows["panel"][away]) == {0, 1}
    np.testing.assert_allclose(rows["i_sum"][away], whole["i_sum"][away], 1e-9)
    # Rings stop at the seam, though the file has pixels beyond both ends of a panel's rows.
    near = (abs(whole["x"] - 260) < 6) & (whole["n_background"] > 0)
    assert near.any()
    assert (rows["n_background"][near] < whole["n_background"][near]).all()
    assert list(read_table(dekko.folder / "out.h5", "panels")["left"]) == [260, 0]

    wanted = sweep.result(model, "--block-frames", 2)
    for i, half in enumerate(halves):
        half.update(name="", raw_image_offset=[260 - 260 * i, 0])
    assert sweep.result(sweep.save_model()[1], "--block-frames", 2, "--batch-size", 1) == wanted
    (dekko.folder / "pixels.mask").write_bytes(pickled(np.ones((2, 230, 260)) * [[[1]], [[0]]]))
    sweep.model["imageset"][0]["mask"] = "pixels.mask"
    masked = sweep.rows(sweep.save_model()[1])
    assert set(masked["panel"][masked["flags"] & 1 != 0]) == {0}


def unpacked(data, at=0):
    """A MessagePack value of the kinds that DIALS's table has, and where it ends."""
    tag, at = data[at], at + 1
    if tag < 0x80:
        return tag, at
    widths = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xCC: 1, 0xCD: 2, 0xCE: 4, 0xD9: 1, 0xDE: 2}
    n = tag & (31 if tag >= 0xA0 else 15)
    if tag in widths:
        n, at = int.from_bytes(data[at : at + widths[tag]]), at + widths[tag]
    if 0xCC <= tag <= 0xCE:
        return n, at
    if 0xA0 <= tag <= 0xD9:
        return data[at : at + n] if 0xC4 <= tag <= 0xC6 else data[at : at + n].decode(), at + n
    is_map, items = not 0x90 <= tag < 0xA0, []
    for _ in range(2 * n if is_map else n):
        item, at = unpacked(data, at)
        items.append(item)
    return dict(zip(items[::2], items[1::2], strict=True)) if is_map else items, at


def test_the_reflection_table_and_its_list(sweep, dekko):
    given = copy.deepcopy(sweep.model)
    (dekko.folder / "out").mkdir()
    rows = sweep.rows(add_second_sweep(sweep), "--refl", "out/a.refl")
    data = (dekko.folder / "out/a.refl").read_bytes()
    (title, version, table), end = unpacked(data)
    assert (title, version, end) == ("dials::af::reflection_table", 1, len(data))
    types = {"int": "i4", "std::size_t": "u8", "bool": "?", "cctbx::miller::index<>": "i4"}
    found = {
        name: np.frombuffer(values, types.get(kind, "f8")).reshape(n, -1).squeeze()
        for name, (kind, (n, values)) in table["data"].items()
    }
    assert table["nrows"] == len(rows["h"])
    summed, fitted = rows["flags"] & 1, rows["flags"] >> 1 & 1
    for name, wanted in {
        "miller_index": np.c_[rows["h"], rows["k"], rows["l"]],
        "id": np.repeat([0, 1], np.diff(rows["offsets"])),
        "imageset_id": np.repeat([1, 0], np.diff(rows["offsets"])),
        "xyzcal.px": np.c_[rows["x"], rows["y"], rows["z"]],
        "intensity.sum.value": rows["i_sum"],
        "intensity.prf.value": rows["i_prf"] / rows["partiality"],
        "intensity.prf.variance": rows["var_prf"] / rows["partiality"] ** 2,
        **{name: rows[name] for name in ["d", "lp", "qe", "partiality", "entering"]},
    }.items():
        np.testing.assert_allclose(found[name], np.nan_to_num(wanted), 1e-12, err_msg=name)
    np.testing.assert_array_equal(found["flags"] & 769, 1 + 256 * summed + 512 * fitted)
    np.testing.assert_allclose(
        np.linalg.norm(found["s1"] - [0, 0, -1], axis=1), 1 / rows["d"], 1e-6
    )

    written = json.loads((dekko.folder / "out/a.expt").read_text())
    identifiers = [experiment["identifier"] for experiment in written["experiment"]]
    assert table["identifiers"] == dict(enumerate(identifiers))
    assert len(set(identifiers)) == 2
    assert written["scan"] == given["scan"]
    assert event_of(sweep.rows("out/a.expt"), 1) == event_of(rows, 1)
    sweep.refuses("in.expt", "--refl", "in.refl", saying="would replace the input in.expt")
    sweep.refuses("in.expt", "--refl", "a.expt", saying="must end in .refl")
    sweep.refuses("in.expt", "--refl", "a.refl", "--mtz", "a.expt", saying="would replace")


def test_the_simulator_writes_what_dials_needs(sweep):
    assert sweep.model["imageset"] == [{"__id__": "ImageSequence", "template": "in.h5"}]
    assert len(sweep.model["scan"][0]["exposure_time"]) == 6
    assert {"n_sigma", "sigma_b", "sigma_m"} <= set(sweep.model["profile"][0])
