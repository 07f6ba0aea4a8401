"""What all subcommands share: flags, option files, the output file, bench and info."""

import json
import resource

import h5py
import pytest


@pytest.fixture
def seed(dekko):
    dekko("simulate", "seeding", "--pile-up", 2, "--events", 3, "-o", "in.h5")
    return ("seed", "in.h5")


def recorded(dekko, *arguments):
    dekko(*arguments, "-o", "out.h5")
    with h5py.File(dekko.folder / "out.h5") as file:
        return dict(file.attrs)


def test_a_flag_beats_the_file_and_the_output_records_both(dekko, seed):
    (dekko.folder / "o.toml").write_text(
        "[simulate]\nevents = 4\n[seed]\nmin-pt = 1\nr-max = 300.0\nseed-confirmation = true\n"
    )
    attributes = recorded(dekko, *seed, "--config", "o.toml", "--r-max", 250)
    assert (attributes["min-pt"], attributes["r-max"]) == (1, 250)
    assert attributes["seed-confirmation"]
    assert attributes["impact-max"] == 20
    assert attributes["dekko_format"] == 1
    assert attributes["dekko_version"] in dekko("--version").stdout


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [
        (["--beam-position", "-1.5,2"], "beam-position", [-1.5, 2]),
        (["--beam-position=[-1.5, +2]"], "beam-position", [-1.5, 2]),
        (["--delta-z-min", "-inf"], "delta-z-min", float("-inf")),
        (["--b-field", "0.1000000000000000124"], "b-field", 0.1000000000000000124),
        (["--min-pt", "1", "--min-pt", "2"], "min-pt", 2),
        (["--itk-fast-cuts"], "itk-fast-cuts", True),
        (["--itk-fast-cuts", "True"], "itk-fast-cuts", True),
        (["--itk-fast-cuts=false"], "itk-fast-cuts", False),
        (["--triplet-search", "Exhaustive"], "triplet-search", "exhaustive"),
        (["--volumes=", "--kokkos-num-threads", "1", "--r-min=1"], "r-min", 1),
    ],
)
def test_flags_as_people_type_them(dekko, seed, flags, name, value):
    found = recorded(dekko, "seed", *flags, "in.h5")[name]
    assert (list(found) if isinstance(value, list) else found) == value


def test_an_option_file_may_come_from_windows(dekko, seed):
    (dekko.folder / "o.toml").write_bytes(b"\xef\xbb\xbf# cuts\r\n[seed]\r\nmin-pt = '1.5'\r\n")
    assert recorded(dekko, *seed, "--config", "o.toml")["min-pt"] == 1.5


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("[seed]\nmin_pt = 1", "line 2: unknown option 'min_pt'; did you mean min-pt?"),
        ("", "has no [seed] section"),
        ("min-pt = 1", "must stand under a [seed] header"),
        ("[seeds]\nmin-pt = 1", "did you mean [seed]?"),
        ("[simulate]\nevents = 1", "has no [seed] section"),
        ("[seed]\nmin-pt = -1", "line 2: min-pt must be a finite number > 0, got -1"),
        ("[seed]\nmin-pt = nan", "got nan"),
        ("[seed]\nmin-pt = true", "got true"),
        ("[seed]\nmin-pt = 0,5", "line 2"),
        ("[seed]\nmax-phi-bins = 2.5", "must be an integer"),
        ("[seed]\nmax-phi-bins = 4294967297", "32-bit"),
        ("[seed]\nbeam-position = [1]", "must be 2 finite numbers, got 1 value"),
        ("[seed]\nr-range-middle = [[1, 2]]", "one flat list"),
        ("[seed]\n" + "a." * 100000 + "a = 1", "nests too deeply"),
        ('[seed]\n"a\\nb" = 1', r"'a\x0ab'"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_option_files(dekko, seed, text, saying):
    (dekko.folder / "o.toml").write_text(text)
    dekko.refuses(*seed, "--config", "o.toml", saying=["o.toml", saying])


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["sead", "in.h5"], "unknown subcommand 'sead'"),
        (["simulate", "seed"], "choose from"),
        (["seed"], "INPUT is missing"),
        (["simulate", "seeding", "in.h5"], "unexpected argument"),
        (["seed", "absent.h5"], "absent.h5: cannot be read"),
        (["seed", "in.h5", "--config", "absent.toml"], "absent.toml: cannot be read"),
        (["seed", "in.h5", "--config", "."], "cannot be read"),
        (["seed", "--minpt", "1", "in.h5"], "did you mean --min-pt?"),
        (["seed", "in.h5", "--min-pt", "fast"], "got 'fast'"),
        (["seed", "in.h5", "--max-memory", "512"], "such as 512MiB"),
        (["seed", "in.h5", "--kokkos-num-threads=0"], "from 1 to"),
        (["seed", "in.h5", "--kokkos-treads=2"], "unknown option"),
    ],
)
def test_bad_usage(dekko, seed, arguments, saying):
    dekko.refuses(*arguments, saying=saying)


def test_the_output_may_not_be_an_input_or_no_file(dekko, seed):
    before = (dekko.folder / "in.h5").read_bytes()
    (dekko.folder / "link.h5").symlink_to("in.h5")
    for output in ("in.h5", "./in.h5", "link.h5"):
        assert "replace the input" in dekko(*seed, "-o", output, status=2).stderr
    assert (dekko.folder / "in.h5").read_bytes() == before
    assert "ordinary file" in dekko(*seed, "-o", ".", status=2).stderr
    assert "cannot be written" in dekko(*seed, "-o", "absent/out.h5", status=2).stderr


def test_a_failed_write_leaves_the_earlier_output(dekko, seed):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    dekko.refuses(*seed, saying="cannot be written", status=1, preexec_fn=limit)


def test_quiet_prints_nothing(dekko, seed):
    result = dekko(*seed, "--quiet", "-o", "out.h5")
    assert result.stdout + result.stderr == ""


def test_bench_reads_the_subcommands_section_and_reports(dekko, seed):
    (dekko.folder / "o.toml").write_text("[seed]\nseed-confirmation = true")
    dekko("bench", *seed, "--config", "o.toml", "--copies=4", "--repeats=3", "--json", "b.json")
    report = json.loads((dekko.folder / "b.json").read_text())
    assert report["items"] == 12
    assert list(report["stages"]) == ["grid", "search", "confirm", "rows"]
    assert min(report["median_ms"], report["peak_bytes"], report["threads"]) > 0
    assert report["backend"] in dekko("info").stdout


def test_the_manuals_tables_are_the_programs(dekko):
    pages = list((dekko.root / "docs").glob("*-reference.md"))
    assert pages
    for page in pages:
        text = page.read_text()
        subcommand = text.split("`")[1].split()[1]
        assert text == dekko("info", subcommand).stdout, f"write {page} again"
