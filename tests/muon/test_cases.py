"""The reference cases: the expected hits and ACTS's fits, whatever the threads and batches."""


def test_gives_the_expected_segments(dekko, case):
    patterns = ("input.h5", "input", "*DriftCircle.csv")
    source = next(path for pattern in patterns for path in case.glob(pattern))
    command = ("segments", source, "--config", case / "options.toml")
    dekko(*command, "-o", "out.h5")
    dekko.passes_check("muon", "out.h5", case)
    dekko(*command, "-o", "other.h5", "--batch-size", 2, threads=3)
    assert dekko.datasets("other.h5") == dekko.datasets("out.h5")
