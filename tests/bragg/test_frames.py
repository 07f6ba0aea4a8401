"""Frames as detectors and people store them."""

import h5py
import numpy as np
import pytest
from diffraction import DETECTOR

DATA = "entry/data/data"
PACKED = {"compression": 32008, "compression_opts": (0, 2)}


def narrowed(frames, dtype):
    return np.minimum(frames, np.int64(min(np.iinfo(dtype).max, 2**31 - 1))).astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i8", ">i4"])
def test_every_pixel_type_plain_or_packed_by_the_plugin(sweep, dtype):
    one_frame = (1, *sweep.frames.shape[1:])
    for storage in [
        {},
        {"compression": "gzip", "chunks": (4, 50, 70)},
        PACKED | {"chunks": one_frame},
    ]:
        with sweep.create("plain.h5") as file:
            file.create_dataset("images", data=narrowed(sweep.frames, dtype), **storage)
            file["mask"] = -sweep.mask.astype(dtype) if dtype == "i2" else sweep.mask != 0
        assert sweep.result("plain.h5") == sweep.expected


def test_packed_frames_need_no_plugin(sweep, dekko):
    without = {"HDF5_PLUGIN_PATH": str(dekko.folder / "nowhere")}
    assert sweep.result("in.h5", variables=without) == sweep.expected
    dekko("simulate", "bragg", "--size", "64,48", "--frames", 2, "-o", "a.h5", variables=without)
    dekko("simulate", "bragg", "--size", "64,48", "--frames", 2, "-o", "b.h5")
    assert dekko.datasets("a.h5") == dekko.datasets("b.h5")
    with sweep.create("other.h5") as file:
        file.create_dataset("images", data=sweep.frames, compression=32008, compression_opts=(0, 0))
    assert sweep.result("other.h5", variables=without) == sweep.result("other.h5")


def test_a_default_block_size_and_spare_bytes_as_lima_writes_them(sweep):
    assert sweep.chunks[0][8:12] == (8192).to_bytes(4, "big")
    sweep.data_file("odd.h5", range(6), [c[:8] + bytes(4) + c[12:] + b"more" for c in sweep.chunks])
    sweep.data_file("plain.h5", range(6), sweep.chunks)
    assert sweep.result("odd.h5") == sweep.result("plain.h5")


def linked_master(sweep):
    sweep.data_file("a.h5", [0, 1, 2, 3])
    sweep.data_file("b.h5", [4, 5], userblock_size=512)
    with sweep.master() as file:
        file[DATA + "_000001"] = h5py.ExternalLink("a.h5", DATA)
        file[DATA + "_000002"] = h5py.ExternalLink("/an/old/place/b.h5", DATA)


def add_virtual(sweep, parts):
    layout = h5py.VirtualLayout(sweep.frames.shape, "i4")
    for where, name, dataset, shape in parts:
        layout[where] = h5py.VirtualSource(name, dataset, shape)
    with h5py.File(sweep.dekko.folder / "master.h5", "a") as file:
        file.create_virtual_dataset(DATA, layout)


def test_external_links_and_a_virtual_dataset_over_them(sweep):
    linked_master(sweep)
    assert sweep.result("master.h5", "--block-frames", 6) == sweep.expected
    frame = sweep.frames.shape[1:]
    add_virtual(
        sweep,
        [
            (np.s_[:4], ".", DATA + "_000001", (4, *frame)),
            (np.s_[4:], ".", DATA + "_000002", (2, *frame)),
        ],
    )
    assert sweep.result("master.h5") == sweep.expected


def test_interleaved_writers_of_which_one_did_not_pack(sweep):
    sweep.master().close()
    sweep.data_file("even.h5", [0, 2, 4])
    with sweep.create("odd.h5") as file:
        file[DATA] = sweep.frames[1::2]
    half = sweep.frames[::2].shape
    add_virtual(sweep, [(np.s_[::2], "even.h5", DATA, half), (np.s_[1::2], "odd.h5", DATA, half)])
    assert sweep.result("master.h5") == sweep.expected


def test_frames_put_together_from_modules(sweep):
    sweep.master().close()
    parts = []
    for name, where in [("top.h5", np.s_[:, :100]), ("bottom.h5", np.s_[:, 100:])]:
        with sweep.create(name) as file:
            file[DATA] = sweep.frames[where]
        parts.append((where, name, DATA, sweep.frames[where].shape))
    add_virtual(sweep, parts)
    assert sweep.result("master.h5") == sweep.expected
    (sweep.dekko.folder / "top.h5").unlink()
    sweep.refuses("master.h5", saying="top.h5 is missing")


def test_a_missing_file_is_not_taken_from_the_working_directory(sweep, dekko):
    linked_master(sweep)
    (dekko.folder / "moved").mkdir()
    for name in ["master.h5", "b.h5"]:
        (dekko.folder / name).rename(dekko.folder / "moved" / name)
    sweep.refuses("moved/master.h5", saying=["data_000001", "moved/a.h5 is missing"])


