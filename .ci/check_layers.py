#!/usr/bin/env python3
"""Fails if a file includes one that its layer may not use. docs/architecture.md has the layers."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
AREAS = re.findall(r"set\(DEKKO_AREAS (.*)\)", (ROOT / "CMakeLists.txt").read_text())[0].split()

# What each layer may use beside itself. AREA is the file's own area.
USES = {
    "core": "",
    "table": "core Kokkos",
    "kernel": "core table Kokkos",
    "formats": "core",
    "source": "core",
    "run": "core formats source",
    "staging": "core table kernel run staging Kokkos",
    "verify": "core formats",
    "verify/device": "core table verify Kokkos",
    "AREA": "core",
    "AREA/kernels": "core table kernel AREA Kokkos",
    "AREA/files": "core formats source AREA",
    "AREA/pipeline": "core table formats source run staging AREA AREA/kernels AREA/files",
    "AREA/verify": "core table verify verify/device AREA AREA/kernels AREA/files",
    "arguments": "core formats run",
    "cli": "core formats run arguments verify kernel Kokkos",
    "python": "core formats source run arguments kernel",
}
EXCEPTIONS = {
    "include/dekko/core/table.hpp": "table",
    "include/dekko/run/source.hpp": "source",
    "include/dekko/io/seeding_input.hpp": "seeding/files",
    "include/dekko/io/topo_files.hpp": "topo/files",
    "include/dekko/io/bragg_frames.hpp": "bragg/files",
    "src/run/staging.hpp": "staging",
    "src/run/transfers.cpp": "staging",
    "src/run/device/device.cpp": "staging",
    "src/verify/device.hpp": "verify/device",
}
# Any simulator may draw from these.
SHARED = {"include/dekko/sensor/samplers.hpp", "include/dekko/sensor/log_factorials.hpp"}


def includes(path: str) -> list[str]:
    """The project's files among them by their paths, and "Kokkos" for any of its headers."""
    found = []
    for name in re.findall(r'^#include ["<](.*)[">]', (ROOT / path).read_text(), re.M):
        places = [f"include/{name}", f"src/{name}"]
        found += ["Kokkos"] if "Kokkos_" in name else [p for p in places if (ROOT / p).is_file()]
    return found


def needs_kokkos(path: str) -> bool:
    return path == "Kokkos" or any(map(needs_kokkos, includes(path)))


def layer(path: str) -> str:
    if path in EXCEPTIONS or path == "Kokkos":
        return EXCEPTIONS.get(path, path)
    if path.startswith("python"):
        return "python"
    folder, *inner, _ = path.removeprefix("include/dekko/").removeprefix("src/").split("/")
    if folder not in AREAS:
        return "formats" if folder == "io" else folder
    if not inner and path.endswith(".hpp") and path not in SHARED and needs_kokkos(path):
        inner = ["kernels"]
    return "/".join([folder, *inner])


def faults(path: str) -> list[str]:
    own = layer(path)
    area = next((name for name in AREAS if own.partition("/")[0] == name), "AREA")
    allowed = [own, *USES[own.replace(area, "AREA")].replace("AREA", area).split()]
    return [
        f"{path}: {own} may not include {used}, which is of {layer(used)}"
        for used in includes(path)
        if layer(used) not in allowed and not (used in SHARED and "simulate" in path)
    ]


files = [
    str(path.relative_to(ROOT))
    for folder in ("include", "src", "python/src")
    for path in sorted((ROOT / folder).rglob("*.[ch]pp"))
]
sys.exit("\n".join(line for path in files for line in faults(path)) or None)
