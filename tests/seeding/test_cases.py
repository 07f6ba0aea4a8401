"""The reference cases: ACTS's seeds, whatever the threads and batches."""


def test_gives_the_seeds_of_acts(dekko, case):
    patterns = ("input.h5", "events", "*-hits.csv.gz", "*-spacepoints_pixel.csv")
    source = next(path for pattern in patterns for path in case.glob(pattern))
    command = ("seed", source, "--config", case / "options.toml")
    dekko(*command, "-o", "out.h5")
    dekko.passes_check("seeding", "out.h5", case)
    dekko(*command, "-o", "other.h5", "--batch-size", 1, threads=3)
    assert dekko.datasets("other.h5") == dekko.datasets("out.h5")
