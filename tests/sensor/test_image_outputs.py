"""astropy, tifffile and NumPy read back exactly what an HDF5 output holds."""

import h5py
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from astropy.wcs import WCS

SCENE = np.random.default_rng(5).uniform(0, 7e4, (2, 3, 130, 350)).astype("f4")
READERS = {
    "out.fits": fits.getdata,
    "out.FITS.fz": fits.getdata,
    "out.tif": tifffile.imread,
    "out.ome.tiff": tifffile.imread,
    "out.npy": np.load,
}
pytestmark = pytest.mark.filterwarnings("error::astropy.utils.exceptions.AstropyWarning")


def stored(dekko, name):
    with h5py.File(dekko.folder / "out.h5") as file:
        return file[name][()]


@pytest.mark.parametrize(
    ("image", "flags"),
    [("codes", ["--read-noise", 3]), ("counts", ["--mode", "counting", "--scale", 6e4])],
)
def test_every_format_holds_the_frames_of_hdf5(dekko, image, flags):
    np.save(dekko.folder / "in.npy", SCENE)
    run = ("sensor", "in.npy", "--seed", 1, *flags)
    dekko(*run, "-o", "out.h5")
    for name, read in READERS.items():
        dekko(*run, "--max-memory", "1MiB", "-o", name, threads=1)
        found = read(dekko.folder / name)
        wanted = stored(dekko, image).reshape(SCENE.shape if ".fz" not in name else (6, 130, 350))
        np.testing.assert_array_equal(found, wanted, name, strict=True)
        if "fits" not in name.lower():
            continue
        with fits.open(dekko.folder / name) as file:
            file.verify("exception")
            assert np.array_equal(file["DQ"].data.ravel(), stored(dekko, "flags").ravel())
            assert np.array_equal(file["FRAMES"].data["white"], stored(dekko, "frames/white"))
    assert {path.name for path in dekko.folder.iterdir()} == {"in.npy", "out.h5", *READERS}


def test_simulated_scenes_go_round_in_every_format(dekko):
    scene = ("simulate", "sensor", "--size", "40,30", "--frames", 2)
    dekko(*scene, "-o", "out.h5")
    dekko("sensor", "out.h5", "--seed", 1, "-o", "wanted.h5")
    for name, read in READERS.items():
        dekko(*scene, "-o", name)
        assert np.array_equal(read(dekko.folder / name), stored(dekko, "photo")), name
        dekko("sensor", name, "--seed", 1, "-o", "again.h5")
        assert dekko.datasets("again.h5") == dekko.datasets("wanted.h5"), name


def sky(degrees):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [degrees, -20]
    wcs.wcs.crpix, wcs.wcs.cdelt = [10.5, 20], [-1e-4, 1e-4]
    header = wcs.to_header()
    header.update(OBJECT="a long name " * 9 + "!", GAIN=9.0, BUNIT="Jy " * 40, DATAMAX=1.0)
    return header


@pytest.mark.parametrize("name", ["out.fits", "out.fits.fz"])
@pytest.mark.parametrize("chips", [0, 2])
def test_fits_keeps_the_wcs_of_each_image(dekko, name, chips):
    image, headers = SCENE[0, 0, :30, :40], [sky(10), sky(11)][: max(chips, 1)]
    units = [fits.PrimaryHDU(image, headers[0])]
    if chips:
        units = [fits.PrimaryHDU(), *(fits.ImageHDU(image, cards, "SCI") for cards in headers)]
    fits.HDUList(units).writeto(dekko.folder / "in.fits", checksum=True)
    camera = ("--gain", 2, "--read-noise", "3,4", "--black-level", 90, "--full-well", 1000)
    dekko("sensor", "in.fits", *camera, "--seed", 7, "-o", name)
    dekko("sensor", "in.fits", *camera, "--seed", 7, "-o", "out.h5")
    with fits.open(dekko.folder / name, checksum=True) as file:
        found = [unit for unit in file if unit.name in ("PRIMARY", "SCI") and unit.shape]
        assert np.array_equal([unit.data for unit in found], stored(dekko, "codes"))
        assert any("dekko read-noise = 3,4" in unit.header.get("HISTORY", []) for unit in file)
        for unit, header in zip(found, headers, strict=True):
            assert WCS(unit.header).wcs.compare(WCS(header).wcs)
            wanted = {"GAIN": 2, "RDNOISE": 5, "SATURATE": 590, "SEED": 7, "BUNIT": "adu"}
            wanted |= {"OBJECT": header["OBJECT"], "DATAMAX": None}
            assert {key: unit.header.get(key) for key in wanted} == wanted


