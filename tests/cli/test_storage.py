"""However HDF5 stores an input, dekko reads what HDF5 does, with no plugin, and never takes a fill
value for data."""

import os
import resource
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from jobs import every_job

hdf5plugin = pytest.importorskip("hdf5plugin")
hdf5plugin.register(force=True)  # In place of an installed bitshuffle, which may lack Zstandard.

UNLIMITED = h5py.h5s.UNLIMITED
FILTERS = [
    {},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True, "fletcher32": True},
    {"compression": "lzf", "shuffle": True},
    {"fletcher32": True},
    {"compression": "gzip", "scaleoffset": 0},
    hdf5plugin.Zstd(),
    hdf5plugin.LZ4(),
    hdf5plugin.LZ4(nbytes=100),
    hdf5plugin.Bitshuffle(),
    hdf5plugin.Bitshuffle(nelems=16, cname="zstd"),
    hdf5plugin.Bitshuffle(nelems=24, cname="none"),
]
TYPES = ["u2", ">i2", "i4", ">u4", "i8", "f4", ">f8"]


@pytest.fixture(autouse=True)
def no_plugins(dekko, monkeypatch):
    monkeypatch.setenv("HDF5_PLUGIN_PATH", str(dekko.folder / "nowhere"))
    monkeypatch.chdir(dekko.folder)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def store(rng, path, values, name="data"):
    """In a layout that `rng` picks."""
    values = values.astype(pick(rng, TYPES))
    how = {}
    if (layout := rng.integers(6)) == 0:
        cut = int(rng.integers(1, values.nbytes))
        how["external"] = [(f"{path}.a", 7, cut), (f"{path}.b", 0, h5py.h5f.UNLIMITED)]
    elif layout > 1:
        how = dict(pick(rng, FILTERS))
        if values.dtype.kind == "f":
            how.pop("scaleoffset", None)
        how["chunks"] = tuple(
            int(pick(rng, [n, rng.integers(n // 9 + 1, n + 3)])) for n in values.shape
        )
        how["maxshape"] = tuple(pick(rng, [n + 2, None]) for n in values.shape)
    block = pick(rng, [0, 0, 512])
    with h5py.File(path, "w", libver=pick(rng, ["earliest", "v110"]), userblock_size=block) as file:
        file.create_dataset(name, data=values, **how)


def cuts(rng, n):
    """Slices that share out an axis."""
    if n > 1 and rng.integers(3) == 0:
        return [slice(0, None, 2), slice(1, None, 2)]
    ends = sorted({0, n, int(rng.integers(n + 1))})
    return [slice(a, b) for a, b in zip(ends, ends[1:], strict=False)]


def scatter(rng, path, values, name="data", depth=0):
    """As a virtual dataset, whose sources are larger, reshaped, or virtual themselves."""
    layout = h5py.VirtualLayout(values.shape, "f8")
    # A later mapping hides an earlier one.
    store(rng, f"{path}.hidden", values + 500)
    layout[...] = h5py.VirtualSource(f"{path}.hidden", "data", values.shape)
    parts = [()]
    for n in values.shape:
        parts = [(*part, cut) for cut in cuts(rng, n) for part in parts]
    for i, part in enumerate(parts):
        own = values[part].reshape(pick(rng, [values[part].shape, (-1,)]))
        inner = tuple(slice(at := int(rng.integers(3)), at + 2 * n - 1, 2) for n in own.shape)
        larger = np.full([cut.stop + 1 for cut in inner], 999)
        larger[inner] = own
        stored, chosen = pick(rng, [(own, ...), (larger, inner)])
        if depth == 0 and rng.integers(8) == 0:
            scatter(rng, f"{path}.{i}", stored, depth=1)
        else:
            store(rng, f"{path}.{i}", stored)
        layout[part] = h5py.VirtualSource(f"{path}.{i}", "data", stored.shape)[chosen]
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset(name, layout)


def expect_frames_of(dekko, values, *more, **how):
    np.save("plain.npy", values.astype("f8"))
    dekko("sensor", "plain.npy", "--seed", 1, "-o", "plain.h5", threads=1)
    dekko("sensor", "in.h5", "--seed", 1, "-o", "out.h5", *more, threads=2, **how)
    assert dekko.datasets("out.h5") == dekko.datasets("plain.h5")


@pytest.mark.parametrize("seed", range(60))
def test_any_layout_reads_as_through_hdf5(dekko, seed):
    rng = np.random.default_rng(seed)
    # HDF5 itself would take minutes over a large one of strided parts.
    large = seed % 6 == 0
    shape = (3, 420, 500) if large else tuple(rng.integers(2, 12, 3))
    values = rng.integers(0, 9, shape) * 700
    (scatter if seed % 3 == 1 else store)(rng, "in.h5", values, "photo")
    with h5py.File("in.h5") as file:
        assert np.array_equal(file["photo"], values)
    more = ["--max-memory", "4MiB"] if large and seed % 12 else ["--batch-size", seed % 4]
    expect_frames_of(dekko, values, *more)


def virtual(shape, most, mappings):
    """Each mapping is its hyperslabs here, a file's name, and its space there."""
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    for slabs, name, there in mappings:
        here = h5py.h5s.create_simple(shape, most)
        here.select_none()
        for slab in slabs:
            here.select_hyperslab(
                *slab, op=h5py.h5s.SELECT_OR if len(slabs) > 1 else h5py.h5s.SELECT_SET
            )
        creation.set_virtual(here, name.encode(), b"data", there)
    with h5py.File("in.h5", "w") as file:
        whole = h5py.h5s.create_simple(shape, most)
        h5py.h5d.create(file.id, b"photo", h5py.h5t.NATIVE_FLOAT, whole, dcpl=creation)


def save(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=values, maxshape=(None, *values.shape[1:]))


STACK = np.arange(7 * 4 * 5, dtype="f4").reshape(7, 4, 5) * 100


def test_unlimited_mappings_reach_as_far_as_their_sources(dekko):
    there = h5py.h5s.create_simple((0, 4, 5), (UNLIMITED, 4, 5))
    there.select_hyperslab((0, 0, 0), (1, 1, 1), (1, 1, 1), (UNLIMITED, 4, 5))
    save("even", STACK[::2])
    save("odd", STACK[1::2])
    slabs = [[((first, 0, 0), (UNLIMITED, 1, 1), (2, 1, 1), (1, 4, 5))] for first in (0, 1)]
    virtual((0, 4, 5), (UNLIMITED, 4, 5), [(slabs[0], "even", there), (slabs[1], "odd", there)])
    expect_frames_of(dekko, STACK)
    save("odd", STACK[1:4:2])
    dekko.refuses("sensor", "in.h5", "--checkpoint=false", saying="/photo: frame 5 has no source")


def test_a_pattern_of_sources_has_no_gap(dekko):
    slab = ((0, 0, 0), (UNLIMITED, 1, 1), (1, 1, 1), (1, 4, 5))
    virtual((0, 4, 5), (UNLIMITED, 4, 5), [([slab], "5%%_%b", h5py.h5s.create_simple((1, 4, 5)))])
    for i in range(len(STACK)):
        save(f"5%_{i}", STACK[i : i + 1])
    expect_frames_of(dekko, STACK)
    assert "would replace the input" in dekko("sensor", "in.h5", "-o", "5%_6", status=2).stderr
    os.remove("5%_2")
    dekko.refuses("sensor", "in.h5", saying="5%_2 is missing")


def test_an_irregular_selection(dekko):
    corner = np.zeros(STACK.shape, bool)
    corner[:, 2:, 3:] = True
    save("corner", STACK[corner])
    save("rest", STACK[~corner])
    spaces = [h5py.h5s.create_simple((int(part.sum()),)) for part in (corner, ~corner)]
    rest = [((0, 0, 0), (7, 2, 5)), ((0, 2, 0), (7, 2, 3))]
    virtual(
        STACK.shape,
        None,
        [([((0, 2, 3), (7, 2, 2))], "corner", spaces[0]), (rest, "rest", spaces[1])],
    )
    expect_frames_of(dekko, STACK)
    virtual(STACK.shape, None, [(rest, "rest", spaces[1])])
    dekko.refuses("sensor", "in.h5", saying="the value at [0, 2, 3] has no source")


def test_more_sources_than_may_be_open(dekko):
    values = np.arange(300 * 6.0).reshape(300, 2, 3)
    layout = h5py.VirtualLayout(values.shape, "f8")
    for i, frame in enumerate(values):
        save(f"{i}.h5", frame)
        layout[i] = h5py.VirtualSource(f"{i}.h5", "data", frame.shape)
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("photo", layout)
    expect_frames_of(
        dekko, values, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
    )


@pytest.mark.parametrize("how", FILTERS[:2] + FILTERS[5:7])
def test_what_was_never_written_is_named(dekko, how):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("photo", STACK.shape, "i4", chunks=(1, 4, 5), **how)[:5] = STACK[:5]
    dekko.refuses(
        "sensor", "in.h5", saying="/photo: frame 5 is missing: its chunk was never written"
    )
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("photo", STACK.shape, "i4")
    dekko.refuses("sensor", "in.h5", saying="never written")


def test_a_short_raw_file_and_a_damaged_chunk(dekko):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("photo", data=STACK, external="raw")
    assert "would replace the input" in dekko("sensor", "in.h5", "-o", "raw", status=2).stderr
    os.truncate("raw", 3 * STACK[0].nbytes)
    dekko.refuses("sensor", "in.h5", saying="frame 3 cannot be read: raw ends early")
    with h5py.File("in.h5", "w") as file:
        photo = file.create_dataset("photo", data=STACK, chunks=(1, 4, 5), fletcher32=True)
        chunk = photo.id.read_direct_chunk((2, 0, 0))[1]
        photo.id.write_direct_chunk((2, 0, 0), b"\x01" + chunk[1:])
    dekko.refuses("sensor", "in.h5", saying="frame 2 is corrupt: its chunk fails its checksum")


def test_the_first_bad_value_is_named_whichever_thread_finds_it(dekko):
    dekko("simulate", "muon", "--events", 1, "--buckets", 12000, "-o", "in.h5")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        for row in (70000, 70001, 140000):
            file["space_points/position_y"][row] = np.nan
    dekko.refuses("segments", "in.h5", saying="position_y, event 0, row 70000:", threads=3)


def test_other_filters_and_locks_are_explained(dekko):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("photo", data=np.ones((2, 99, 99)), **hdf5plugin.Blosc())
        file.flush()
        dekko.refuses("sensor", "in.h5", saying="another process has it open for writing")
    dekko.refuses("sensor", "in.h5", saying=["filter 32001", "HDF5_PLUGIN_PATH"])


def test_a_file_that_a_writer_holds_in_swmr_mode(dekko):
    with h5py.File("in.h5", "w", libver=("v110", "v110")) as file:
        file.create_dataset("photo", data=STACK, maxshape=(None, 4, 5))
        file.swmr_mode = True
        expect_frames_of(dekko, STACK)


@pytest.mark.parametrize("swmr", [False, True])
@pytest.mark.parametrize("batch", [1, 2, 4])
def test_batches_that_take_parts_of_plain_chunks(dekko, batch, swmr):
    values = np.random.default_rng(batch).integers(0, 9, (7, 90, 100)) * 700
    with h5py.File("in.h5", "w", libver=("v110", "v110")) as file:
        file.create_dataset("photo", data=values, dtype="f4", chunks=(3, 90, 100))
        if swmr:
            file.swmr_mode = True
        else:
            file.close()
        expect_frames_of(dekko, values, "--batch-size", batch)


def test_a_table_of_records_with_an_enumeration(dekko):
    dekko("simulate", "seeding", "--pile-up", 2, "--events", 3, "-o", "in.h5")
    with h5py.File("in.h5") as source:
        points = {name: source["spacepoints"][name][()] for name in "xyz"}
        points["event"] = np.repeat(np.arange(3), np.diff(source["spacepoints/offsets"]))
    with h5py.File("columns.h5", "w") as file:
        file.create_group("spacepoints").update(points)
    kinds = [("x", ">f8"), ("note", "S3"), ("y", "f4"), ("z", "f4")]
    records = np.zeros(
        len(points["x"]), [*kinds, ("event", h5py.enum_dtype({"a": 0, "b": 1, "c": 2}, "u1"))]
    )
    for name, column in points.items():
        records[name] = column
    with h5py.File("records.h5", "w") as file:
        file.create_dataset("spacepoints", data=records, compression="lzf")
    for name in ("columns", "records"):
        dekko("seed", f"{name}.h5", "-o", f"{name}.out", "--batch-size", 2)
    assert dekko.datasets("records.out") == dekko.datasets("columns.out")


@pytest.mark.parametrize("name", ["in.h5", "in.npy"])
def test_an_input_that_changes_during_the_run(dekko, name):
    values = np.full((300, 100, 100), 1000, "f4")
    np.save("in.npy", values)
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("photo", data=values, chunks=(1, 100, 100))
    arguments = dekko.launch(["sensor", name, "--batch-size", 1, "-o", "out.h5"])
    with subprocess.Popen(**arguments, stderr=subprocess.PIPE, text=True) as run:
        while not os.path.exists("out.h5.resume"):
            assert run.poll() is None
            time.sleep(0.0005)
        run.send_signal(signal.SIGSTOP)
        os.truncate(name, os.path.getsize(name) // 2)
        run.send_signal(signal.SIGCONT)
        assert f"{name}: has changed during the run" in run.stderr.read()
    assert run.returncode == 2
    assert not os.path.exists("out.h5")


@every_job
def test_a_compressed_output_has_the_same_values(dekko, job):
    arguments = job.prepare(dekko)
    dekko(*arguments, "--compress", "--batch-size", 7, "-o", "out.h5", threads=3)
    assert dekko.datasets("out.h5") == dekko.datasets("whole.h5")
    with h5py.File("out.h5") as file:
        assert "gzip" in {file[name].compression for name in dekko.datasets("out.h5")}


def test_long_columns_are_compressed_and_read_back(dekko):
    made = ["simulate", "topo", "--n-phi", 64, "--events", 12, "--batch-size", 2]
    dekko(*made, "-o", "plain.h5")
    dekko(*made, "--compress", "-o", "packed.h5")
    assert dekko.datasets("packed.h5") == dekko.datasets("plain.h5")
    assert dekko.datasets("plain.h5")["cells/energy"][1][0] > 100_000
    assert os.path.getsize("packed.h5") < 0.8 * os.path.getsize("plain.h5")
    for name in ("plain", "packed"):
        dekko("cluster", f"{name}.h5", "-o", f"{name}.out", threads=2)
    assert dekko.datasets("packed.out") == dekko.datasets("plain.out")
