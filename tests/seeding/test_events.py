"""Event columns and event numbers: a table gives the seeds of the same events under offsets."""

import gzip

import h5py
import numpy as np
import pytest

# Neither rising nor small.
NUMBERS = np.array([12, 2**53 + 1, 0, 7])


@pytest.fixture
def tables(dekko):
    """Simulated events, with their numbers in `event_id`. Their seeds are in clean.h5."""
    dekko("simulate", "seeding", "--pile-up", 3, "--events", len(NUMBERS), "-o", "in.h5")
    found = {}
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        file["events/number"] = NUMBERS
        sizes = np.diff(file["spacepoints/offsets"])
        file["spacepoints/id"] = np.concatenate([np.arange(size) + 1 for size in sizes])
        for group in ("spacepoints", "particles"):
            found[group] = {name: values[:] for name, values in file[group].items()}
            found[group]["event_id"] = np.repeat(NUMBERS, np.diff(found[group].pop("offsets")))
    dekko("seed", "in.h5", "-o", "clean.h5")
    with h5py.File(dekko.folder / "clean.h5") as file:
        assert list(file["events/number"]) == list(NUMBERS)
        assert file["quality/n_found"][:].min() > 0
    return found


def rows(table, order):
    return {name: values[order] for name, values in table.items()}


def by_number(table):
    return rows(table, np.argsort(table["event_id"], kind="stable"))


def interleaved(points):
    """The first rows of all events, then their second rows, and so on."""
    return rows(points, np.argsort(points["id"], kind="stable"))


def renamed(table, old, new):
    return {new if name == old else name: values for name, values in table.items()}


def write_csv(path, table, line_end="\n"):
    lines = [table, *zip(*(values.tolist() for values in table.values()), strict=True)]
    text = "".join(",".join(map(str, line)) + line_end for line in lines).encode()
    path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)


def write(dekko, name, points, particles):
    if name.endswith(".h5"):
        with h5py.File(dekko.folder / name, "w") as file:
            for group, table in (("spacepoints", points), ("particles", particles)):
                file.create_group(group).update(table)
    else:
        write_csv(dekko.folder / name, points, "\r\n")
        write_csv(dekko.folder / name.replace("hits", "particles"), particles)


def expect_clean_result(dekko, source, *flags, **options):
    result = dekko("seed", source, *flags, "-o", "out.h5", **options)
    assert dekko.datasets("out.h5") == dekko.datasets("clean.h5")
    return result.stderr


@pytest.mark.parametrize("name", ["hits.csv", "hits.csv.gz", "hits.h5"])
def test_an_event_column_splits_a_table(dekko, tables, name):
    points, particles = tables["spacepoints"], by_number(tables["particles"])
    write(dekko, name, points, particles)
    assert expect_clean_result(dekko, name) == ""
    expect_clean_result(dekko, name, "--batch-size", 1)
    write(dekko, name, interleaved(points), particles)
    assert "rows of event 12 are not adjacent" in expect_clean_result(dekko, name)
    expect_clean_result(dekko, name, "--batch-size", 3)


def test_ranks_share_a_table(dekko, tables):
    write(dekko, "hits.csv", *tables.values())
    expect_clean_result(dekko, "hits.csv", "--batch-size", 1, ranks=2)


@pytest.mark.parametrize("name", ["hits.csv", "hits.csv.gz"])
def test_events_that_lie_further_apart_than_the_readers_buffer(dekko, tables, name):
    points = tables["spacepoints"]
    points["note"] = np.array([np.random.default_rng(i).bytes(800).hex() for i in points["id"]])
    assert len(points["note"]) * 1600 > 2**21
    for table in (points, interleaved(points)):
        write(dekko, name, table, tables["particles"])
        expect_clean_result(dekko, name, "--batch-size", 1)


@pytest.mark.parametrize("column", ["event", "EventID", "Event Number", "evt", "iev", "fEvent"])
def test_names_of_the_event_column(dekko, tables, column):
    for name in ("hits.csv", "hits.h5"):
        write(dekko, name, *(renamed(table, "event_id", column) for table in tables.values()))
        expect_clean_result(dekko, name)


