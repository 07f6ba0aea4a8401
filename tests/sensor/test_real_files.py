"""Real pictures give the values that their writers mean, and maps come from any format."""

import bz2
import gzip
import struct
import zlib

import h5py
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

STACK = np.random.default_rng(2).integers(0, 256, (6, 40, 50)).astype("u2")
IMAGE = STACK[0].astype("u1")
GREY = {"photometric": "minisblack"}


def frames(dekko, *arguments):
    dekko("sensor", *arguments, "--seed", 1, "-o", "out.h5", threads=1)
    with h5py.File(dekko.folder / "out.h5") as file:
        return file["codes"][()]


def frames_of(dekko, images, *flags):
    with h5py.File(dekko.folder / "plain.h5", "w") as file:
        file.update({name: np.asarray(values, "f8") for name, values in images.items()})
    return frames(dekko, "plain.h5", *flags)


def pages(*each):
    def write(path):
        with tifffile.TiffWriter(path) as file:
            for values, tags in each:
                file.write(values, **tags)

    return write


def tiff(values, **tags):
    return lambda path: tifffile.imwrite(path, values, **tags)


def plain_tiff(data, bits, *more):
    """One directory of IMAGE's size, before which stand the data."""
    rows, columns = IMAGE.shape
    size = rows * -(-columns * bits // 8)
    short = {256: columns, 257: rows, 258: bits, 259: 1, 262: 1, 273: 8, 278: rows, 279: size}
    tags = [*((tag, 3, 1, value) for tag, value in short.items()), *more]
    directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *t) for t in tags)
    content = b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory + bytes(4)
    return lambda path: path.write_bytes(content)


def stk(planes):
    return plain_tiff(STACK.astype("<u2").tobytes() + bytes(240), 16, (33629, 5, planes, 8))


def packed(values, bits):
    single = (values[..., None] >> np.arange(bits)[::-1] & 1).reshape(len(values), -1)
    return plain_tiff(np.packbits(single, axis=1).tobytes(), bits)


def ome_set(path):
    """A file for each of two channels, of which the second is given under another name."""
    planes = "".join(
        f'<TiffData FirstC="{c}" FirstT="{t}" IFD="{t}" PlaneCount="1">'
        f'<UUID FileName="c{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(2)
        for t in range(3)
    )
    for c, name in enumerate([path.with_name("c0.ome.tif"), path]):
        text = (
            f"<?xml version='1.0'?><!-- <Pixels> --><OME UUID='urn:uuid:{c}'><Image Name='a>b'>"
            f'<Pixels DimensionOrder="XYCZT" SizeC="2" SizeZ="1" SizeT="3">{planes}</Pixels>'
            "</Image></OME>"
        )
        tifffile.imwrite(name, STACK[c::2], description=text, metadata=None, **GREY)


def units(*each):
    return lambda path: fits.HDUList([fits.PrimaryHDU(), *each]).writeto(path)


def named(values, name):
    return fits.ImageHDU(values, name=name)


def through(save, *values, **options):
    def write(path):
        with open(path, "wb") as file:
            save(file, *values, **options)

    return write


def then(write, change):
    def both(path):
        write(path)
        path.write_bytes(change(path.read_bytes()))

    return both


def png(values, **options):
    return lambda path: Image.fromarray(values).save(path, "PNG", **options)


def interlaced_png(path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in IMAGE[y::dy, x::dx]]
    head = b"IHDR" + struct.pack(">IIBBBBB", *IMAGE.shape[::-1], 8, 0, 0, 0, 1)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(head) + chunk(data) + chunk(b"IEND"))


def compressed_in_four_axes(path):
    units(fits.CompImageHDU(STACK))(path)
    with fits.open(path, "update", disable_image_compression=True) as file:
        file[1].header.update(ZNAXIS=4, ZNAXIS3=3, ZNAXIS4=2, ZTILE4=1)


def in_two_streams(pack):
    return lambda data: pack(data[:999]) + pack(data[999:])


