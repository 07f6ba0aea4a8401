"""Labelled units, and those of the options, are converted alike from files and from memory."""

import h5py
import numpy as np
import pandas as pd
import pytest
from comparing import assert_same_bits

import dekko as package


@pytest.fixture(scope="module")
def in_cm():
    """With values that the conversion leaves exact."""
    points = package.simulate_seeding(pile_up=2)["spacepoints"]
    columns = {axis: np.round(points[axis] * 6.4) / 64 for axis in "xyz"}
    return columns | {"variance_r": np.full(len(points["x"]), 2**-7, "f4")}


@pytest.fixture(scope="module")
def wanted(in_cm):
    return package.seed(
        {"spacepoints": {n: v * (100 if "var" in n else 10) for n, v in in_cm.items()}}
    )


@pytest.mark.parametrize(
    ("length", "area"), [("cm", "cm^2"), ("[CM]", "cm2"), ("centimeters", "cm**2"), ("", "")]
)
def test_labels_win_over_the_option(tmp_path, in_cm, wanted, length, area):
    options = {"length_unit": "m" if length else "cm"}
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["spacepoints/offsets"] = [0, len(in_cm["x"])]
        for name, values in in_cm.items():
            file.create_dataset(f"spacepoints/{name}", data=values).attrs["units"] = (
                area if "var" in name else length
            )
        assert_same_bits(package.seed(file, **options), wanted)
    assert_same_bits(package.seed(tmp_path / "in.h5", **options), wanted)


def test_csv(tmp_path, in_cm, wanted):
    pd.DataFrame(in_cm).astype(float).to_csv(tmp_path / "in.csv", index=False)
    assert_same_bits(package.seed(tmp_path / "in.csv", length_unit="cm"), wanted, ["seeds"])


def test_the_sources_of_a_virtual_dataset_must_agree(tmp_path, in_cm, wanted):
    rows = len(in_cm["x"])
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["spacepoints/offsets"] = [0, rows]
        for name, values in in_cm.items():
            layout = h5py.VirtualLayout((rows,), "f4")
            for i, part in enumerate((slice(0, 9), slice(9, rows))):
                source = file.create_dataset(f"parts/{name}{i}", data=values[part])
                source.attrs["units"] = "cm^2" if "var" in name else "cm"
                layout[part] = h5py.VirtualSource(source)
            file["spacepoints"].create_virtual_dataset(name, layout)
    assert_same_bits(package.seed(tmp_path / "in.h5"), wanted)
    with h5py.File(tmp_path / "in.h5", "r+") as file:
        file["parts/y1"].attrs["units"] = "mm"
    with pytest.raises(ValueError, match="/parts/y1: differs in its units"):
        package.seed(tmp_path / "in.h5")


def test_an_option_may_name_its_unit(in_cm):
    data = {"spacepoints": in_cm}
    found = package.seed(data, length_unit="cm", min_pt="900 MeV", r_max="10cm")
    assert_same_bits(found, package.seed(data, length_unit="cm", min_pt=0.9, r_max=100))
    with pytest.raises(ValueError, match="min-pt must be"):
        package.seed(data, min_pt="9 mm")
