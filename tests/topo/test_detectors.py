"""Detectors and tables unlike ATLAS's, judged by the showers that were put in and by invariance."""

import h5py
import numpy as np
import pytest
from calorimeter import cluster, group, load, save, simulate, without

WALL_Z = 3500.0


def wall(n, x0=0.0, y0=0.0):
    """n x n crystals of 25 mm around (x0, y0), with no more columns than are required."""
    i, j = np.divmod(np.arange(n * n), n)
    near = np.maximum(abs(i[:, None] - i), abs(j[:, None] - j)) == 1
    cells = {"x": x0 + 25 * (i - (n - 1) / 2), "y": y0 + 25 * (j - (n - 1) / 2)}
    cells |= {"z": WALL_Z + 0 * i, "id": 4 + 256 * np.arange(n * n)}
    cells |= dict.fromkeys(("sampling", "volume", "flags"), 0 * i)
    return {f"geometry/cells/{name}": values for name, values in cells.items()} | {
        "geometry/samplings/name": ["wall"],
        "geometry/samplings/calorimeter": ["ECAL"],
        "geometry/neighbours/offsets": np.append(0, np.cumsum(near.sum(1))),
        "geometry/neighbours/cell": np.nonzero(near)[1],
        "geometry/noise/offsets": [0, n * n],
        "geometry/noise/sigma": np.full(n * n, 5.0),
    }


def with_shower(data, x, y, energy=20000):
    share = np.exp(-np.hypot(data["geometry/cells/x"] - x, data["geometry/cells/y"] - y) / 20)
    return data | {"cells/offsets": [0, len(share)], "cells/energy": energy * share / share.sum()}


def with_angles(data):
    x, y, z = (data[f"geometry/cells/{name}"] for name in "xyz")
    with np.errstate(divide="ignore"):
        eta = np.arcsinh(z / np.hypot(x, y))
    return data | {"geometry/cells/eta": eta, "geometry/cells/phi": np.arctan2(y, x)}


def run(dekko, data, *options):
    """The output, and the warnings."""
    save(dekko.folder / "in.h5", data)
    said = dekko("cluster", "in.h5", *options, "-o", "result.h5").stderr
    return load(dekko.folder / "result.h5"), said


def refused(dekko, data, saying):
    save(dekko.folder / "in.h5", data)
    dekko.refuses("cluster", "in.h5", saying=saying)


@pytest.mark.parametrize(("n", "x0"), [(15, 0), (16, 0), (15, 7)])
def test_a_shower_has_its_own_direction_at_any_distance_from_the_axis(dekko, n, x0):
    for x, y in [(10, 5), (-60, 30), (0, -12.5)]:
        out, said = run(dekko, with_shower(wall(n, x0), x, y))
        found, part = group(out, "clusters"), group(out, "cluster_samplings")
        assert not said and found["energy"] == pytest.approx([20000], rel=0.01)
        radius = WALL_Z / np.sinh(found["eta"])
        assert radius * np.exp(1j * found["phi"]) == pytest.approx([complex(x, y)], abs=1.5)
        assert found["et"] == pytest.approx(found["energy"] * radius / np.hypot(radius, WALL_Z))
        for name in ("eta", "phi"):
            assert found[f"first_{name}"] == pytest.approx(found[name], rel=1e-6)
            assert part[name] == found[name]


def test_a_shower_on_the_axis_stays_whatever_eta_its_cell_has(dekko):
    data = with_angles(with_shower(wall(9), 0, 0))
    front = {"eta_min": [-2, 2], "eta_max": [2, np.inf], "r": [1000, 0], "z": [0, WALL_Z - 100]}
    data |= {f"geometry/front/{name}": values for name, values in front.items()}
    expected = cluster(dekko, data)
    found = group(load(dekko.folder / "result.h5"), "clusters")
    assert found["energy"] == pytest.approx([20000])
    assert (found["eta"], found["center_lambda"]) == (20, 100)
    for eta in (1e11, 100, 7, 0, np.nan):
        data["geometry/cells/eta"][40] = eta
        assert cluster(dekko, data) == expected


def test_angles_must_agree_with_the_positions(dekko):
    data = with_angles(with_shower(wall(9, 700, -700), 700, -700))
    eta, phi = data["geometry/cells/eta"], data["geometry/cells/phi"]
    given = run(dekko, data)[0]
    turned = run(dekko, data | {"geometry/cells/phi": phi + 2 * np.pi})[0]
    derived = run(dekko, without(data, "geometry/cells/eta", "geometry/cells/phi"))[0]
    for name in ("clusters/et", "clusters/eta", "clusters/phi"):
        assert derived[name] == pytest.approx(given[name]) == turned[name]
    for column, values in [
        ("eta", 2 * np.arctan(np.exp(-eta))),
        ("eta", -eta),
        ("eta", np.nan * eta),
        ("phi", np.degrees(phi)),
        ("phi", phi + np.pi),
        ("phi", np.inf * phi),
    ]:
        name = f"geometry/cells/{column}"
        refused(dekko, data | {name: values}, [f"in.h5: /{name}, row 0", "x, y and z give"])
    refused(dekko, data | {f"geometry/cells/{c}": 0 * eta for c in "xyz"}, "/eta, row 0")