RAMP = np.arange(256, dtype="u2") * 257
HYPER = STACK.reshape(2, 3, 40, 50)
CUBE = units(named(STACK, "SCI"))
PICTURES = {
    "gzip": (then(CUBE, in_two_streams(gzip.compress)), STACK),
    "bzip2": (then(CUBE, in_two_streams(bz2.compress)), STACK),
    "packed TIFF": (then(tiff(STACK, **GREY), bz2.compress), STACK),
    "SCI after DQ": (units(named(IMAGE * 0, "DQ"), named(IMAGE, "SCI"), named(STACK, "X")), IMAGE),
    "mask first": (units(named(IMAGE * 0, "MASK"), named(IMAGE, "IMAGE")), IMAGE),
    "4 axes of FITS": (units(named(HYPER, "")), STACK),
    "4 compressed axes": (compressed_in_four_axes, STACK),
    "4 Fortran axes": (through(np.save, np.asfortranarray(HYPER)), STACK),
    "NPZ": (through(np.savez, HYPER), STACK),
    "deflated NPZ": (through(np.savez_compressed, photo=STACK), STACK),
    "PNG": (png(IMAGE), IMAGE),
    "16-bit PNG": (png(STACK[0] * 200), STACK[0] * 200),
    "interlaced PNG": (interlaced_png, IMAGE),
    "white is zero": (tiff(STACK[0], photometric="miniswhite"), 65535 - STACK[0]),
    "grey palette": (tiff(IMAGE, colormap=np.stack([RAMP[::-1]] * 3)), 255 - IMAGE),
    "green ramp": (tiff(IMAGE, colormap=np.stack([0 * RAMP, RAMP, 0 * RAMP])), IMAGE),
    "ImageJ's LUT": (tiff(IMAGE, imagej=True, colormap=np.stack([RAMP[::-1]] * 3)), IMAGE),
    "ImageJ's signed": (
        tiff(STACK + 32768, imagej=True, metadata={"cf": 0, "c0": -32768.0, "c1": 1.0}),
        STACK,
    ),
    "ImageJ's parabola": (
        tiff(IMAGE, imagej=True, metadata={"cf": 1, "c0": 3, "c1": 2, "c2": 0.5}),
        3 + 2.0 * IMAGE + 0.5 * IMAGE * IMAGE,
    ),
    "ImageJ's one page": (tiff(STACK, imagej=True, truncate=True, byteorder=">"), STACK),
    "tifffile's one page": (tiff(STACK, truncate=True, **GREY), STACK),
    "STK": (stk(6), STACK),
    "OME set": (ome_set, STACK),
    "12 bits": (packed(STACK[0] * 16 + 5, 12), STACK[0] * 16 + 5),
    "1 bit": (packed(IMAGE % 2, 1), IMAGE % 2),
    "thumbnail first": (pages((IMAGE[::4], {"subfiletype": 1}), (IMAGE, {})), IMAGE),
    "image in a SubIFD": (
        pages((IMAGE[::4], {"subfiletype": 1, "subifds": 1}), (IMAGE, {})),
        IMAGE,
    ),
    "pyramid": (pages((IMAGE, {"subifds": 1}), (IMAGE[::4], {"subfiletype": 1})), IMAGE),
}


@pytest.fixture(scope="module")
def known():
    """The frames of values that several pictures hold."""
    return {}


@pytest.mark.parametrize("name", PICTURES)
def test_reads_what_the_writer_means(dekko, known, name):
    write, values = PICTURES[name]
    write(dekko.folder / "in")
    if id(values) not in known:
        known[id(values)] = frames_of(dekko, {"photo": values})
    assert np.array_equal(frames(dekko, "in", "--batch-size", 4), known[id(values)])


def twice(file, values):
    np.save(file, values)
    np.save(file, values)


def cut(share):
    return lambda data: data[: int(share * len(data))]


def without_its_sibling(path):
    ome_set(path)
    path.with_name("c0.ome.tif").unlink()


CHIPS = units(*(named(image, "SCI") for image in STACK[:3]))
REFUSALS = [
    (units(named(IMAGE, "SCI"), named(IMAGE[1:], "SCI")), "2 (SCI, 50 x 39); choose with hdu"),
    (units(named(IMAGE, "FLUX"), named(IMAGE, "SKY")), "choose with hdu"),
    (then(CHIPS, lambda data: data[: 2880 * 7 + 400]), "truncated"),
    (then(CUBE, lambda data: gzip.compress(data)[:-9]), "gzip stream is truncated"),
    (then(CUBE, lambda data: bz2.compress(data)[:-9]), "bzip2 stream is truncated"),
    (then(through(np.savez, STACK), cut(0.9)), "truncated"),
    (through(np.savez, light=STACK, sky=STACK), "/photo: is missing"),
    (through(np.savez, photo=HYPER, dark=HYPER.reshape(3, 2, 40, 50)), "leading axes 3 x 2"),
    (through(twice, IMAGE), "several arrays"),
    (then(png(IMAGE), cut(0.9)), "truncated"),
    (png(np.stack([IMAGE] * 3, axis=-1)), "colour"),
    (png(IMAGE, save_all=True, append_images=[Image.fromarray(~IMAGE)]), "animated"),
    (tiff(IMAGE.astype("f4"), photometric="miniswhite"), "WhiteIsZero"),
    (tiff(IMAGE > 9, photometric="miniswhite"), "mask with WhiteIsZero"),
    (tiff(IMAGE, colormap=np.stack([RAMP, RAMP[::-1], RAMP])), "in colour"),
    (tiff(IMAGE, imagej=True, metadata={"cf": 4, "c0": 1, "c1": 1}), "calibration cf=4"),
    (tiff(IMAGE, subfiletype=1), "only thumbnails"),
    (tiff(STACK, volumetric=True, tile=(2, 16, 16), **GREY), "volume of 6 planes"),
    (stk(7), "STK stack of 7"),
    (without_its_sibling, "'c0.ome.tif' is missing"),
]