def test_a_part_of_a_cube_does_not_take_the_whole_cubes_wcs(dekko):
    fits.writeto(dekko.folder / "in.fits", SCENE[0], sky(10))
    said = dekko("sensor", "in.fits", "--part", "1/2", "-o", "out.fits").stderr
    assert "cards are left out" in said
    header = fits.getheader(dekko.folder / "out.fits")
    assert (header["NAXIS3"], header.get("CRVAL1")) == (2, None)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_tiff_keeps_the_axes_and_the_size_of_a_pixel(dekko, kind):
    told = {"unit": "nm", "spacing": 500, "finterval": 2}
    if kind == "ome":
        told = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 0.5}
        told |= {"TimeIncrement": 2000, "TimeIncrementUnit": "ms"}
    layout = {kind: True, "resolution": (1 / 100, 1 / 250), "photometric": "minisblack"}
    tifffile.imwrite(dekko.folder / "in.tif", SCENE, metadata={"axes": "TZYX", **told}, **layout)
    for name in "out.tif", "out.ome.tif":
        dekko("sensor", "in.tif", "-o", name)
        with tifffile.TiffFile(dekko.folder / name) as file:
            assert (file.series[0].axes, file.series[0].shape) == ("TZYX", SCENE.shape)
            if file.is_ome:
                pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
                found = [*(pixels[f"PhysicalSize{a}"] for a in "XYZ"), pixels["TimeIncrement"]]
            else:
                found = [1 / pixels for pixels in file.pages[0].resolution]
                found += [file.imagej_metadata[key] for key in ("spacing", "finterval")]
        assert found == pytest.approx([0.1, 0.25, 0.5, 2])


def test_a_users_text_stays_text_in_every_header(dekko):
    name = "é'<b>&\nimages=9\n" + "END".ljust(80) + ".npy"
    np.save(dekko.folder / name, SCENE[0, 0])
    for output, read in READERS.items():
        dekko("sensor", name, "--dark-map", name, "-o", output)
        assert read(dekko.folder / output).size == SCENE[0, 0].size
    with tifffile.TiffFile(dekko.folder / "out.tif") as file:
        spelt = file.imagej_metadata["dekko.dark-map"]
    assert spelt.encode().decode("unicode_escape").encode("latin1").decode() == name
    with tifffile.TiffFile(dekko.folder / "out.ome.tiff") as file:
        assert spelt in tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Description"]


def test_columns_picks_the_image_and_a_failure_keeps_the_earlier_file(dekko):
    np.save(dekko.folder / "in.npy", SCENE[0])
    dekko("sensor", "in.npy", "--seed", 1, "-o", "out.h5")
    dekko("sensor", "in.npy", "--seed", 1, "--columns", "flags", "-o", "out.npy")
    np.save(dekko.folder / "bad.npy", SCENE[0] * [[[1]], [[1]], [[-1]]])
    dekko("simulate", "sensor", "--scene", "emva", "--size", "8,8", "-o", "series.h5")
    before = set(dekko.folder.iterdir())
    for saying, arguments in {
        "is negative": ["bad.npy", "--batch-size", 1],
        "leaves no image": ["in.npy", "--columns", "frames"],
        "need an HDF5 output": ["series.h5", "--emva"],
    }.items():
        assert saying in dekko("sensor", *arguments, "-o", "out.npy", status=2).stderr
    assert set(dekko.folder.iterdir()) == before
    assert np.array_equal(np.load(dekko.folder / "out.npy"), stored(dekko, "flags"))
