"""Draws the result that a dekko subcommand wrote."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from .. import load
from . import data_sheet
from ._files import picture_of, save


def main() -> int:
    parser = argparse.ArgumentParser("python -m dekko.plot", description=__doc__)
    parser.add_argument("result", type=Path, metavar="OUT")
    parser.add_argument(
        "--input",
        type=Path,
        nargs="+",
        default=[],
        help="the run's input, to draw the result over it",
    )
    parser.add_argument("--event", "--frame", type=int, metavar="N", help="which to show, from 0")
    parser.add_argument(
        "--sheet", type=int, nargs="?", const=0, metavar="PHASE", help="the EMVA 1288 data sheet"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="a PNG, PDF or SVG file")
    arguments = parser.parse_args()
    try:
        if arguments.sheet is None:
            figure = picture_of(arguments.result, arguments.input, arguments.event)
        else:
            figure = data_sheet(load(arguments.result), arguments.sheet)
        save(figure, arguments.output)
    except (ValueError, IndexError, OSError) as error:
        print(f"dekko.plot: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