@pytest.mark.parametrize(("write", "saying"), REFUSALS)
def test_refuses_what_it_would_misread(dekko, write, saying):
    write(dekko.folder / "in")
    dekko.refuses("sensor", "in", saying=["in: ", saying])


def test_an_ome_set_is_not_read_twice(dekko):
    ome_set(dekko.folder / "c1.ome.tif")
    dekko.refuses("sensor", "c0.ome.tif", "c1.ome.tif", saying="must be the only input")


def test_each_extension_is_a_chip_with_a_pattern_of_its_own(dekko):
    flat = np.full((40, 50), 1e4)
    chips = [fits.ImageHDU(flat, name="SCI", ver=n) for n in (1, 2, 3)]
    units(*chips, named(flat / 100, "ERR"))(dekko.folder / "in")
    camera = ("in", "--prnu", 0.1)
    together = frames(dekko, *camera)
    assert np.abs(np.corrcoef(together.reshape(3, -1)) - np.eye(3)).max() < 0.1
    for hdu in "2", "sci,2":
        alone = frames(dekko, *camera, "--hdu", hdu, "--first-frame", 1, "--sensor-seed", 1)
        assert np.array_equal(alone[0], together[1])
    assert len(frames(dekko, *camera, "--hdu", "all")) == 4
    assert "4 (ERR, 50 x 40) are not used" in dekko("sensor", "in", "-o", "out.h5").stderr
    dekko.refuses("sensor", "in", "--hdu", 0, saying="hdu '0' is none of its images")


def test_maps_from_any_format_are_those_of_hdf5(dekko):
    wide = np.random.default_rng(3).random((3, 150, 400))
    maps = {"dark": 9 * wide[0], "response": wide[1], "offset": 40 * wide[2] - 30}
    wanted = frames_of(dekko, {"photo": np.full((2, 1, 1), 500), **maps})
    np.save(dekko.folder / "in.npy", np.full((2, 1, 1), 500))
    np.savez(dekko.folder / "maps.npz", **maps)
    fits.writeto(dekko.folder / "dark.fits.gz", maps["dark"])
    tifffile.imwrite(dekko.folder / "flat.tif", maps["response"], rowsperstrip=8)
    for files in ["dark.fits.gz", "flat.tif", "maps.npz"], ["plain.h5"] * 3:
        flags = [f"--{name}-map={file}" for name, file in zip(maps, files, strict=True)]
        assert np.array_equal(frames(dekko, "in.npy", *flags, "--max-memory", "1MiB"), wanted)
    dekko.refuses("sensor", "plain.h5", "--dark-map", "flat.tif", saying="given with /dark")
    dekko.refuses("sensor", "flat.tif", "--dark-map", "in.npy", saying="in.npy: a map must be one")
    said = dekko("sensor", "in.npy", "--dark-map", "flat.tif", "-o", "flat.tif", status=2).stderr
    assert "would replace the input" in said


def test_negative_and_undefined_values_are_refused_zeroed_or_flagged(dekko):
    photo, response = STACK.astype("f4"), np.ones(IMAGE.shape)
    photo[1, 2, 3], photo[4, 5, 6], response[7, 8] = -5, np.inf, np.nan
    clean = {"photo": np.where((photo < 0) | np.isinf(photo), 0, photo)}
    wanted = frames_of(dekko, clean | {"response": np.nan_to_num(response)})
    np.savez(dekko.folder / "in.npz", photo=photo, response=response)
    dekko.refuses(
        "sensor", "in.npz", "--undefined", "zero", saying=["[1, 2, 3]", "option negative"]
    )
    dekko.refuses("sensor", "in.npz", "--negative", "zero", saying="option undefined")
    marks = np.zeros(STACK.shape, "u1")
    marks[1, 2, 3], marks[4, 5, 6], marks[:, 7, 8] = 32, 64, 64
    for remedy, flags in ("zero", 0 * marks), ("flag", marks):
        remedies = ("in.npz", "--negative", remedy, "--undefined", remedy, "--batch-size", 4)
        assert np.array_equal(frames(dekko, *remedies), wanted)
        with h5py.File(dekko.folder / "out.h5") as file:
            assert np.array_equal(file["flags"], flags)
    said = dekko("sensor", *remedies, "-o", "out.h5")
    assert "1 negative site, 7 undefined sites" in said.stdout + said.stderr
