#!/usr/bin/env python3
"""Rerun every benchmark for one build, and print one table. Exits with 1 if a target is missed or a
benchmark fails.
"""

import importlib.util
import subprocess
import sys
from pathlib import Path

from harness import Driver, Results, argument_parser

HERE = Path(__file__).resolve().parent
NAMES = (
    "seeding",
    "topo",
    "sensor",
    "bragg",
    "bragg_truth",
    "muon",
    "file_to_file",
    "scaling",
    "python_calls",
    "trees",
)


def run(name: str, arguments: list[str | Path]) -> bool:
    """Passes on its rows, under its name."""
    print(f"| **{name}** | | | | |", flush=True)
    command = [sys.executable, HERE / f"{name}.py", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as benchmark:
        in_table = False
        for line in benchmark.stdout or ():
            if in_table:
                print(line, end="", flush=True)
            in_table |= line.startswith("|---")
    return benchmark.returncode == 0


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--dials", type=Path, help="the folder that holds dials.integrate")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    args = parser.parse_args()
    driver = Driver(args.dekko)
    Results(driver)
    passed = True
    for name in args.only:
        if name == "scaling" and driver.on_gpu():
            continue
        if name in ("python_calls", "trees") and not importlib.util.find_spec("dekko"):
            print(f"| **{name}** | skipped: the package is not on PYTHONPATH | | | |")
            continue
        arguments: list[str | Path] = ["--dekko", args.dekko]
        if name not in ("file_to_file", "scaling"):
            arguments += ["--cases", args.cases]
        if name.startswith("bragg") and args.dials:
            arguments += ["--dials", args.dials]
        passed &= run(name, arguments)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
