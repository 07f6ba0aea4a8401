"""The reference cases: DIALS and simulated truth, whatever the threads and batches."""


def test_passes_the_checks_of_its_case(dekko, case):
    command = ("integrate", case / "input.h5", "--config", case / "options.toml")
    dekko(*command, "-o", "out.h5", "--batch-size", 1000)
    dekko.passes_check("bragg", "out.h5", case)
    dekko(*command, "-o", "other.h5", "--batch-size", 1, threads=3)
    assert dekko.datasets("other.h5") == dekko.datasets("out.h5")
