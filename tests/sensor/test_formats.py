"""The same image gives the same frames however it is saved; a bad file is refused by its cause."""

import h5py
import numpy as np
import pytest
import tifffile

STACK = np.random.default_rng(2).integers(0, 128, (3, 130, 350))
TYPES = ["u1", "i1", "<u2", ">i2", ">u4", "<i4", "<i8", ">u8", "<f2", ">f2", "<f4", ">f4", ">f8"]


def assert_reads_as(dekko, name, values):
    with h5py.File(dekko.folder / "plain.h5", "w") as file:
        file["photo"] = values.astype("f8")
    dekko("sensor", "plain.h5", "--seed", 1, "-o", "expected.h5")
    # The small memory cuts each frame into bands.
    for memory in ("1GiB", "1MiB"):
        dekko("sensor", name, "--seed", 1, "-o", "out.h5", "--max-memory", memory)
        assert dekko.datasets("out.h5") == dekko.datasets("expected.h5")


def fits_unit(first_cards, values=None, **keywords):
    shape = () if values is None else values.shape
    bits = 8 if values is None else values.itemsize * (-8 if values.dtype.kind == "f" else 8)
    axes = {f"NAXIS{i + 1}": n for i, n in enumerate(reversed(shape))}
    cards = {**first_cards, "BITPIX": bits, "NAXIS": len(shape), **axes, **keywords}
    lines = [f"{k:8}= {v}" if k == "XTENSION" else f"{k:8}= {v:>20}" for k, v in cards.items()]
    header = "".join(line.ljust(80) for line in [*lines, "END"]).encode()
    data = b"" if values is None else values.tobytes()
    return header + b" " * (-len(header) % 2880) + data + bytes(-len(data) % 2880)


PRIMARY = {"SIMPLE": "T"}


@pytest.mark.parametrize("kind", TYPES)
def test_any_type_of_number(dekko, kind):
    np.save(dekko.folder / "in.npy", STACK.astype(kind))
    assert_reads_as(dekko, "in.npy", STACK)
    with h5py.File(dekko.folder / "in.h5", "w") as file:
        file.create_dataset("photo", data=STACK.astype(kind), compression="gzip")
    assert_reads_as(dekko, "in.h5", STACK)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("values", [STACK / 3, STACK[0] / 3], ids=["stack", "image"])
def test_npy_in_fortran_order(dekko, version, values):
    with open(dekko.folder / "IN.DAT", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(values), version)
    assert_reads_as(dekko, "IN.DAT", values)


@pytest.mark.parametrize(
    ("kind", "layout"),
    [
        ("u1", {}),
        ("u2", {"rowsperstrip": 7, "compression": "zlib", "predictor": True}),
        ("i2", {"byteorder": ">", "tile": (32, 48)}),
        ("u4", {"bigtiff": True}),
        ("f4", {"imagej": True, "photometric": None}),
        ("f8", {"bigtiff": True, "byteorder": ">", "tile": (16, 16), "compression": "zlib"}),
    ],
)
def test_tiff(dekko, kind, layout):
    layout = {"photometric": "minisblack", **layout}
    if layout.get("imagej"):
        layout["metadata"] = {"axes": "TYX"}
    tifffile.imwrite(dekko.folder / "in.tif", STACK.astype(kind), **layout)
    assert_reads_as(dekko, "in.tif", STACK)


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (fits_unit(PRIMARY, STACK.astype(">f4")), STACK),
        (fits_unit(PRIMARY, (STACK[0] / 3).astype(">f8")), STACK[0] / 3),
        (fits_unit(PRIMARY, (STACK * 500 - 32768).astype(">i2"), BZERO=32768), STACK * 500),
        (fits_unit(PRIMARY, STACK[None].astype(">i4"), BSCALE=0.25), STACK / 4),
        (
            fits_unit(PRIMARY)
            + fits_unit({"XTENSION": "'IMAGE   '"}, STACK.astype("u1"), PCOUNT=0, GCOUNT=1),
            STACK,
        ),
    ],
    ids=["cube", "double", "unsigned", "scaled", "extension"],
)
def test_fits(dekko, content, values):
    (dekko.folder / "in[1].fits").write_bytes(content)
    assert_reads_as(dekko, "in[1].fits", values)


def test_fits_keeps_a_subnormal_mean_which_draws_a_word(dekko):
    values = np.full((20, 20), 1e-40, ">f4")
    (dekko.folder / "in.fits").write_bytes(fits_unit(PRIMARY, values))
    np.save(dekko.folder / "in.npy", values)
    for kind in ("fits", "npy"):
        dekko("sensor", f"in.{kind}", "--dark", 5, "--seed", 1, "-o", f"{kind}.h5")
    assert dekko.datasets("fits.h5") == dekko.datasets("npy.h5")


def write_pages(path, *pages):
    with tifffile.TiffWriter(path) as file:
        for page in pages:
            file.write(page)


def write_npy(path, values):
    with open(path, "wb") as file:
        np.save(file, values)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["photo"] = STACK


IMAGE = STACK[0].astype("u1")
BAD_FILES = {
    "is in colour": lambda p: tifffile.imwrite(p, np.zeros((4, 4, 3), "u1"), photometric="rgb"),
    "unequal pages": lambda p: write_pages(p, IMAGE, IMAGE[1:]),
    "page 1 is 350 x 130 float32": lambda p: write_pages(p, IMAGE, IMAGE.astype("f4")),
    "untyped 64": lambda p: write_pages(p, IMAGE.astype("c8")),
    "ImageJ stack of 3": lambda p: tifffile.imwrite(
        p, IMAGE, description="ImageJ=1.53\nimages=3\n", metadata=None
    ),
    "2 or more dimensions": lambda p: write_npy(p, np.ones(4)),
    "empty axis": lambda p: write_npy(p, np.ones((0, 4))),
    "'<c8'": lambda p: write_npy(p, np.ones((2, 2), "c8")),
    "no plain descr": lambda p: write_npy(p, np.zeros((2, 2), "f4,f4")),
    "has no image": lambda p: p.write_bytes(fits_unit(PRIMARY)),
    "[0, 0, 1] is not finite": lambda p: p.write_bytes(
        fits_unit(PRIMARY, np.array([[1, 7]], ">i2"), BLANK=7)
    ),
    "is not an HDF5, NPY, NPZ, TIFF, PNG or FITS file": lambda p: p.write_bytes(b""),
    "No such file": lambda p: None,
    "not a regular file": lambda p: p.mkdir(),
}


@pytest.mark.parametrize("saying", BAD_FILES)
def test_refuses_a_bad_file(dekko, saying):
    BAD_FILES[saying](dekko.folder / "in")
    dekko.refuses("sensor", "in", saying=["in: ", saying])


@pytest.mark.parametrize("share", [0.001, 0.4, 0.9])
@pytest.mark.parametrize(
    "write",
    [
        write_hdf5,
        lambda p: write_npy(p, STACK),
        lambda p: write_pages(p, IMAGE, IMAGE, IMAGE),
        lambda p: p.write_bytes(fits_unit(PRIMARY, STACK.astype(">i2"))),
    ],
    ids=["hdf5", "npy", "tiff", "fits"],
)
def test_refuses_a_truncated_file(dekko, write, share):
    path = dekko.folder / "in"
    write(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    dekko.refuses("sensor", "in", saying="truncated")
