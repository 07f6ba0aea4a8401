"""The reference cases: Athena's clusters, whatever the threads and batches."""

import tomllib


def test_gives_the_clusters_of_athena(dekko, case):
    atlas = tomllib.loads((dekko.root / "examples/options/atlas.toml").read_text())["cluster"]
    flags = [f"--{name}={value}" for name, value in atlas.items()]
    command = ("cluster", case / "input.h5", "--config", case / "options.toml", *flags)
    dekko(*command, "-o", "out.h5")
    dekko.passes_check("topo", "out.h5", case)
    dekko(*command, "-o", "other.h5", "--batch-size", 1, threads=3)
    assert dekko.datasets("other.h5") == dekko.datasets("out.h5")
