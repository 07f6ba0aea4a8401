"""A small simulated data set, to be stored again in other ways."""

import json
import struct

import h5py
import numpy as np
import pytest

DOUBTFUL = 1024 | 2048
DETECTOR = "entry/instrument/detector/"
# Counts stay below 127, so that every pixel type holds them.
SMALL = "--size 520,230 --frames 6 --resolution 5 --intensity 300 --saturation 120"


class Sample:
    """in.h5 and in.expt, with their result. h5py reads the frames through Debian's plugin."""

    def __init__(self, dekko, *arguments):
        self.dekko = dekko
        dekko("simulate", "bragg", *SMALL.split(), *arguments, "-o", "in.h5")
        self.model = json.loads((dekko.folder / "in.expt").read_text())
        with h5py.File(dekko.folder / "in.h5") as file:
            data = file["entry/data/data"]
            self.frames = data[()]
            self.chunks = [data.id.read_direct_chunk((i, 0, 0))[1] for i in range(len(data))]
            self.mask = file[DETECTOR + "pixel_mask"][()]
        self.expected = self.result("in.h5")

    def command(self, images, *arguments):
        if "--xparm" not in arguments and not str(images).endswith(".expt"):
            return (
                "integrate",
                "--experiments",
                "in.expt",
                "--min-references",
                5,
                images,
                *arguments,
            )
        return ("integrate", "--min-references", 5, images, *arguments)

    def result(self, images, *arguments, **options):
        self.dekko(*self.command(images, *arguments), "-o", "out.h5", **options)
        return self.dekko.datasets("out.h5")

    def rows(self, images, *arguments):
        self.result(images, *arguments)
        return read_table(self.dekko.folder / "out.h5", "reflections")

    def refuses(self, images, *arguments, saying, **options):
        self.dekko.refuses(*self.command(images, *arguments), saying=saying, **options)

    def create(self, name, **options):
        return h5py.File(self.dekko.folder / name, "w", **options)

    def master(self, name="master.h5"):
        file = self.create(name)
        file[DETECTOR + "pixel_mask"] = self.mask.astype("u4")
        return file

    def data_file(self, name, frames, chunks=None, **options):
        """Stores packed frames as a detector does."""
        with self.create(name, **options) as file:
            shape = self.frames.shape[1:]
            data = file.create_dataset(
                "entry/data/data",
                (len(frames), *shape),
                "i4",
                chunks=(1, *shape),
                compression=32008,
                compression_opts=(0, 2),
            )
            for i, frame in enumerate(frames):
                if chunk := (chunks or self.chunks)[frame]:
                    data.id.write_direct_chunk((i, 0, 0), chunk)

    def save_model(self, name="other.expt"):
        (self.dekko.folder / name).write_text(json.dumps(self.model))
        return ("--experiments", name)


def cbf_of(frame, kind="signed 32-bit integer"):
    """A miniCBF file with byte-offset compression."""
    steps = np.diff(frame.ravel().astype("i8"), prepend=0)
    parts, done = [], 0
    for at in np.flatnonzero(abs(steps) > 127):
        step = int(steps[at])
        if abs(step) < 2**15:
            long = struct.pack("<h", step)
        elif abs(step) < 2**31:
            long = struct.pack("<hi", -(2**15), step)
        else:
            long = struct.pack("<hiq", -(2**15), -(2**31), step)
        parts += [steps[done:at].astype("i1").tobytes(), b"\x80", long]
        done = at + 1
    data = b"".join(parts) + steps[done:].astype("i1").tobytes()
    lines = [
        "###CBF: VERSION 1.5",
        "# Silicon sensor, thickness 0.000450 m",
        "--CIF-BINARY-FORMAT-SECTION--",
        "Content-Type: application/octet-stream;",
        '     conversions="x-CBF_BYTE_OFFSET"',
        f"X-Binary-Size: {len(data)}",
        f'X-Binary-Element-Type: "{kind}"',
        f"X-Binary-Number-of-Elements: {frame.size}",
        f"X-Binary-Size-Fastest-Dimension: {frame.shape[1]}",
        f"X-Binary-Size-Second-Dimension: {frame.shape[0]}",
        "\r\n",
    ]
    end = bytes(4095) + b"\r\n--CIF-BINARY-FORMAT-SECTION----\r\n;\r\n"
    return "\r\n".join(lines).encode() + b"\x0c\x1a\x04\xd5" + data + end


def event_of(rows, event):
    """One experiment's columns as bytes, so that == compares bits."""
    own = slice(*rows["offsets"][event : event + 2])
    return {name: column[own].tobytes() for name, column in rows.items() if name != "offsets"}


def assert_alike(found, wanted):
    """Intensities of the same spots, with profiles from the surveys of other stills."""
    both = np.isfinite(found + wanted)
    assert both.sum() > 0.95 * np.isfinite(wanted).sum()
    assert np.abs(found - wanted)[both].sum() < 0.03 * np.abs(wanted[both]).sum()


def read_table(path, group):
    with h5py.File(path) as file:
        return {name: data[()] for name, data in file[group].items()}


def matching(rows, truth):
    """For each row, the row of `truth` with the same experiment, indices and side."""

    def keys(table):
        event = np.repeat(np.arange(len(table["offsets"]) - 1), np.diff(table["offsets"]))
        return zip(event, table["h"], table["k"], table["l"], table["entering"], strict=True)

    where = {key: row for row, key in enumerate(keys(truth))}
    return np.array([where[key] for key in keys(rows)])


def with_truth(result, simulated):
    """The rows of a result, with the truth's intensities and its offset as `true_offset`."""
    rows, truth = read_table(result, "reflections"), read_table(simulated, "truth")
    own = matching(rows, truth)
    names = {"i_true": "i_true", "intensity": "intensity", "true_offset": "x_offset"}
    return rows | {name: truth[column][own] for name, column in names.items()}


@pytest.fixture
def sweep(dekko):
    return Sample(dekko)


@pytest.fixture
def stills(dekko):
    return Sample(dekko, "--oscillation", 0)
