"""A simulated job for each subcommand, for the benchmarks that run from file to file."""

from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

OPTIONS = ROOT / "examples/options"


@dataclass(frozen=True)
class Work:
    subcommand: str
    simulate: str  # Ends with the option that counts the items.
    usual: int  # Enough to fill the default memory.
    batch: int
    options: tuple[str | Path, ...] = ()
    streams: bool = True  # A sweep keeps its slices and reflections to the end.

    def simulation(self, items: int) -> list[str]:
        return ["simulate", *self.simulate.split(), str(items)]

    def arguments(self, source: Path) -> list[str | Path]:
        stem = str(source.with_suffix(""))
        return [self.subcommand, source, *(str(o).replace("{input}", stem) for o in self.options)]


WORKS = [
    Work("seed", "seeding --events", 48, 8, ("--config", OPTIONS / "trackml-pixel.toml")),
    Work("cluster", "topo --events", 128, 128),
    Work("integrate", "bragg --frames", 400, 100, ("--experiments", "{input}.expt"), streams=False),
    Work("segments", "muon --events", 4000, 1000),
    Work(
        "sensor",
        "sensor --scene chart --size 3000,2000 --frames",
        16,
        4,
        ("--config", OPTIONS / "cmos-camera.toml"),
    ),
]
