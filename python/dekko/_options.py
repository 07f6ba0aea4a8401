"""Options as keyword arguments. Their names, defaults and help come from the library's own lists.

`python -m dekko._options` prints options.pyi.
"""

from __future__ import annotations

import inspect
import os
import textwrap
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from . import _native
from ._tables import File

Documented = TypeVar("Documented")

# Each algorithm, and the reader of its input.
READERS = {
    "seed": "read_seeding",
    "cluster": "read_topo",
    "sensor": "read_sensor",
    "integrate": "read_bragg",
    "segments": "read_muon",
}
# These steer the program, and change no result.
RUN_OPTIONS = ("max-memory", "batch-size", "resume", "checkpoint", "quiet")


def described(*steps: str) -> dict[str, dict[str, Any]]:
    """Less mtz, which only the program writes."""
    options = [option for step in steps for option in _native.describe(step)]
    return {o["name"].replace("-", "_"): o for o in options if o["name"] != "mtz"}


def scalars(name: str, value: Any) -> list[bool | int | float | str]:
    """One value, or those of a sequence."""
    items = (
        list(value) if isinstance(value, (list, tuple, range)) or np.ndim(value) == 1 else [value]
    )
    plain = [
        os.fspath(item)
        if isinstance(item, os.PathLike)
        else item.item()
        if isinstance(item, (np.generic, np.ndarray)) and item.size == 1
        else item
        for item in items
    ]
    for item in plain:
        if not isinstance(item, (bool, int, float, str)) or (
            isinstance(item, int) and not -(2**63) <= item < 2**63
        ):
            raise ValueError(f"{name.replace('_', '-')} cannot be {item!r}")
    return plain


def read_options(path: File, subcommand: str) -> dict[str, Any]:
    """The keyword arguments in one section of an option file. Relative paths start beside it."""
    sections = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    if not isinstance(sections.get(subcommand), dict):
        raise ValueError(f"{path}: has no section [{subcommand}]")
    files = {o["name"] for o in described(*READERS.values()).values() if o["is_path"]}
    return {
        key.replace("-", "_"): Path(path).parent / value if key in files and value else value
        for key, value in sections[subcommand].items()
        if key not in RUN_OPTIONS
    }


def annotation(option: dict[str, Any]) -> str:
    choices = ", ".join(f'"{choice}"' for choice in option["choices"])
    kind: str = f"Literal[{choices}]" if choices else option["type"]
    if option["is_path"]:
        return "str | PathLike[str]"
    return f"{kind} | Sequence[{kind}]" if option["is_list"] else kind


def with_options(*steps: str) -> Callable[[Documented], Documented]:
    """Adds the options of `steps` to a docstring."""

    def document(target: Documented) -> Documented:
        lines = [inspect.cleandoc(target.__doc__ or ""), "", "Other Parameters", "----------------"]
        for name, option in described(*steps).items():
            default = f", default {option['default']}" if option["default"] else ""
            unit = f" In {option['unit']}." if option["unit"] else ""
            lines.append(f"{name} : {option['valid']}{default}")
            lines.append(
                textwrap.fill(
                    f"{option['help']}.{unit}", 96, initial_indent="    ", subsequent_indent="    "
                )
            )
        target.__doc__ = "\n".join(lines)
        return target

    return document


def stub() -> str:
    def title(step: str) -> str:
        return step.title().replace("_", "")

    text = "# The output of `python -m dekko._options`.\n"
    text += "from collections.abc import Sequence\nfrom os import PathLike\n"
    text += "from typing import Literal, TypedDict\n"
    for algorithm, reader in READERS.items():
        own, read = described(algorithm), described(reader)
        shares = own.keys() <= read.keys()
        for step, base, options in [
            (algorithm, "TypedDict", own),
            (
                reader,
                title(algorithm) if shares else "TypedDict",
                {n: o for n, o in read.items() if n not in own},
            ),
            (simulator := reader.replace("read", "simulate"), "TypedDict", described(simulator)),
            (
                f"{algorithm}_file",
                title(reader) if shares else f"{title(reader)}, {title(algorithm)}",
                {},
            ),
        ]:
            body = "".join(
                f"\n    {name}: {annotation(option)}" for name, option in options.items()
            )
            text += f"\nclass {title(step)}({base}, total=False):{body or ' ...'}\n"
    return text


if __name__ == "__main__":
    print(stub(), end="")
