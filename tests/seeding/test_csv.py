"""TrackML and ACTS CSV files, as they are written and as people save them again."""

import gzip
import random

import h5py
import pytest

BIG = 2**62 + 1  # A float64 cannot hold ids of this size.


def table(header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    return "\n".join([header, *rows]) + "\n"


@pytest.fixture
def event(dekko):
    """A simulated event's columns. Its seeds are in clean.h5."""
    dekko("simulate", "seeding", "--pile-up", 2, "-o", "in.h5")
    with h5py.File(dekko.folder / "in.h5", "r+") as file:
        del file["spacepoints/variance_r"], file["spacepoints/variance_z"]
        columns = {name: values[:].tolist() for name, values in file["spacepoints"].items()}
        columns["particles"] = {name: v[:].tolist() for name, v in file["particles"].items()}
        columns["id"] = file["spacepoints/id"] = [BIG + i for i in range(len(columns["x"]))]
    dekko("seed", "in.h5", "-o", "clean.h5")
    return columns


def hits(event):
    return table("hit_id,x,y,z,volume_id", *(event[k] for k in ("id", "x", "y", "z", "volume_id")))


def expect_clean_result(dekko, source, quality=False, number=None):
    dekko("seed", source, "-o", "out.h5")
    if number is not None:
        with h5py.File(dekko.folder / "clean.h5", "r+") as file:
            file["events/number"] = [number]
    clean = dekko.datasets("clean.h5")
    assert clean["seeds/pt"][1][0] > 50
    wanted = {k: v for k, v in clean.items() if quality or not k.startswith("quality")}
    assert dekko.datasets("out.h5") == wanted


def per_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


SAVED_FORMS = {
    "crlf and a byte-order mark": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "semicolons": lambda t: t.replace(",", ";"),
    "decimal commas": lambda t: "sep=;\n" + t.replace(",", ";").replace(".", ","),
    "tabs": lambda t: t.replace(",", "\t"),
    "aligned": lambda t: t.replace(",", "   "),
    "spaces after commas": lambda t: t.replace(",", ", "),
    "capitals": str.upper,
    "words": lambda t: t.replace("hit_id", "Hit ID"),
    "title": lambda t: 'The x and y of hits in run 7, "raw\n\n' + t,
    "empty rows and comments": lambda t: t.replace("\n", "\n\n,,,,\n# note\n"),
    "numpy header": lambda t: "# " + t,
    "quoted": per_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "trailing comma": per_line(lambda line: line + ","),
    "unparsed column": per_line(lambda line: '"a, ""b""\nc",' + line),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_same_seeds(dekko, event, form):
    (dekko.folder / "hits.csv").write_bytes(SAVED_FORMS[form](hits(event)).encode())
    expect_clean_result(dekko, "hits.csv")


@pytest.mark.parametrize(
    "header",
    [
        "measurement_id_1,x,y,z,var_r,var_z",
        "measurement_id,sp_x,sp_y,sp_z,sp_covr,sp_covz",
        "id,x,y,z,variance_r,variance_z",
        "hit_id,x,y,z,var_r,var_z",
        "Hit ID,X,Y,Z,Variance R,Variance Z",
    ],
)
def test_all_names_of_ids_and_variances(dekko, event, header):
    n = len(event["x"])
    columns = (event[k] for k in ("id", "x", "y", "z"))
    (dekko.folder / "points.csv").write_text(table(header, *columns, [0.5] * n, [4] * n))
    dekko("seed", "in.h5", "--variance-r", 0.5, "--variance-z", 4, "-o", "clean.h5")
    expect_clean_result(dekko, "points.csv")


def test_any_optional_column_may_stand_alone(dekko, event):
    columns = [event[k] for k in ("x", "y", "z", "volume_id")]
    text = table("x,y,z,volume_id,variance_z", *columns, [4] * len(event["x"]))
    (dekko.folder / "points.csv").write_text(text)
    dekko("seed", "in.h5", "--variance-z", 4, "--variance-r", 1, "--volumes", 8, "-o", "clean.h5")
    dekko("seed", "points.csv", "--variance-r", 1, "--volumes", 8, "-o", "out.h5")
    clean = dekko.datasets("clean.h5")
    assert dekko.datasets("out.h5") == {
        name: values for name, values in clean.items() if name.startswith(("seeds", "events"))
    }


def test_trackml_truth_is_joined_by_id(dekko, event):
    truth = [(h, BIG + p) for h, p in zip(event["id"], event["particle_id"], strict=True) if p]
    random.Random(1).shuffle(truth)
    p = event["particles"]
    ids = [BIG + i for i in p["particle_id"]]
    (dekko.folder / "event1-hits.csv.gz").write_bytes(gzip.compress(hits(event).encode()))
    (dekko.folder / "event1-truth.csv").write_text(
        table("hit_id,particle_id", *zip(*truth, strict=True))
    )
    assert "no -particles.csv" in dekko("seed", "event1-hits.csv.gz", "-o", "out.h5").stderr
    (dekko.folder / "event1-particles.csv").write_text(
        table("particle_id,px,py,pz", ids, p["px"], p["py"], p["pz"])
    )
    expect_clean_result(dekko, "event1-hits.csv.gz", quality=True, number=1)
    assert "replace the input" in dekko("seed", ".", "-o", "event1-truth.csv", status=2).stderr


def test_a_directory_goes_by_event_number_and_keeps_rows_that_are_not_accepted(dekko):
    dekko.refuses("seed", ".", saying="has no file named like")
    for number, rows in ((10, 1), (2, 3), (100, 0)):
        text = "hit_id,x,y,z,volume_id\n" + "".join(f"{i},50,0,0,{7 + i}\n" for i in range(rows))
        (dekko.folder / f"event{number}-hits.csv").write_text(text)
    dekko("seed", ".", "--volumes", "7,9", "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        assert list(file["events/n_points"]) == [3, 1, 0]
        assert list(file["events/n_accepted"]) == [2, 1, 0]
        assert list(file["events/number"]) == [2, 10, 100]
    (dekko.folder / "event003-spacepoint.csv").write_text("measurement_id_1,x,y,z,var_r,var_z\n")
    dekko.refuses("seed", ".", saying="has other columns than")
    (dekko.folder / "event002-hits.csv").write_text("hit_id,x,y,z\n")
    dekko.refuses("seed", ".", saying="are both event 2")


HEADER = b"hit_id,x,y,z\n"
BAD_FILES = {
    "is empty": b"",
    "no header row": b"1,2,3,4\n",
    "no column z": b"hit_id,x,y\n1,2,3\n",
    "no column var_z": b"measurement_id_1,x,y,z,var_r\n",
    "no column sp_z": b"sp_x,sp_y,z\n",
    "has both var_r and variance_r": b"x,y,z,var_r,var_z,variance_r\n",
    "holds simulated hits": b"particle_id_pv,geometry_id,tx,ty,tz\n",
    "both event and event_id could be": b"event,event_id,x,y,z\n",
    "line 3, column event: '1.5' is not": b"event,x,y,z\n1,2,3,4\n1.5,2,3,4\n",
    "line 4, column y: 'no' is not": b"event,x,y,z\r\n1,2,3,4\r\n\r\n2,2,no,4\r\n",
    "event 7 is in the runs 1 and 2": b"run,event,x,y,z\n1,7,2,3,4\n2,7,2,3,4\n",
    "event 7 has more than": gzip.compress(b"event,x,y,z\n" + b"7,2,3,4\n" * 2**17),
    "column x twice": b"hit_id,x,y,z,X\n",
    "line 3 has 3 fields, but the header has 4": HEADER + b"1,2,3,4\n1,2,3\n",
    "line 2 has 5 fields": HEADER + b"1,2,3,4,5\n",
    "line 2, column y: 'nan' is not finite": HEADER + b"1,2,nan,4\n",
    "column z: '1e39' is not finite": HEADER + b"1,2,3,1e39\n",
    "column x: '' is not a number": HEADER + b"1,,3,4\n",
    "'2 mm' is not a number": HEADER + b"1,2 mm,3,4\n",
    "use a decimal point": HEADER + b'1,"1,234",3,4\n',
    "decimal mark": b"hit_id;x;y;z\n1;2,5;1.234;4\n",
    "'4.50587E+15' is not a 64-bit integer": HEADER + b"4.50587E+15,2,3,4\n",
    "column var_r: '-1' is negative": b"measurement_id_1,x,y,z,var_r,var_z\n1,2,3,4,-1,0",
    "line 2 opens a quote": HEADER + b'1,"2,3,4\n',
    "UTF-16": HEADER.decode().encode("utf-16"),
    "truncated": gzip.compress(HEADER + b"1,2,3,4\n")[:-6],
    "damaged": gzip.compress(HEADER + b"1,2,3,4\n")[:-8] + bytes(8),
    "is longer than": gzip.compress(HEADER + b"1" * 2**21),
    "lines hold no data": gzip.compress(HEADER + b"\n" * 2**22),
    "raise --max-memory": gzip.compress(HEADER + b"1,2,3,4\n" * 2**17),
}


@pytest.mark.parametrize("saying", BAD_FILES)
def test_bad_files(dekko, saying):
    (dekko.folder / "hits.csv").write_bytes(BAD_FILES[saying])
    dekko.refuses("seed", "hits.csv", "--max-memory", "16M", saying=["hits.csv", saying])
