"""Frames in CBF give the bits that they give in HDF5."""

import bz2
import gzip

import numpy as np
from diffraction import assert_alike, cbf_of, event_of


def save_frames(sample, template, first=1, pack=bytes, **options):
    names = [template.replace("###", f"{first + i:03}") for i in range(len(sample.frames))]
    for name, frame in zip(names, sample.frames, strict=True):
        (sample.dekko.folder / name).write_bytes(pack(cbf_of(frame, **options)))
    sample.model["imageset"] = [{"__id__": "ImageSequence", "template": template}]
    return names


def test_a_sweep_plain_and_packed(sweep):
    for ending, pack in [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress)]:
        names = save_frames(sweep, f"a_###.cbf{ending}", pack=pack)
        sweep.save_model()
        assert sweep.result("other.expt", threads=2) == sweep.expected
    # As the input, files are matched by their names, or else taken in order.
    assert sweep.result(*names[::-1], "--experiments", "other.expt") == sweep.expected
    assert sweep.result(*names) == sweep.expected
    sweep.refuses(*names[::-1], saying="does not follow")


def test_image_numbers_from_anywhere(sweep):
    wanted = sweep.rows("in.h5")
    for first, shift in [(0, 0), (998, 997)]:
        save_frames(sweep, "a_###.cbf", first)
        sweep.model["scan"][0]["image_range"] = [first, first + 5]
        found = sweep.rows(sweep.save_model()[1])
        np.testing.assert_array_equal(found["frame_begin"], wanted["frame_begin"] + shift)
        np.testing.assert_allclose(found["i_prf"], wanted["i_prf"], 1e-9)


def test_differences_of_every_width_and_narrow_pixels(sweep):
    wanted = sweep.expected
    hidden = np.resize([-(2**31), 2**31 - 1, 70000, -128, 0, 300, -2], sweep.frames.shape)
    original, sweep.frames = sweep.frames, np.where(sweep.mask, hidden, sweep.frames)
    save_frames(sweep, "a_###.cbf")
    sweep.model["detector"][0]["panels"][0]["mask"] = []
    with sweep.create("mask.h5") as file:
        file["mask"] = sweep.mask
    assert sweep.result(sweep.save_model()[1], "--mask", "mask.h5") == wanted
    sweep.frames = original.clip(0, 60000)
    save_frames(sweep, "a_###.cbf", kind="unsigned 16-bit integer")
    assert sweep.result("other.expt", "--mask", "mask.h5") == wanted


def test_stills_with_a_file_each(stills):
    wanted = stills.rows("in.h5")
    names = save_frames(stills, "a_###.cbf")
    stills.model["imageset"] = [{"__id__": "ImageSet", "images": [name]} for name in names]
    assert stills.result(stills.save_model()[1], "--batch-size", 4) == stills.expected
    stills.model["experiment"] = stills.model["experiment"][::-2]
    found = stills.rows(stills.save_model()[1])
    for event, original in enumerate([5, 3, 1]):
        assert event_of(found, event)["x"] == event_of(wanted, original)["x"]
        ours, theirs = (
            np.frombuffer(event_of(*one)["i_prf"]) for one in [(found, event), (wanted, original)]
        )
        assert_alike(ours, theirs)


def test_refuses_bad_files_by_name(sweep, dekko):
    save_frames(sweep, "a_###.cbf")
    sweep.save_model()
    path = dekko.folder / "a_004.cbf"
    good = path.read_bytes()
    start = good.index(b"\x0c\x1a\x04\xd5") + 4
    for spoiled, saying in [
        (good.replace(b"BYTE_OFFSET", b"PACKED"), "'x-cbf_packed' is not supported"),
        (good.replace(b"signed 32-bit integer", b"signed 32-bit real IEEE"), "pixel type"),
        (good[: start + 70000], "truncated"),
        (gzip.compress(good)[:-6], "truncated"),
        (good[:start] + b"\x80" + good[start + 1 :], "end early"),
        (good + good, "several binary sections"),
        (good[:50], "no binary section"),
        (cbf_of(sweep.frames[0].T), "differs in size"),
    ]:
        path.write_bytes(spoiled)
        sweep.refuses("other.expt", saying=["a_004.cbf", saying])
    path.unlink()
    sweep.refuses("other.expt", saying="a_004.cbf: cannot be read")
