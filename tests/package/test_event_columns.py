"""Tables with an event column give the results of the same events under offsets."""

import h5py
import numpy as np
import pandas as pd
import pytest
from comparing import assert_same_bits

import dekko as package
from dekko import plot

NUMBERS = np.array([12, 2**53 + 1, 0])
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def frame(table, column="event_id"):
    return pd.DataFrame(table).assign(**{column: NUMBERS[table.event_of_rows()]})


def interleaved(table):
    return table.iloc[np.argsort(table.groupby("event_id").cumcount().values, kind="stable")]


@pytest.fixture(scope="module")
def events():
    return package.simulate_seeding(pile_up=3, events=len(NUMBERS))


def expect_numbered(found, wanted):
    assert_same_bits(found, wanted.with_entry("events/number", NUMBERS))


def test_a_data_frame_is_split_by_its_event_column(events):
    wanted = package.seed(events)
    assert "number" not in wanted["events"]
    points = frame(events["spacepoints"])
    particles = frame(events["particles"], "Event").sort_values("Event", kind="stable")
    for table in [
        points,
        points.set_index("event_id"),
        points.set_index("event_id", append=True).rename_axis(["subentry", "entry"]),
        points.rename(columns={"variance_r": "var_r", "variance_z": "var_z"}),
        {name: column.tolist() for name, column in points.items()},
    ]:
        expect_numbered(package.seed({"spacepoints": table, "particles": particles}), wanted)
    mixed = {"spacepoints": interleaved(points), "particles": particles}
    with pytest.warns(UserWarning, match="rows of event 12 are not adjacent"):
        expect_numbered(package.seed(mixed), wanted)
    title = plot.seeds(wanted, {"spacepoints": points, "particles": particles}, 2).texts[0]
    assert title.get_text().endswith("in event 2")


def test_the_variances_of_acts_count(events):
    points = {axis: events["spacepoints"][axis] for axis in "xyz"}
    found = package.seed({"spacepoints": points | {"var_z": np.full(len(points["x"]), 4)}})
    assert_same_bits(found, package.seed({"spacepoints": points}, variance_z=4))


def test_cells_and_muon_points_are_split_too():
    cells = package.simulate_topo(n_phi=32, events=3, zero_suppression=1)
    found = package.cluster(cells | {"cells": frame(cells["cells"])})
    expect_numbered(found, package.cluster(cells))
    plot.clusters(found, cells | {"cells": frame(cells["cells"])}, 2)
    muons = package.simulate_muon(events=3)
    tables = {group: frame(muons[group]) for group in ("space_points", "buckets")}
    found = package.segments(tables)
    plot.segments(found, tables, 2)
    expect_numbered(found, package.segments(muons))


def test_numbers_come_from_files_and_stand_beside_offsets(events, tmp_path):
    wanted = package.seed({"spacepoints": events["spacepoints"]})
    points = frame(events["spacepoints"])
    points.to_csv(tmp_path / "points.csv")
    expect_numbered(package.seed(tmp_path / "points.csv"), wanted)
    part = package.read_seeding(tmp_path / "points.csv", first_event=1)
    assert list(package.seed(part)["events"]["number"]) == list(NUMBERS[1:])
    one = package.seed(part | {"spacepoints": part["spacepoints"].event(1)})
    assert "number" not in one["events"]
    with h5py.File(tmp_path / "points.h5", "w") as file:
        file.create_group("spacepoints").update(dict(points))
        expect_numbered(package.seed(file), wanted)
        file["spacepoints/offsets"] = events["spacepoints"].offsets
        expect_numbered(package.seed(file), wanted)
    expect_numbered(package.seed({"spacepoints": events["spacepoints"] | {"evt": NUMBERS}}), wanted)


def test_copies_of_a_table_keep_its_events(events):
    points = events["spacepoints"]
    wanted = package.seed({"spacepoints": points})
    for table in [
        points.copy(),
        package.Table(points),
        points | {"z": points["z"] + 0},
        {"note": points["z"]} | points,
    ]:
        assert_same_bits(package.seed({"spacepoints": table}), wanted)


def test_what_is_ambiguous_is_refused(events):
    points = dict(frame(events["spacepoints"]))
    n = len(points["x"])
    for change, saying in [
        ({"event": points["event_id"]}, "both event_id and event could be"),
        ({"event_id": np.full(n, 0.5)}, "not an exact int64"),
        ({"event_id": points["event_id"][1:]}, f"but event_id has {n - 1}"),
        ({"run": np.arange(n)}, "event 12 is in the runs 0 and 1"),
        ({"offsets": [0, n]}, f"has both 12 and {NUMBERS[1]} in event 0 of offsets"),
        ({"var_r": np.zeros(n)}, "has both var_r and variance_r"),
    ]:
        with pytest.raises(ValueError, match=saying):
            package.seed({"spacepoints": points | change})
    with pytest.raises(ValueError, match="/particles: needs an event column"):
        package.seed(events | {"spacepoints": points})
    with pytest.raises(ValueError, match="/particles: needs offsets"):
        package.seed(events | {"particles": frame(events["particles"])})


def test_seeding_warns_as_the_program_does(events):
    metres = {axis: events["spacepoints"][axis] / 1000 for axis in "xyz"}
    with pytest.warns(UserWarning, match="lengths are in mm"):
        package.seed({"spacepoints": metres})
    with pytest.warns(UserWarning, match="limits them to 2"):
        package.seed(events, max_seeds_per_spm=3, max_seeds_per_spm_conf=2)


def test_columns_that_uproot_has_read(dekko, events):
    uproot = pytest.importorskip("uproot")
    points = frame(events["spacepoints"])
    points = points.rename(columns={"variance_r": "var_r", "variance_z": "var_z"})
    with uproot.recreate(dekko.folder / "spacepoints.root") as file:
        file.mktree("spacePoints", dict(points.dtypes))
        file["spacePoints"].extend({name: column.values for name, column in points.items()})
    columns = uproot.open(dekko.folder / "spacepoints.root")["spacePoints"].arrays(library="np")
    wanted = package.seed({"spacepoints": events["spacepoints"]})
    expect_numbered(package.seed({"spacepoints": columns}), wanted)
