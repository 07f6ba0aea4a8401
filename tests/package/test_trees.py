"""Space points and muon points in ROOT and Parquet give the results of the same plain arrays."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from comparing import assert_same_bits
from trees import (
    FORMATS,
    ak,
    as_arrow,
    command,
    flat,
    lists,
    muon_branches,
    pa,
    pq,
    read,
    refuses,
    uproot,
    write,
)

import dekko as package

NUMBERS = np.array([12, 3, 2**40, 7, 0])
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def points():
    return package.simulate_seeding(pile_up=1, events=len(NUMBERS))["spacepoints"]


@pytest.fixture(scope="module")
def wanted(points):
    return package.seed({"spacepoints": points})


def layout(points, name):
    x, y, z, r, along = (points[c] for c in ("x", "y", "z", "variance_r", "variance_z"))
    ids = np.arange(len(x), dtype="u8")
    if name == "acts":
        event = NUMBERS[points.event_of_rows()]
        return {
            "event_id": event,
            "measurement_id": ids,
            "x": x,
            "y": y,
            "z": z,
            "t": np.nan * x,
            "var_r": r,
            "var_z": along,
        }
    columns = {
        "SPx": x,
        "SPy": y,
        "SPz": z,
        "SPcovr": r,
        "SPcovz": along,
        "SPCL1_index": ids.astype("i4"),
        "CLx": y,
        "CLy": x,
        "CLz": z,
    }
    return {"event_number": NUMBERS, "run_number": NUMBERS % 2} | {
        n: lists(points, v) for n, v in columns.items()
    }


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("name", ["acts", "itk"])
def test_known_layouts_in_any_format_and_batch(tmp_path, points, wanted, kind, name):
    path = write(tmp_path / "in", layout(points, name), kind, "any name")
    for options in ({}, {"batch_size": 2}):
        found = package.seed(path, **options)
        assert_same_bits(found, wanted, ["seeds"])
        assert np.array_equal(found["events"]["number"], NUMBERS)
    part = package.seed([path, path], first_event=8, events=1)
    assert_same_bits(part, {"seeds": wanted["seeds"].event(3)})


@pytest.mark.parametrize("kind", ["rntuple", "parquet", "feather"])
def test_the_strips_of_the_itk_dump(tmp_path, kind):
    points = package.simulate_seeding(pile_up=1, events=len(NUMBERS), strips=True)["spacepoints"]
    options = {"strips": True, "r_max": 1000, "r_max_middle": 800}
    wanted = package.seed({"spacepoints": points}, **options)
    assert len(wanted["seeds"]["pt"]) > 50
    is_strip = points["volume_id"] > 9
    branches = layout(points, "itk")
    branches["SPCL2_index"] = lists(points, np.where(is_strip, 7, -1))
    for name, branch, scale in [
        ("strip_center", "SPtopStripCenterPosition", 1),
        ("outer_strip", "SPtopStripDirection", 16),
        ("inner_strip", "SPbottomStripDirection", 8),
        ("strip_separation", "SPstripCenterDistance", 1),
    ]:
        vectors = np.column_stack([points[f"{name}_{axis}"] for axis in "xyz"])[is_strip] / scale
        branches[branch] = lists(points, ak.unflatten(vectors.ravel(), 3 * is_strip))
    for branch, length in (("SPhl_topstrip", 16), ("SPhl_botstrip", 8)):
        branches[branch] = lists(points, np.full(len(is_strip), length, "f4"))
    path = write(tmp_path / "in", branches, kind)
    found = package.seed(path, batch_size=2, **options)
    assert_same_bits(found, wanted, ["seeds"])
    assert np.array_equal(found["spacepoints"]["id_2"] == 7, is_strip)
    assert_same_bits(package.seed(package.read_seeding(path), **options), wanted, ["seeds"])
    with pytest.raises(ValueError, match="SPx: must hold lists of three numbers"):
        package.seed(path, column={"strip_center": "SPx"}, **options)
    with pytest.raises(ValueError, match="has no branch for inner_strip_length"):
        package.seed(path, column={"inner_strip_length": ""}, **options)


def test_times_in_mm_from_acts_and_else_in_ns(tmp_path):
    points = package.simulate_seeding(pile_up=2, events=len(NUMBERS), time_resolution=0.03)[
        "spacepoints"
    ]
    options = {"triplet_time_chi2": 3, "variance_t": 0.03**2}
    wanted = package.seed({"spacepoints": points}, **options)
    of_acts = layout(points, "acts") | {"t": points["t"].astype("f8") * 299.792458}
    for branches in (of_acts, layout(points, "itk") | {"SPtime": lists(points, points["t"])}):
        path = write(tmp_path / "in.root", branches)
        assert_same_bits(package.seed(path, **options), wanted, ["seeds"])
        assert np.array_equal(package.read_seeding(path)["spacepoints"]["t"], points["t"])
    with pytest.raises(ValueError, match="in.root.*event 0, row 0: t = nan is no time"):
        package.seed(write(tmp_path / "in.root", layout(points, "acts")), **options)


@pytest.mark.parametrize("output", ["seeds.root", "seeds.parquet"])
def test_the_output_has_an_entry_for_each_event(tmp_path, points, wanted, output):
    path = write(tmp_path / "in.root", layout(points, "itk"))
    assert "10 events" in command("seed", path, path, "--batch-size=3", "-o", tmp_path / output)
    found = read(tmp_path / output)
    assert (
        found.event.tolist() == 2 * NUMBERS.tolist()
        and found.run.tolist() == 2 * (NUMBERS % 2).tolist()
    )
    assert found.entry.tolist() == 2 * [0, 1, 2, 3, 4]
    assert found.seeds_top.tolist() == 2 * lists(wanted["seeds"], wanted["seeds"]["top"]).tolist()
    assert_same_bits(package.load(tmp_path / output), package.seed([path, path]))


def test_any_table_by_its_branches_and_units(tmp_path, points):
    in_cm = {axis: np.round(points[axis] * 6.4) / 64 for axis in "xyz"}
    wanted = package.seed(
        {"spacepoints": {a: 10 * v for a, v in in_cm.items()} | {"offsets": points.offsets}}
    )
    path = write(
        tmp_path / "in.root", {f"p{i}": lists(points, in_cm[a]) for i, a in enumerate("xyz")}
    )
    (tmp_path / "cuts.toml").write_text(
        '[seed]\ncolumn = ["x=p0", "y=p1", "z=p2"]\nlength-unit = "cm"\n'
    )
    out = tmp_path / "out.parquet"
    for options in (
        ["--column=x=p0", "--column", "y=P1,z=p2", "--length-unit=cm"],
        ["--config", tmp_path / "cuts.toml"],
    ):
        command("seed", path, *options, "-o", out)
        assert np.array_equal(flat(read(out).seeds_weight), wanted["seeds"]["weight"])
        assert np.allclose(
            10 * flat(read(out).seeds_z_vertex), wanted["seeds"]["z_vertex"], rtol=1e-6
        )
    assert pq.read_schema(out).field("seeds_z_vertex").metadata == {b"units": b"cm"}

    table = as_arrow({axis: lists(points, values) for axis, values in in_cm.items()})
    labelled = pa.schema(field.with_metadata({"units": "cm"}) for field in table.schema)
    pq.write_table(table.cast(labelled), tmp_path / "in.parquet")
    assert_same_bits(package.seed(tmp_path / "in.parquet"), wanted, ["seeds"])


def test_awkward_arrays_and_arrow_tables_in_memory(tmp_path, points, wanted):
    columns = {name: lists(points, values) for name, values in points.items()}
    entries = ak.zip(layout(points, "itk"), depth_limit=1)
    for source in (
        entries,
        as_arrow(layout(points, "acts")),
        uproot.open(write(tmp_path / "in.root", layout(points, "acts")))["events"],
        (entries[:2], entries[2:]),
        {"spacepoints": columns},
        {"spacepoints": ak.zip(columns)},
        {"spacepoints": as_arrow(columns | {"event_id": NUMBERS})},
    ):
        assert_same_bits(package.seed(source), wanted, ["seeds"])
    with pytest.raises(ValueError, match="/spacepoints/z: its lists differ"):
        package.seed({"spacepoints": columns | {"z": lists(points, points["z"])[::-1]}})
    with pytest.raises(ValueError, match="apply to trees"):
        package.seed({"spacepoints": points}, hits="SP")


@pytest.mark.parametrize("is_digitised", [False, True])
def test_muon_points_as_acts_writes_them(tmp_path, is_digitised):
    data = package.simulate_muon(events=4)
    wanted = package.segments(data)
    path = write(tmp_path / "in.root", muon_branches(data, is_digitised), name="muonSpacePoints")
    found = package.segments(path, output=tmp_path / "out.root")
    assert len(wanted["segments"]["y0"]) > 3
    for name in ("y0", "tan_beta", "x0", "chi2"):
        assert np.allclose(found["segments"][name], wanted["segments"][name], atol=1e-6)
    assert np.array_equal(found["segment_hits"].offsets, wanted["segment_hits"].offsets)
    last = read(tmp_path / "out.root")[-1]
    hits = last.segment_hits_space_point[last.segments_hits_begin[-1] : last.segments_hits_end[-1]]
    assert hits.tolist() == wanted["segment_hits"].event(-1)["space_point"].tolist()

    command("convert", path, "-o", tmp_path / "points.h5")
    assert_same_bits(package.segments(tmp_path / "points.h5"), found)


def test_no_entries(tmp_path, points):
    for kind, name in (("ttree", "itk"), ("parquet", "acts")):
        path = write(tmp_path / "in", {n: v[:0] for n, v in layout(points, name).items()}, kind)
        for output in ("out.root", "out.parquet"):
            command("seed", path, "-o", tmp_path / output)
            assert len(read(tmp_path / output).seeds_pt) == 0


def with_entry(branch, entry, values):
    return ak.concatenate([branch[:entry], ak.Array([values]), branch[entry + 1 :]])


def test_bad_files_get_one_line_with_the_branch_and_the_entry(tmp_path, points):
    good = layout(points, "itk")
    z = good["SPz"][3].tolist()
    for kind, values, cause in (
        ("ttree", z[:-1], f"SPz, entry 3: has {len(z) - 1} values, but SPx has {len(z)}"),
        ("rntuple", [*z[:-1], np.inf], "SPz, entry 3: inf is not finite"),
        ("parquet", [*z[:-1], None], "SPz, entry 3: a value is missing"),
    ):
        path = write(tmp_path / "bad", good | {"SPz": with_entry(good["SPz"], 3, values)}, kind)
        refuses(tmp_path, "seed", path, "--batch-size=1", saying=f"{path}: {cause}")

    rows = layout(points, "acts")
    path = write(
        tmp_path / "twice.root", {name: np.tile(values, 2) for name, values in rows.items()}
    )
    refuses(
        tmp_path, "seed", path, saying=f"event_id, entry {len(rows['x'])}: event 12 has had rows"
    )
    path = write(tmp_path / "in.root", good)
    for options, saying in (
        (["--tree=hits"], "has no tree 'hits'; the option tree takes one of events"),
        (["--hits=Pixel"], "has no collection 'Pixel'; it has CL, SP"),
        (["--column=z=SPzz"], "has no branch 'SPzz'; did you mean SPz"),
        (["--column=zed=SPz"], "column must be NAME=BRANCH"),
        (["--column=z=run_number"], "run_number: has no lists"),
        (["--length-unit=GeV"], "length-unit must be"),
        (["--resume"], "resume needs an HDF5 output"),
    ):
        refuses(tmp_path, "seed", path, *options, saying=saying)
    assert "would replace the input" in command("seed", path, "-o", path, status=2)


@pytest.mark.parametrize("kind", FORMATS)
def test_damaged_files(tmp_path, points, kind):
    path = write(tmp_path / "in", layout(points, "itk"), kind)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 3])
    refuses(tmp_path, "seed", path, saying=str(path))
    rng = np.random.default_rng(0)
    for start in rng.integers(8, len(whole) - 40, 8):
        path.write_bytes(whole[:start] + rng.bytes(40) + whole[start + 40 :])
        try:
            package.seed(path, quiet=True)
        except UserWarning:
            pass  # Parquet and Arrow have no checksums by default, so values may just differ.
        except ValueError as error:
            assert str(path) in str(error) and "\n" not in str(error)


def test_the_command_leaves_other_jobs_to_the_program_and_cleans_up_after_a_signal(
    tmp_path, points
):
    python = [sys.executable, "-m", "dekko"]
    assert "backend" in subprocess.check_output([*python, "info"], text=True)
    path = write(tmp_path / "in.parquet", layout(points, "itk"), "parquet")
    job = subprocess.Popen(
        [*python, "seed", *[path] * 100, "--batch-size=1", "-o", tmp_path / "out.parquet"]
    )
    while job.poll() is None and not list(tmp_path.glob("*.partial")):
        time.sleep(0.005)
    job.terminate()
    assert job.wait() == -signal.SIGTERM and list(tmp_path.iterdir()) == [path]
