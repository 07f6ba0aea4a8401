"""What the benchmarks of all areas share: running `dekko bench`, and the table of results."""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
MIB = 2**20


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--dekko", type=lambda text: Path(text).resolve(), default=ROOT / "build/openmp/dekko"
    )
    parser.add_argument(
        "--cases",
        type=Path,
        default=os.environ.get("DEKKO_CASES"),
        required="DEKKO_CASES" not in os.environ,
        help="the folder of reference cases (default: DEKKO_CASES)",
    )
    return parser


@dataclass(frozen=True)
class Driver:
    path: Path

    def info(self) -> dict[str, str]:
        text = subprocess.check_output([self.path, "info"], text=True)
        return {line.split()[0]: line.split(maxsplit=1)[1] for line in text.splitlines()}

    def on_gpu(self) -> bool:
        return self.info()["backend"] not in ("OpenMP", "Serial")

    def bench(self, *arguments: str | Path, threads: int | None = None) -> dict[str, Any]:
        environment = dict(os.environ)
        if threads is not None:
            environment["OMP_NUM_THREADS"] = str(threads)
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            command = [self.path, "bench", *arguments, "--quiet", "--json", report]
            subprocess.run(command, check=True, env=environment)
            result: dict[str, Any] = json.loads(report.read_text())
        return result

    def peak_resident_mib(self, *arguments: str | Path) -> float:
        """The whole process, from file to file."""
        with tempfile.TemporaryDirectory() as folder:
            command = [str(self.path), *map(str, arguments), "--quiet", "-o", f"{folder}/out.h5"]
            _, status, usage = os.wait4(os.posix_spawn(self.path, command, os.environ), 0)
        if status != 0:
            raise RuntimeError(f"failed: {command}")
        return usage.ru_maxrss / 1024


class Results:
    """Prints a Markdown table row by row, and remembers whether a target was missed."""

    def __init__(self, driver: Driver) -> None:
        self.missed = False
        info = driver.info()
        print(f"{info['backend']} on {info['device']}, Kokkos {info['Kokkos']}\n")
        print("| work | dekko | peer | target | met |\n|---|---|---|---|---|")

    def add(
        self, work: str, ours: str, peer: str = "", target: str = "", met: bool | None = None
    ) -> None:
        self.missed |= met is False
        verdict = "" if met is None else "yes" if met else "NO"
        print(f"| {work} | {ours} | {peer} | {target} | {verdict} |", flush=True)
