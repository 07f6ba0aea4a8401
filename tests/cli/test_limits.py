"""Small files and options that ask for endless work are refused at once, in little memory."""

import gzip
import resource
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest

TRILLION = 10**12

# For each subcommand: its simulator, and a dataset that it reads.
READERS = {
    "seed": ("seeding --pile-up 1", "spacepoints/x"),
    "cluster": ("topo --n-phi 32", "cells/energy"),
    "segments": ("muon", "space_points/position_x"),
    "sensor": ("sensor --size 16,16", "photo"),
}
# A process inherits its parent's peak of memory, so a small one must start it.
PRINT_PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
every_reader = pytest.mark.parametrize("subcommand", READERS)


@pytest.fixture
def refuses(dekko):
    """Expects a refusal within 1 GiB of data and, as a guard against hangs, 10 s of CPU time."""
    sanitized = b"libasan" in subprocess.check_output(["ldd", dekko.path])

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        # The address sanitizer reserves terabytes.
        if not sanitized and "OpenMP" in backend:
            resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    backend = dekko("info").stdout
    return lambda *words, saying: dekko.refuses(*words, saying=saying, threads=1, preexec_fn=cap)


def edit_input(dekko, subcommand):
    """The simulator's file, open, and the name and values of a dataset that was taken from it."""
    simulator, name = READERS[subcommand]
    dekko("simulate", *simulator.split(), "-o", "in.h5")
    file = h5py.File(dekko.folder / "in.h5", "r+")
    values = file[name][()]
    del file[name]
    return file, name, values


def make_virtual(file, name, values, source_file, source_name):
    layout = h5py.VirtualLayout(values.shape, values.dtype)
    layout[...] = h5py.VirtualSource(source_file, source_name, values.shape)
    file.create_virtual_dataset(name, layout)