def test_links_without_kinds_give_the_clusters_of_the_true_kinds(dekko):
    data = simulate(dekko)
    # The samplings' rows need not go by depth.
    data["geometry/cells/sampling"] = 6 - data["geometry/cells/sampling"]
    data |= {name: v[::-1] for name, v in data.items() if name.startswith("geometry/samplings")}
    name = "geometry/neighbours/kind"
    half = np.where(np.arange(len(data[name])) % 2, data[name], 0)
    for options in ([], ["--neighbours=all3d"]):
        expected = cluster(dekko, data, *options)
        assert cluster(dekko, without(data, name), *options) == expected
        for kinds in (half, *(np.full_like(half, filler) for filler in (0, 0x10, 0x1000))):
            assert cluster(dekko, data | {name: kinds}, *options) == expected
    refused(dekko, data | {name: np.full_like(half, 0x200)}, ["/kind", "never followed"])
    assert "one cell" in run(dekko, data | {name: 0 * half + 0x40}, "--neighbours=all2d")[1]
    assert "crosstalk has no" in run(dekko, without(data, name), "--time-cut", "--crosstalk")[1]


def test_a_column_that_names_the_cells_is_never_passed_over(dekko):
    data = with_shower(wall(9, 700), 700, 30)
    ids = data["geometry/cells/id"][::-1]
    for name, values in [
        ("cellID", ids),
        ("detector_key", ids.astype(np.uint64) + np.uint64(2**63)),
        ("channel", ids.astype(float)),
        ("ID", ids.astype("S8")),
    ]:
        refused(dekko, data | {f"cells/{name}": values}, [f"in.h5: /cells/{name}:", "call it id"])
    more = {"cells/ieta": ids % 9, "cells/truth": 0.9 * data["cells/energy"]}
    assert "not read: ieta, truth" in run(dekko, data | more)[1]
    by_id = data | more | {"cells/id": ids, "cells/cellID": ids}
    assert not run(dekko, by_id)[1]
    assert "did you mean status?" in run(dekko, by_id | {"cells/Status": 0 * ids})[1]


def test_energies_or_noise_in_gev_draw_a_warning(dekko):
    def in_gev(data, *names):
        return data | {name: data[name] / 1000 for name in names}

    energy, sigma = "cells/energy", "geometry/noise/sigma"
    detectors = [simulate(dekko), simulate(dekko, "--zero-suppression=3")]
    for data in [*detectors, with_shower(wall(9, 700), 700, 0)]:
        assert not run(dekko, data)[1]
        for names, words in [
            ([energy, sigma], "the energies and the noise look like GeV"),
            ([energy], "the energies look like GeV"),
            ([sigma], "the noise looks like GeV"),
        ]:
            said = run(dekko, in_gev(data, *names), "--batch-size=1", "--moments=false")[1]
            assert words in said and said.count("\n") == 1
    assert not run(dekko, in_gev(data, energy, sigma), "--split-energy=0.5")[1]
    noise_alone = simulate(dekko, "--photons=0", "--pions=0", "--jets=0")
    assert not run(dekko, noise_alone)[1]


@pytest.mark.parametrize("units", ["GeV", "[GeV]", "(gev)"])
def test_energies_that_are_labelled_gev_are_converted(dekko, units):
    data = with_shower(wall(9, 700), 700, 0)
    in_gev = np.round(data["cells/energy"] / 1000 * 256) / 256
    wanted = cluster(dekko, data | {"cells/energy": 1000 * in_gev})
    save(dekko.folder / "in.h5", data | {"cells/energy": in_gev})
    with h5py.File(dekko.folder / "in.h5", "a") as file:
        file["cells/energy"].attrs["units"] = units
    dekko("cluster", "in.h5", "-o", "out.h5")
    assert dekko.datasets("out.h5") == wanted


def test_a_bad_cell_is_as_if_unlisted_unless_it_is_predicted(dekko):
    data = with_shower(wall(9, 700), 700, 0, energy=5000)
    hot = np.arange(81) == 41
    listed = {"cells/offsets": [0, 80], "cells/cell": np.flatnonzero(~hot)}
    expected = cluster(dekko, data | listed | {"cells/energy": data["cells/energy"][~hot]})
    rest = data["cells/energy"][~hot].sum()
    data["cells/energy"][hot] = 100_000
    bad, predicted = (data | {"cells/status": bits * hot} for bits in (1, 3))
    assert cluster(dekko, bad) == expected
    assert cluster(dekko, predicted, "--predicted-as-good=false") == expected
    atlas = dekko.root / "examples/options/atlas.toml"
    for out, _ in (run(dekko, bad, "--config", atlas), run(dekko, predicted)):
        assert out["clusters/energy"].sum() == pytest.approx(rest + 100_000, abs=100)


def test_times_that_do_not_suit_the_time_cut_draw_a_warning(dekko):
    data = simulate(dekko)
    data["cells/time"] = np.round(8 * data["cells/time"]) / 8
    expected = cluster(dekko, data, "--time-cut")["members/cell"]
    late = data | {"cells/time": data["cells/time"] + 12}
    assert "is 12 ns" in run(dekko, late, "--time-cut")[1]
    out, said = run(dekko, late, "--time-cut", "--time-offset=12")
    assert not said and out["members/cell"].tobytes() == expected[2]
    assert "no cell has a measured time" in run(dekko, without(data, "cells/time"), "--time-cut")[1]


def test_moments_that_lack_their_input_are_named(dekko):
    data = with_shower(wall(9, 700), 700, 0)
    save(dekko.folder / "in.h5", data)
    summary = dekko("cluster", "in.h5", "-o", "result.h5").stdout
    assert all(name in summary for name in ("center_lambda", "densities", "eng_frac_em"))
    said = run(dekko, data | {"geometry/cells/volume": np.arange(81) - 2})[1]
    assert "volume is not positive in 3 of 81 cells" in said
