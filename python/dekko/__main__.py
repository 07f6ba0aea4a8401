"""The `dekko` program, with ROOT and Parquet files and with pictures."""

from __future__ import annotations

import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

from . import _native
from ._runs import Runner
from ._trees import TABLES, Files
from ._trees.layouts import NoSuchHitsError

PROGRAM = Path(__file__).parent / "bin/dekko"


def say(text: object, *_: Any) -> None:
    """As one line, whatever a user's text has brought in."""
    line = "".join(c if c >= " " and c != "\x7f" else f"\\x{ord(c):02x}" for c in str(text))
    print(f"dekko: {line}", file=sys.stderr)


def with_subcommand(arguments: list[str]) -> list[str]:
    """`convert` needs none where the first input's branches tell it."""
    if arguments[:1] != ["convert"] or {*arguments[1:2]} & {*TABLES, "-h", "--help"}:
        return arguments
    errors = []
    for subcommand in ("cluster", "segments", "seed"):
        tried = ["convert", subcommand, *arguments[1:]]
        try:
            job = _native.parse(tried)
        except ValueError as error:
            errors.append(error)
            continue
        if isinstance(job, bool) or not _native.tree_format_of(job[1][0]):
            return arguments
        files = Files(job[0])
        try:
            files.layout(files.tree(job[1][0]))
        except NoSuchHitsError as error:
            errors.insert(len([e for e in errors if isinstance(e, NoSuchHitsError)]), error)
        else:
            return tried
    raise errors[0]


def run(arguments: list[str]) -> None:
    arguments = with_subcommand(arguments)
    job = _native.parse(arguments)
    if job is True:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv(PROGRAM, [str(PROGRAM), *arguments])
    if job is False:
        return
    native, inputs, output, picture, kokkos_flags = job
    for flag in kokkos_flags:
        name, _, value = flag.removeprefix("--").partition("=")
        os.environ[name.upper().replace("-", "_")] = value or "1"
    draws = picture != Path()
    if draws:
        from .plot import _files

        _files.check_name(picture, [output, *inputs])
    _native.remove_outputs_on_signals()
    Runner(native, {}).run(inputs, output)
    if draws:
        _files.save(_files.picture_of(output, inputs), picture)


def main() -> int:
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    try:
        run(sys.argv[1:])
    except (ValueError, IndexError) as error:
        say(error)
        return 2
    except MemoryError:
        say("out of memory; lower --max-memory or --batch-size")
        return 1
    except (OSError, RuntimeError) as error:
        say(error)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
