"""Formats that the program does not read are named for what they are."""

import shlex

import pytest

STARTS = {
    "a ROOT file": b"root\0\0\xf3\xc0\0\0\0\x64",
    "a Parquet file": b"PAR1\x15\x04\x15\x30\x15\x2e\x4c",
    "an Arrow (Feather) file": b"ARROW1\0\0\xff\xff\xff\xff",
}


@pytest.mark.parametrize("subcommand", ["seed", "segments", "cluster", "integrate", "sensor"])
@pytest.mark.parametrize("saying", STARTS)
def test_by_content_whatever_the_name(dekko, subcommand, saying):
    for name in ("data", "data.h5"):
        (dekko.folder / name).write_bytes(STARTS[saying] + bytes(1000))
        dekko.refuses(subcommand, name, saying=f"{name}: is {saying}")


@pytest.mark.parametrize("first", ["root", "PAR1", "ARROW1"])
def test_text_may_start_with_those_words(dekko, first):
    (dekko.folder / "in.csv").write_text(f"{first},x,y,z\n1,70,0,0\n")
    assert "1 middle" in dekko("seed", "in.csv", "-o", "out.h5").stdout


def test_the_python_command_is_ready_for_the_shell(dekko):
    (dekko.folder / "it's $HOME.root").write_bytes(STARTS["a ROOT file"] + bytes(1000))
    arguments = ["cluster", "it's $HOME.root", "--hits", "A,B", "--noise", "2 MeV", "-o", "out.h5"]
    command = dekko(*arguments, status=2).stderr.partition("; run: ")[2]
    assert shlex.split(command) == ["python", "-m", "dekko", *arguments]


@pytest.mark.parametrize("name", ["out.root", "out.PARQUET", "out.csv", "out.fits"])
def test_hdf5_is_never_written_under_another_formats_name(dekko, name):
    (dekko.folder / "in.csv").write_text("x,y,z\n70,0,0\n")
    assert name in dekko("seed", "in.csv", "-o", name, status=2).stderr
    assert [path.name for path in dekko.folder.iterdir()] == ["in.csv"]
