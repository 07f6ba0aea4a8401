"""NeXus files as detectors and beamlines lay them out."""

import h5py
import numpy as np


def group(parent, name, kind, **attributes):
    made = parent.create_group(name)
    made.attrs.update(NX_class=kind, **attributes)
    return made


def hot_frames(sample):
    """Only the mask tells their bad pixels."""
    return np.where(sample.mask, 100, sample.frames)


def test_groups_are_found_by_class_and_frames_by_signal(sweep):
    left = sweep.mask * (np.arange(520) < 300)
    with sweep.create("lima.h5") as file:
        entry = group(file, "entry_0000", "NXentry")
        entry["snapshot"] = h5py.ExternalLink("gone.h5", "/")
        group(entry, "monitor", "NXdata", signal="flux")["flux"] = np.ones(6)
        data = group(entry, "plot", "NXdata", signal=np.bytes_("corrected"))
        data.update(corrected=hot_frames(sweep), data=3 * sweep.frames)
        instrument = group(entry, "ID30", "NXinstrument")
        group(instrument, "diode", "NXdetector")
        detector = group(instrument, "eiger", "NXdetector")
        detector.update(pixel_mask=left, pixel_mask_2=sweep.mask - left, pixel_mask_3=np.empty(0))
    assert sweep.result("lima.h5") == sweep.expected
    with h5py.File(sweep.dekko.folder / "lima.h5", "r+") as file:
        file.copy("entry_0000/ID30/eiger", "entry_0000/ID30/pilatus")
    sweep.refuses("lima.h5", saying=["several detectors", "pilatus"])
    with h5py.File(sweep.dekko.folder / "lima.h5", "r+") as file:
        del file["entry_0000/ID30/pilatus"], file["entry_0000/plot/corrected"]
    sweep.refuses("lima.h5", saying="signal 'corrected' is missing")


def test_channels(sweep):
    names = ["threshold_1", "threshold_2"]
    both = np.stack([0 * sweep.frames, hot_frames(sweep)], axis=1)
    packed = {"chunks": (1, 1, 230, 520), "compression": 32008, "compression_opts": (0, 2)}

    def save(frames, channels, storage, **attributes):
        with sweep.create("channels.h5") as file:
            data = group(file, "entry/data", "NXdata", **attributes)
            data.create_dataset("data", data=frames, **storage)
            data["channel"] = channels
            for name, mask in zip(names, [1 + 0 * sweep.mask, sweep.mask], strict=True):
                file[f"entry/instrument/detector/{name}_channel/pixel_mask"] = mask
        return "channels.h5"

    chosen = [".", "threshold_2", ".", "."]
    assert sweep.result(save(both[:, 1:], names[1:], packed)) == sweep.expected
    for storage in [{}, packed]:
        assert sweep.result(save(both, names, storage, default_slice=chosen)) == sweep.expected
    sweep.refuses(save(both, names, {}), saying=["2 channels", "default_slice"])


def test_a_mask_for_each_frame(sweep):
    masks = np.tile(sweep.mask, (6, 1, 1))
    masks[3, 50:150] = 1
    with sweep.create("masks.h5") as file:
        file["entry/data/data"] = hot_frames(sweep).clip(0, 60000).astype("u2")
        file["entry/instrument/detector/pixel_mask"] = masks
    with sweep.create("marked.h5") as file:
        file["images"] = np.where(masks, -1, sweep.frames)
    assert sweep.result("masks.h5") == sweep.result("marked.h5") != sweep.expected


def test_floats_are_rounded_and_nan_is_bad(sweep):
    noise = np.random.default_rng(1).uniform(-0.4, 0.4, sweep.frames.shape)
    with sweep.create("floats.h5") as file:
        file["entry/data/data"] = np.where(sweep.mask, np.nan, sweep.frames + noise)
    assert sweep.result("floats.h5") == sweep.expected
    sweep.refuses("floats.h5", "--gain", 0.01, saying="floats are rounded")


def test_the_two_highest_values_of_the_depth_are_markers(sweep):
    frames = sweep.frames.clip(0, 60000).astype("u2")
    frames[:, ::9, ::7] = 65534
    sweep.model["detector"][0]["panels"][0]["trusted_range"] = [0, 65535]
    sweep.save_model("in.expt")

    def result(*arguments, **fields):
        with sweep.master() as file:
            file["entry/data/data"] = frames
            file["entry/instrument/detector"].update(fields)
        return sweep.result("master.h5", *arguments)

    counted = result()
    assert result(bit_depth_readout=16) == result("--max-valid", 65533) != counted
    # A sum of readouts.
    assert result(bit_depth_readout=12, saturation_value=65535) == counted