@every_reader
@pytest.mark.parametrize("events", [1, 10**8 // 2])
def test_a_tiny_file_that_declares_a_trillion_rows(dekko, refuses, subcommand, events):
    file, name, values = edit_input(dekko, subcommand)
    with file:
        if values.ndim == 3:
            shape = (1, 10**6, 10**6) if events == 1 else (TRILLION // 256, 16, 16)
            file.create_dataset(name, shape, values.dtype, chunks=(1, 16, 16))
        else:
            file[name] = values
            table = file[name].parent
            for column in list(table):
                dtype = table[column].dtype
                del table[column]
                length = events + 1 if column == "offsets" else TRILLION
                table.create_dataset(column, (length,), dtype, chunks=(min(length, 1024),))
            # Every event but the last has 100 rows, as far as the first batch looks.
            table["offsets"][: min(events, 1024)] = 100 * np.arange(min(events, 1024))
            table["offsets"][events] = TRILLION
    assert (dekko.folder / "in.h5").stat().st_size < 2**20
    refuses(subcommand, "in.h5", saying="in.h5")


def test_a_trillion_unwritten_rows_in_events_that_would_each_fit(dekko, refuses):
    with h5py.File(dekko.folder / "in.h5", "w") as file:
        offsets = np.arange(10**6 + 1) * 10**6
        file.create_dataset("spacepoints/offsets", data=offsets, shuffle=True, compression="gzip")
        for name in "xyz":
            file.create_dataset(f"spacepoints/{name}", (TRILLION,), "f4", chunks=(1024,))
    refuses("seed", "in.h5", saying="row 0 is missing: its chunk was never written")


@every_reader
def test_a_chunk_that_unpacks_to_gigabytes(dekko, refuses, subcommand):
    file, name, values = edit_input(dekko, subcommand)
    with file:
        rest = values.shape[1:]
        chunks = (2**31 // values[0].nbytes, *rest)
        dataset = file.create_dataset(
            name, values.shape, values.dtype, chunks=chunks, maxshape=(None, *rest), compression=1
        )
        dataset.id.write_direct_chunk((0,) * values.ndim, zlib.compress(bytes(2**20)))
    refuses(subcommand, "in.h5", saying=[name, "chunks of 2048 MiB; the limit is 256 MiB"])


@every_reader
@pytest.mark.parametrize("kind", ["soft", "external", "virtual"])
def test_a_link_that_leads_back_to_itself(dekko, refuses, subcommand, kind):
    file, name, values = edit_input(dekko, subcommand)
    with file, h5py.File(dekko.folder / "other.h5", "w") as other:
        if kind == "soft":
            file[name], file["loop"] = h5py.SoftLink("/loop"), h5py.SoftLink("/" + name)
        elif kind == "external":
            file[name] = h5py.ExternalLink("other.h5", "loop")
            other["loop"] = h5py.ExternalLink("in.h5", name)
        else:
            make_virtual(file, name, values, "other.h5", "loop")
            make_virtual(other, "loop", values, "in.h5", name)
    refuses(subcommand, "in.h5", saying=[name, "itself" if kind == "virtual" else "in a circle"])


@every_reader
def test_a_virtual_dataset_is_read_and_never_as_zeros(dekko, refuses, subcommand):
    file, name, values = edit_input(dekko, subcommand)
    with file, h5py.File(dekko.folder / "part.h5", "w") as part:
        part["values"] = values
        make_virtual(file, name, values, "part.h5", "values")
    seed = ("--seed", 1) if subcommand == "sensor" else ()
    dekko(subcommand, "in.h5", *seed, "-o", "virtual.h5")
    assert "replace the input" in dekko(subcommand, "in.h5", "-o", "part.h5", status=2).stderr
    (dekko.folder / "part.h5").unlink()
    refuses(subcommand, "in.h5", saying=[name, "part.h5 is missing"])
    dekko("simulate", *READERS[subcommand][0].split(), "-o", "in.h5")
    dekko(subcommand, "in.h5", *seed, "-o", "plain.h5")
    assert dekko.datasets("virtual.h5") == dekko.datasets("plain.h5")


def test_sparse_events_on_a_large_geometry_stay_within_max_memory(dekko):
    if b"libasan" in subprocess.check_output(["ldd", dekko.path]):
        pytest.skip("the address sanitizer keeps freed memory")
    if "OpenMP" not in dekko("info").stdout:
        pytest.skip("a GPU's memory is not the process's")

    # These tables take nearly all of the quarter that a geometry may have.
    layers, events, hits = 11, 100, 100
    same = {"sampling": 0, "eta_min": -1, "eta_max": 1, "n_eta": 120, "n_phi": 416}
    same |= {"r": 2000, "z": 0, "thickness": 20, "sigma": 10, "flags": 0}
    with h5py.File(dekko.folder / "in.h5", "w") as file:
        file["geometry/samplings/name"] = file["geometry/samplings/calorimeter"] = ["all"]
        file["geometry/grid/layer"] = np.arange(layers)
        for name, value in same.items():
            file[f"geometry/grid/{name}"] = np.full(layers, value)
        file["cells/offsets"] = np.arange(events + 1) * hits
        file["cells/cell"] = np.tile(np.arange(hits), events)
        file["cells/energy"] = np.full(events * hits, 100)
    words = ("cluster", "in.h5", "-o", "out.h5", "--max-memory=256MiB", "--quiet")
    launch = dekko.launch(words, threads=1)
    launch["args"] = [sys.executable, "-c", PRINT_PEAK_KIB, *launch["args"]]
    assert int(subprocess.check_output(**launch)) < 256 * 1024


def bomb(path, head, repeated):
    """8 GiB of text in a few megabytes, as gzip members that follow each other."""
    member = gzip.compress(repeated * (2**24 // len(repeated)))
    path.write_bytes(gzip.compress(head) + member * 512)


@pytest.mark.parametrize(
    ("repeated", "saying"),
    [(b"0", "is longer than"), (b"\n", "hold no data"), (b"1,1,1,1\n", "max-memory")],
)
def test_a_gzip_bomb_of_points(dekko, refuses, repeated, saying):
    bomb(dekko.folder / "event000000001-hits.csv.gz", b"hit_id,x,y,z\n", repeated)
    refuses("seed", "event000000001-hits.csv.gz", saying=saying)


@pytest.mark.parametrize("repeated", [b"#" + b" " * 4094 + b"\n", b" " * 4095 + b"\n"], ids=len)
def test_a_gzip_bomb_of_long_lines_without_data(dekko, refuses, repeated):
    bomb(dekko.folder / "event000000001-hits.csv.gz", b"hit_id,x,y,z\n", repeated)
    refuses("seed", "event000000001-hits.csv.gz", saying="unpacks to")


def test_a_gzip_bomb_of_options(dekko, refuses):
    bomb(dekko.folder / "o.toml", b"[simulate]\n", b"# x\n")
    refuses("simulate", "seeding", "--config", "o.toml", saying="is larger than")


def test_a_symbolic_link_that_leads_back_to_itself(dekko, refuses):
    (dekko.folder / "loop").symlink_to("loop")
    for subcommand in READERS:
        refuses(subcommand, "loop", saying="loop")
    refuses("simulate", "seeding", "--config", "loop", saying="loop")
    assert "cannot be written" in dekko("simulate", "seeding", "-o", "loop", status=2).stderr


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        ("seed in.h5 --delta-r-max 1e-7 --delta-r-min 1e-8", "bins"),
        ("seed in.h5 --max-phi-bins 2000000000 --phi-bin-deflection-coverage 2000000000", "bins"),
        ("simulate seeding --pile-up 10000 --particles-per-collision 1000", "needs"),
        ("simulate sensor --size 2000,2000 --frames 1000000 --batch-size 1", "more than its disk"),
        ("simulate topo --n-phi 1000000", "n-phi"),
        ("simulate sensor --size 4000000000,4000000000", "size"),
    ],
)
def test_options_that_imply_billions(dekko, refuses, words, saying):
    dekko("simulate", "seeding", "--pile-up", 1, "-o", "in.h5")
    refuses(*words.split(), saying=saying)


def test_diffraction_frames_that_ask_for_endless_work(dekko, refuses):
    dekko("simulate", "bragg", "--size", "32,32", "--frames", 2, "-o", "in.h5")
    frames = np.zeros((2, 32, 32), "i4")

    def unwritten(file):
        file.create_dataset("images", (10**8, 32, 32), "i4", chunks=(1, 32, 32))

    def bomb_of(name):
        def store(file):
            if name == "mask":
                file["images"] = frames
            chunks, endless = (2**19, 32, 32), (None, 32, 32)
            file.create_dataset(
                name, (1, 32, 32), "i4", chunks=chunks, maxshape=endless, compression=1
            )

        return store

    def circle_of_halves(file):
        layout = h5py.VirtualLayout(frames.shape, frames.dtype)
        layout[:, :16] = h5py.VirtualSource(".", "images", frames.shape)[:, 16:]
        file.create_virtual_dataset("images", layout)

    for store, saying in [
        (unwritten, "never written"),
        (bomb_of("images"), "chunks of 2048 MiB"),
        (bomb_of("mask"), "chunks of 2048 MiB"),
        (circle_of_halves, "itself"),
        (lambda file: make_virtual(file, "images", frames, ".", "images"), "itself"),
    ]:
        with h5py.File(dekko.folder / "bad.h5", "w") as file:
            store(file)
        refuses("integrate", "bad.h5", "--experiments", "in.expt", saying=saying)
