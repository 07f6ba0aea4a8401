"""A mapping is checked, and an option file is read, as the program does it."""

import h5py
import numpy as np
import pytest
from comparing import assert_same_bits

import dekko as package


@pytest.mark.parametrize("events", [None, [0, 1, 0]])
@pytest.mark.parametrize("unit", ["cm", np.bytes_("cm"), [b"cm"]])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_units_of_an_open_file_count(tmp_path, events, unit):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        for name in "xyz":
            file.create_dataset(f"spacepoints/{name}", data=[3.0, 7, 11]).attrs["units"] = "mm"
        if events:
            file["spacepoints/event"] = events
        assert package.seed(file)["events"]["n_accepted"].sum() == 3
        file["spacepoints/z"][...] = 500
        file["spacepoints/z"].attrs["units"] = unit
        assert package.seed(file)["events"]["n_accepted"].sum() == 0
        file["spacepoints/z"].attrs["units"] = "GeV"
        with pytest.raises(ValueError, match="/spacepoints/z: has units 'GeV', but must be in mm"):
            package.seed(file)


def test_near_names_draw_one_warning(recwarn):
    data = package.simulate_seeding(pile_up=2)
    points = data["spacepoints"].copy()
    points["Variance_R"] = points.pop("variance_r")
    finder = package.SeedFinder()
    for _ in range(2):
        finder({"spacepoints": points, "particle": data["particles"]})
    assert [str(warning.message) for warning in recwarn] == [
        "/spacepoints/Variance_R is not read; did you mean variance_r?",
        "/particle is not read; did you mean particles?",
    ]


def test_a_grid_stands_for_cells_and_links(dekko):
    dekko("simulate", "topo", "--n-phi", 32, "--pile-up", 5, "-o", "in.h5")
    dekko("cluster", "in.h5", "-o", "out.h5")
    tables = package.load(dekko.folder / "in.h5")
    assert "geometry/cells" not in tables
    wanted = package.load(dekko.folder / "out.h5")
    assert len(wanted["clusters"]["energy"]) > 0
    assert_same_bits(package.cluster(tables), wanted)


def test_an_option_file_of_the_program(tmp_path):
    path = tmp_path / "run.toml"
    path.write_text('[cluster]\nmax-memory = "2GiB"\ngeometry = "a.h5"\ntime-cut = true\n')
    assert package.read_options(path, "cluster") == {
        "max_memory": "2GiB",
        "geometry": tmp_path / "a.h5",
        "time_cut": True,
    }
