"""Options as keyword arguments. Their names, defaults and help come from the library's own lists.

`python -m dekko._options` prints options.pyi.
"""

from __future__ import annotations

import inspect
import os
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from . import _native
from ._tables import File

Documented = TypeVar("Documented")


def described(pipeline: str) -> dict[str, dict[str, Any]]:
    """Its own options, and then those of a run."""
    return {o["name"].replace("-", "_"): o for o in _native.Runner(pipeline).describe()}


def scalars(name: str, value: Any) -> list[bool | int | float | str]:
    """One value, or those of a sequence."""
    if name == "noise" and not isinstance(value, (Mapping, str)):
        return [str(item) for item in np.ravel(value)]
    if name in ("column", "noise") and isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    if name in ("hits", "column", "noise") and isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    items = (
        list(value) if isinstance(value, (list, tuple, range)) or np.ndim(value) == 1 else [value]
    )
    if name == "part" and len(items) == 2:
        return [f"{items[0]}/{items[1]}"]
    if name in ("max_memory", "hdu"):
        return [str(value)]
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
    options = described(subcommand)
    values = {
        key.replace("-", "_"): v for key, v in _native.Runner(subcommand).read_options(path).items()
    }
    return {
        key: value
        if options[key]["is_list"]
        else Path(str(value[0]))
        if options[key]["is_path"]
        else value[0]
        for key, value in values.items()
        if value or options[key]["is_list"]
    }


def annotation(option: dict[str, Any]) -> str:
    choices = ", ".join(f'"{choice}"' for choice in option["choices"])
    kind: str = f"Literal[{choices}]" if choices else option["type"]
    if option["is_path"]:
        return "str | PathLike[str]"
    if option["unit"] and kind in ("float", "str"):
        kind = "float | str"
    if "NAME=" in option["help"]:
        return f"{kind} | Sequence[{kind}] | Mapping[str, {kind}]"
    return f"{kind} | Sequence[{kind}]" if option["is_list"] else kind


def with_options(pipeline: str) -> Callable[[Documented], Documented]:
    """Adds the options of a pipeline to a docstring."""

    def document(target: Documented) -> Documented:
        lines = [inspect.cleandoc(target.__doc__ or ""), "", "Other Parameters", "----------------"]
        for name, option in described(pipeline).items():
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
    def typed_dict(name: str, base: str, options: dict[str, dict[str, Any]]) -> str:
        body = "".join(f"\n    {key}: {annotation(option)}" for key, option in options.items())
        return f"\nclass {name.title().replace(' ', '')}({base}, total=False):{body}\n"

    text = "# The output of `python -m dekko._options`.\n"
    text += "from collections.abc import Mapping, Sequence\nfrom os import PathLike\n"
    text += "from typing import Literal, TypedDict\n"
    pipelines = [name for pair in _native.pipelines().items() for name in pair]
    text += typed_dict(
        "run", "TypedDict", {n: o for n, o in described(pipelines[0]).items() if not o["is_own"]}
    )
    for name in pipelines:
        text += typed_dict(name, "Run", {n: o for n, o in described(name).items() if o["is_own"]})
    return text


if __name__ == "__main__":
    print(stub(), end="")
