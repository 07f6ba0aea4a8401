"""Formats that no subcommand reads are named for what they are."""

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
