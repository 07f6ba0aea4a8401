"""`dekko verify`."""

import shutil

import pytest


@pytest.mark.parametrize("threads", [1, 3])
def test_this_build_passes(dekko, threads):
    said = dekko("verify", threads=threads).stdout
    assert said.startswith(dekko("info", threads=threads).stdout)
    columns = sum(
        len(path.read_text().splitlines()) for path in dekko.root.glob("src/*/verify/hashes.txt")
    )
    assert f"{columns:,} columns" in said


def test_a_program_with_another_list_fails_and_names_the_column(dekko):
    line = (dekko.root / "src/seeding/verify/hashes.txt").read_text().splitlines()[2]
    job, column, right = line.split()
    other = right[::-1]
    program = dekko.path.read_bytes().replace(line.encode(), f"{job} {column} {other}".encode())
    dekko.path = dekko.folder / shutil.copy(dekko.path, dekko.folder)
    dekko.path.write_bytes(program)
    result = dekko("verify", status=1)
    assert "backend" in result.stdout
    assert f"job {job}: column {column} has the hash {right}, not {other}\n" in result.stderr