def test_the_rows_of_a_flattened_tree(dekko, tables):
    flat = [renamed(table, "event_id", "entry") for table in tables.values()]
    write(dekko, "hits.csv", *(table | {"subentry": table["particle_id"]} for table in flat))
    expect_clean_result(dekko, "hits.csv")


def test_truth_is_joined_by_event_and_hit(dekko, tables):
    points = renamed(tables["spacepoints"], "id", "hit_id")
    truth = {name: points[name] for name in ("event_id", "hit_id", "particle_id")}
    del points["particle_id"]
    write(dekko, "hits.csv", points, tables["particles"])
    write_csv(dekko.folder / "truth.csv", rows(truth, slice(None, None, -1)))
    expect_clean_result(dekko, "hits.csv", "--batch-size", 3)
    del truth["event_id"]
    write_csv(dekko.folder / "truth.csv", truth)
    dekko.refuses("seed", "hits.csv", saying="truth.csv: has no event column, but hits.csv holds")


def test_files_of_a_directory_may_hold_several_events(dekko, tables):
    (dekko.folder / "run").mkdir()
    for name, numbers in (("event1", NUMBERS[:3]), ("event2", NUMBERS[3:])):
        parts = (rows(table, np.isin(table["event_id"], numbers)) for table in tables.values())
        write(dekko, f"run/{name}-hits.csv", *parts)
    expect_clean_result(dekko, "run", "--batch-size", 2)


def test_an_event_column_must_agree_with_offsets(dekko, tables):
    numbers = tables["spacepoints"]["event_id"]
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        del file["events"]
        file["spacepoints/event_id"] = numbers
    expect_clean_result(dekko, "in.h5", "--batch-size", 3)
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        file["spacepoints/event_id"][1] = 5
    dekko.refuses("seed", "in.h5", saying="/spacepoints/event_id: has both 12 and 5 in event 0")


def test_other_datasets_may_stand_beside_offsets(dekko, tables):
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        file.move("events/number", "spacepoints/event_number")
        file["spacepoints/hit_id"] = file["spacepoints/id"][:] + 1
        file["particles/event"] = "top pairs"
    expect_clean_result(dekko, "in.h5", "--batch-size", 3)


def test_bad_hdf5_tables(dekko, tables):
    points, particles = tables.values()
    n = len(points["x"])
    delimited = {name: values for name, values in particles.items() if name != "event_id"}
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        delimited["offsets"] = file["particles/offsets"][:]
        del file["events/number"]
        file["events/number"] = [1, 2]
    dekko.refuses("seed", "in.h5", saying="/events/number: has 2 rows, but /spacepoints has 4")
    for change, other, saying in [
        ({"event_id": points["event_id"][1:]}, particles, f"event_id: has {n - 1} rows"),
        ({"event_id": np.full(n, 0.5)}, particles, "not an exact integer"),
        ({"run": np.arange(n)}, particles, "event 12 is in the runs 0 and 1"),
        ({"z": np.where(np.arange(n) == n - 2, np.nan, 0)}, particles, f"z, row {n - 2}: is not"),
        ({"variance_r": -1.0 * (points["event_id"] == 7)}, particles, "event 7, row 0: -1 is"),
        ({}, delimited, "/particles: needs an event column"),
    ]:
        write(dekko, "bad.h5", points | change, other)
        dekko.refuses("seed", "bad.h5", saying=["bad.h5", saying])


def test_a_table_without_rows_has_no_events(dekko, tables):
    for name in ("hits.csv", "hits.h5"):
        write(dekko, name, *(rows(table, slice(0)) for table in tables.values()))
        assert "0 events" in dekko("seed", name, "-o", "out.h5").stdout


def test_explain_names_the_number(dekko, tables):
    answer = dekko("seed", "in.h5", "--explain", "3,0,1,2", "--batch-size", 2, "-o", "out.h5")
    assert "event 3 (number 7), points 0, 1, 2" in answer.stdout