def test_frames_that_are_not_there_are_never_zeros(sweep):
    frame = sweep.frames.shape[1:]
    sweep.data_file("a.h5", [0, 1, 2, 3])
    for length, saying in [(4, "frame 4 has no source"), (6, "ends after 4 frames")]:
        sweep.master().close()
        add_virtual(sweep, [(np.s_[:length], "a.h5", DATA, (length, *frame))])
        sweep.refuses("master.h5", saying=saying)
    sweep.data_file("hole.h5", range(6), [*sweep.chunks[:3], None, *sweep.chunks[4:]])
    sweep.refuses("hole.h5", saying="frame 3 is missing")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda c: c[:-5],
        lambda c: b"\1" + c[1:],
        lambda c: c[:16] + b"\xff" * 40 + c[56:],
    ],
)
def test_a_corrupt_chunk_names_its_frame(sweep, spoil):
    sweep.data_file("bad.h5", range(6), [*sweep.chunks[:5], spoil(sweep.chunks[5])])
    sweep.refuses(
        "bad.h5", "--block-frames", 2, "--batch-size", 1, saying=["bad.h5", "frame 5 is corrupt"]
    )


def test_masks_and_valid_range_of_an_older_eiger(sweep):
    del sweep.model["detector"][0]["panels"][0]["trusted_range"]
    model = sweep.save_model()
    half = sweep.mask.copy()
    half[:, 300:] = 0
    with sweep.create("old.h5") as file:
        file[DATA] = np.where(sweep.mask, 3, np.minimum(sweep.frames, 500))
        # High bits are advice, not faults.
        file[DETECTOR + "detectorSpecific/pixel_mask"] = half.astype("u4") * 4 + 2**31
        file[DETECTOR + "detectorSpecific/countrate_correction_count_cutoff"] = 120
    with sweep.create("mask.h5") as file:
        file["mask"] = (sweep.mask - half).astype(float)
    assert sweep.result("old.h5", *model, "--mask", "mask.h5") == sweep.expected
    assert sweep.result("old.h5", *model) != sweep.expected
    assert sweep.result("old.h5", *model, "--mask", "mask.h5", "--max-valid", 20) != sweep.expected


def test_refuses_what_are_not_frames_of_this_detector(sweep):
    def refuses(saying, **datasets):
        with sweep.create("bad.h5") as file:
            file.update(datasets)
        sweep.refuses("bad.h5", saying=saying)

    refuses("has no frames")
    refuses("integers or floats", images=sweep.frames.astype("c8"))
    refuses("1 dimensions", images=[1, 2])
    refuses("image size is 520 x 230", images=sweep.frames[:, 1:])
    refuses("needs frame 5", images=sweep.frames[1:])
    refuses("the mask is [520, 230]", images=sweep.frames, mask=sweep.mask.T)
    refuses("circle", images=h5py.SoftLink("/other"), other=h5py.ExternalLink("bad.h5", "/images"))
    for shape in [(10**12, 230, 520), (1, 10**6, 10**6)]:
        with sweep.create("huge.h5") as file:
            file.create_dataset("images", shape, "i4", chunks=(1, 8, 8))
        sweep.refuses("huge.h5", saying="limit")
    (sweep.dekko.folder / "frame.img").write_text("HEADER_BYTES=512;")
    sweep.refuses("frame.img", saying="HDF5")
    sweep.refuses("nothing.h5", saying="nothing.h5")


def test_a_gap_between_modules_is_no_pixel_of_zero(sweep):
    sweep.master().close()
    with sweep.create("top.h5") as file:
        file[DATA] = sweep.frames[:, :100]
    add_virtual(sweep, [(np.s_[:, :100], "top.h5", DATA, sweep.frames[:, :100].shape)])
    with sweep.master("marked.h5") as file:
        file[DATA] = sweep.frames
        file[DATA][:, 100:] = -1
    assert sweep.result("master.h5") == sweep.result("marked.h5") != sweep.expected


def test_markers_under_a_virtual_dataset_of_a_wider_type(sweep):
    frames = sweep.frames.clip(0, 60000).astype("u2")
    frames[:, ::9, ::7] = 65534
    sweep.master().close()
    with sweep.master("narrow.h5") as file:
        file[DATA] = frames
    add_virtual(sweep, [(np.s_[:], "narrow.h5", DATA, frames.shape)])
    sweep.model["detector"][0]["panels"][0]["trusted_range"] = [0, 65535]
    sweep.save_model("in.expt")
    assert sweep.result("master.h5") == sweep.result("narrow.h5", "--max-valid", 65533)
    assert sweep.result("master.h5") != sweep.result("narrow.h5")
