"""`dekko segments` on the two CSV dialects of ACTS."""

import gzip

import h5py
import numpy as np
import pytest

# Six tubes on the line y = 4, as (z, wire's y).
TUBES = [(-152, 0), (-126, 15), (-100, 0), (100, 15), (126, 0), (152, 15)]


def sector_id(station=3, side=1, sector=5, technology=0):
    return int.from_bytes(bytes([station, side, sector, technology]), "little", signed=True)


def space_point(z, y, gap, **changes):
    vectors = {"locPosition": (0, y, z), "locSensorDir": (1, 0, 0), "locToNextSensor": (0, 1, 0)}
    row = {"sectorId": sector_id(), "bucketId": 0}
    row |= {name + axis: v[i] for name, v in vectors.items() for i, axis in enumerate("XYZ")}
    row |= {"covX": 100, "covY": 0.01, "covT": 0, "driftR": abs(y - 4), "gasGap": gap}
    return row | {"primaryCh": 7, "measuresEta": 1, "measuresPhi": 0, "measuresTime": 1} | changes


def track(**changes):
    return [space_point(z, y, gap, **changes) for gap, (z, y) in enumerate(TUBES)]


def drift_circles(eta):
    return [
        {"driftRadius": abs(y - 4), "tubePositionx": 0, "tubePositiony": y, "tubePositionz": z}
        | {"stationName": 3, "stationEta": eta, "stationPhi": 8}
        | {"multilayer": i // 3 + 1, "tubelayer": i % 3 + 1, "tube": 34}
        for i, (z, y) in enumerate(TUBES)
    ]


def text_of(rows, separator=",", end="\n"):
    lines = [list(rows[0]), *(row.values() for row in rows)]
    return "".join(separator.join(map(str, line)) + end for line in lines)


def run(dekko, text, *flags):
    """The output's tables, and stderr."""
    (dekko.folder / "in.csv").write_bytes(text.encode())
    result = dekko("segments", "in.csv", "--write-points", *flags, "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        tables = {f"{g}/{c}": file[g][c][()].tolist() for g in file for c in file[g]}
    return tables, result.stderr


def test_space_points_give_ids_buckets_and_segments(dekko):
    strip = space_point(300, 4, 1, sectorId=sector_id(technology=2), measuresPhi=1)
    masked = space_point(0, 0, 1, measuresEta=0, covY="nan", driftR="")
    rows = [
        *track(),
        strip,
        masked,
        *track(bucketId=1),
        *track(bucketId=1, sectorId=sector_id(side=255)),
    ]
    out, _ = run(dekko, text_of(rows))
    assert (out["buckets/start"], out["buckets/end"]) == ([0, 8, 14], [8, 14, 20])
    ids = out["space_points/muon_id"]
    assert ids[0] == 3 | 1 << 4 | 4 << 8 | 1 << 14 | 15 << 17 | 6 << 21
    assert ids[6] == 3 | 1 << 4 | 2 << 5 | 4 << 8 | 3 << 14 | 6 << 21
    assert ids[14] == ids[0] - (1 << 4)
    assert out["space_points/variance_eta"][0] == float(np.float32(0.01))
    assert out["segments/y0"] == pytest.approx([4, 4, 4])
    assert out["segments/fitted"] == [7, 3, 3]


def test_older_files_give_the_normal(dekko):
    rows = [
        {name.replace("ToNextSensor", "PlaneNorm"): value for name, value in row.items()}
        for row in track(locToNextSensorY=0, locToNextSensorZ=1)
    ]
    assert run(dekko, text_of(rows))[0] == run(dekko, text_of(track()))[0]


def as_acts_41(row, xy=0):
    """With the plane's normal, a matrix for the variances, and nothing of times."""
    old = {
        name.replace("ToNextSensor", "PlaneNorm"): value
        for name, value in (row | {"locToNextSensorY": 0, "locToNextSensorZ": 1}).items()
        if not name.startswith(("cov", "measuresTime"))
    }
    return old | {"covXX": row["covX"], "covXY": xy, "covYX": xy, "covYY": row["covY"]}


def test_acts_41_to_43_give_a_matrix(dekko):
    text = text_of([as_acts_41(row) for row in track()], end=",\n")
    assert run(dekko, text)[0] == run(dekko, text_of(track()))[0]


def test_a_stereo_strips_matrix_gives_its_variance_across(dekko):
    cos, sin = np.cos(0.026), np.sin(0.026)
    along, across = 1e4, 0.01
    strip = space_point(0, 0, 1, sectorId=sector_id(technology=5), driftR=0)
    strip |= {"locSensorDirX": cos, "locSensorDirY": sin}
    strip |= {"covX": along * cos**2 + across * sin**2, "covY": along * sin**2 + across * cos**2}
    out, _ = run(dekko, text_of([as_acts_41(strip, (along - across) * sin * cos)]))
    assert out["space_points/variance_eta"] == pytest.approx([across], rel=1e-3)


def test_side_c_gives_the_segments_of_side_a(dekko):
    def strips(**fields):
        # Two quadruplets of each technology, whose gaps have the same numbers.
        return [
            space_point(z, 4 + 0.3 * z, 1 + i % 4, driftR=0)
            | {"sectorId": sector_id(**{"technology": 4 + i // 4} | fields)}
            for i, z in enumerate((-90, -80, -70, -60, 40, 57, 74, 91))
        ]

    a = run(dekko, text_of(strips()))[0]
    c = run(dekko, text_of(strips(side=255, sector=255, technology=255)))[0]
    assert a["segments/n_layers"] == c["segments/n_layers"] == [8]
    assert c["segments/tan_beta"] == pytest.approx(a["segments/tan_beta"])


def test_gaps_counted_from_0_part_the_sectors_of_side_c(dekko):
    rows = track(sectorId=sector_id(side=255, sector=255, technology=255))
    strips = [row | {"driftR": 0, "covY": 50} for row in rows[:2]]
    out, _ = run(dekko, text_of([*rows, *strips, *rows, *rows[:4]]))
    assert (out["buckets/start"], out["buckets/end"]) == ([0, 8, 14], [8, 14, 18])
    shuffled = [rows[i] for i in (0, 2, 1, 0, 3, 4, 5)]
    assert run(dekko, text_of(shuffled))[0]["buckets/end"] == [7]


def test_technology_255_is_guessed_with_one_warning(dekko):
    rows = track(sectorId=sector_id(side=255, sector=255, technology=255))
    rows += [rows[0] | {"driftR": 0, "covY": variance} for variance in (0.01, 50)]
    out, warnings = run(dekko, text_of(rows))
    assert [bits >> 5 & 7 for bits in out["space_points/muon_id"]] == [0] * 6 + [5, 2]
    assert warnings.count("technology 255") == 1


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: text_of(rows, end=",\r\n"),
        lambda rows: "\ufeffRun 7\n\n" + text_of(rows, ";").replace(".", ",").upper(),
        lambda rows: text_of([{"": i} | dict(reversed(row.items())) for i, row in enumerate(rows)]),
        lambda rows: text_of([row | {"measuresEta": True, "measuresPhi": False} for row in rows]),
    ],
    ids=["windows", "spreadsheet", "index-and-order", "booleans"],
)
def test_files_as_people_save_them(dekko, save):
    assert run(dekko, save(track()))[0] == run(dekko, text_of(track()))[0]


def test_a_directory_is_its_events_by_rising_number(dekko):
    folder = dekko.folder / "events"
    folder.mkdir()
    two = text_of(track() + track(bucketId=1))
    (folder / "event000000010-SpacePoints.csv.gz").write_bytes(gzip.compress(two.encode()))
    (folder / "event000000002-SpacePoints.csv").write_text(text_of(track()))
    (folder / "event000000003-SpacePoints.csv").write_text(two.splitlines()[0])
    (folder / "event000000002-MuonSimHit.csv").write_text("not an input")
    dekko("segments", "events", "--batch-size", 2, "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        assert list(file["events/number"]) == [2, 3, 10]
        assert list(file["segments/offsets"]) == [0, 1, 1, 3]
    dekko.refuses("segments", ".", saying="has no file named like event000000001-SpacePoints.csv")


def test_drift_circles_need_extra_sigma(dekko):
    out, _ = run(dekko, text_of(drift_circles(-6) + drift_circles(0)), "--extra-sigma", 0.3)
    assert out["buckets/end"] == [6, 12]
    assert out["space_points/muon_id"][4] == 15 | 7 << 8 | 1 << 14 | 5 << 17 | 33 << 21
    assert out["space_points/muon_id"][10] == out["space_points/muon_id"][4] | 1 << 4
    assert out["segments/y0"] == pytest.approx([4, 4])
    dekko.refuses("segments", "in.csv", saying=["in.csv: line 2", "set extra-sigma"])


def test_a_directory_of_drift_circles(dekko):
    for number in (4, 2):
        name = f"event{number:09}-MuonDriftCircle.csv"
        (dekko.folder / name).write_text(text_of(drift_circles(1)))
    dekko("segments", ".", "--extra-sigma", 0.3, "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        assert list(file["events/number"]) == [2, 4]
        assert list(file["segments/offsets"]) == [0, 1, 2]


@pytest.mark.parametrize(
    ("changes", "saying"),
    [
        ({"driftR": "1.2.3"}, "column driftR: '1.2.3' is not a number"),
        ({"locPositionY": "inf"}, "column locPositionY: 'inf' is not finite"),
        ({"covY": 0}, "column covY: the variance must be positive"),
        ({"measuresPhi": 1, "covX": -1}, "column covX"),
        ({"measuresPhi": 2}, "column measuresPhi: '2' is not 0 or 1"),
        ({"locSensorDirZ": 1}, "column locSensorDirX: a wire must run along x"),
        ({"sectorId": sector_id(technology=1)}, "column sectorId: technology 1 is undefined"),
        ({"sectorId": sector_id(technology=8)}, "technology 8"),
        ({"sectorId": 2**31}, "32-bit"),
        ({"sectorId": "#DIV/0!"}, "column sectorId: '#DIV/0!'"),
        ({"extra": 1}, "has 21 fields"),
    ],
)
def test_names_a_bad_field(dekko, changes, saying):
    rows = track()
    rows[2] |= changes
    (dekko.folder / "in.csv").write_text(text_of(rows))
    dekko.refuses("segments", "in.csv", saying=["in.csv: line 4", saying])


def test_names_a_missing_column_and_a_large_bucket(dekko):
    (dekko.folder / "in.csv").write_text(text_of(track()))
    dekko.refuses(
        "segments", "in.csv", "--max-bucket-size", 5, saying=["line 7", "max-bucket-size"]
    )
    (dekko.folder / "in.csv").write_text(text_of(track()).replace("gasGap", "gap"))
    dekko.refuses("segments", "in.csv", saying="no column gasGap")
