"""Which branches hold which columns."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from .. import _native
from .seeding import DUMPED_STRIPS, STRIPS
from .tree import Tree

POSITION = {axis: f"{axis} position{axis} pos{axis}" for axis in "xyz"}
IDS = "cellid detid rawid id"
MUON_COLUMNS = "muon_id variance_phi variance_eta drift_radius bucket"

# For each table, the names that its columns may have, best first, in lower case and without dots or
# underscores. Columns whose meaning differs among experiments, such as status, must be asked for.
SPELLINGS = {
    "cells": POSITION
    | {name: name for name in ("eta", "phi", "deta", "dtheta", "dphi", "dz")}
    | {"energy": "energy e totalenergy", "id": IDS, "time": "time t", "layer": "layer sampling"}
    | {"dx": "dx dimensionx", "dy": "dy dimensiony"},
    "spacepoints": POSITION
    | {"id": "measurementid measurementid1 hitid cl1index cellid id", "volume_id": "volumeid"}
    | {"variance_r": "variancer varr covr", "variance_z": "variancez varz covz"}
    | {"t": "t time", "variance_t": "variancet vart covt", "id_2": "measurementid2 cl2index id2"}
    | {name: name.replace("_", "") for name in STRIPS}
    | DUMPED_STRIPS,
    "space_points": {f"position_{a}": f"position{a} localpos{a}" for a in "xyz"}
    | {f"{v}_{a}": v.replace("_", "") + a for v in ("direction", "to_next") for a in "xyz"}
    | {"direction_theta": "sensordirtheta", "direction_phi": "sensordirphi"}
    | {"to_next_theta": "tonextdirtheta", "to_next_phi": "tonextdirphi"}
    | {"variance_phi": "variancephi covloc0", "variance_eta": "varianceeta covloc1"}
    | {"variance_time": "variancetime covt", "drift_radius": "driftradius", "time": "time"}
    | {"muon_id": "muonid", "geometry_id": "geometryid", "bucket": "bucket bucketid"},
    "geometry/cells": POSITION
    | {name: name for name in ("eta", "phi", "deta", "dtheta", "dphi", "dx", "dy", "dz", "volume")}
    | {"id": IDS, "sampling": "sampling layer"},
    "neighbour_map": {"id": IDS, "neighbour": "neighbours neighbors"},
    "noise_map": {"id": IDS, "sigma": "noiselevel sigma noise", "offset": "noiseoffset offset"},
}
# The first is the one whose length counts.
REQUIRED = {
    "cells": ["energy"],
    "spacepoints": ["x", "y", "z"],
    "space_points": [*(f"position_{axis}" for axis in "xyz"), *MUON_COLUMNS.split()],
    "geometry/cells": ["x", "y", "z"],
    "neighbour_map": ["id", "neighbour"],
    "noise_map": ["id", "sigma"],
}
LABELS = ("event", "run")


class NoSuchHitsError(ValueError):
    """The tree has nothing like the table."""


@dataclass(frozen=True)
class Layout:
    collections: list[dict[str, str]]  # For each, the branch of each column.
    labels: dict[str, str]  # The branches with the numbers of the event and the run.
    energy_unit: str  # That of a known layout.


def bare(name: str) -> str:
    return re.sub(r"[._ ]", "", name).lower()


def branches_under(tree: Tree, prefix: str, table: str) -> dict[str, str]:
    own = {bare(b[len(prefix) :]): b for b in reversed(tree.branches) if b.startswith(prefix)}
    return {
        column: own[found]
        for column, names in SPELLINGS[table].items()
        if (found := next((name for name in names.split() if name in own), None))
    }


def is_edm4hep(tree: Tree, prefix: str) -> bool:
    start = f"{prefix}." if prefix else ""
    return f"{start}cellID" in tree.branches and f"{start}position.x" in tree.branches


def collections_in(tree: Tree, table: str) -> list[str]:
    """The prefixes under which a tree has such a table."""
    names = sorted(SPELLINGS[table][REQUIRED[table][0]].split(), key=len, reverse=True)
    ending = re.compile(f"(.*?)[._]?({'|'.join('[._]?'.join(name) for name in names)})", re.I)
    prefixes = sorted({found[1] for branch in tree.branches if (found := ending.fullmatch(branch))})
    # Clusters, particles and vertices have positions too.
    prefixes = [prefix for prefix in prefixes if is_edm4hep(tree, prefix)] or prefixes

    def has_table(prefix: str) -> bool:
        found = branches_under(tree, prefix, table).keys()
        is_placed = table != "cells" or not prefix or found & {"x", "id"}
        return bool(found >= set(REQUIRED[table]) and is_placed)

    return list(filter(has_table, prefixes))


def suggestion(name: str, names: Sequence[str]) -> str:
    near = get_close_matches(name, names, 3)
    return f"; did you mean {' or '.join(near)}?" if near else ""


def assignments(items: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    found = {}
    for item in items:
        name, equals, branch = (part.strip() for part in item.partition("="))
        name = name.lower().replace("-", "_")
        if not equals or name not in known:
            raise ValueError(
                f"column must be NAME=BRANCH with one of {', '.join(known)}, got {item!r}"
            )
        found[name] = branch
    return found


def branch_named(tree: Tree, name: str, prefix: str = "") -> str:
    """Its whole name, or what follows the collection's; in any letter case, if that is clear."""
    name = name.rpartition("/")[2]
    choices = [f"{prefix}.{name}", f"{prefix}_{name}", prefix + name, name]
    for choice in choices:
        if choice in tree.branches:
            return choice
    alike = [b for b in tree.branches if b.lower() in [choice.lower() for choice in choices]]
    if len(alike) != 1:
        raise ValueError(f"{tree.name}: has no branch {name!r}{suggestion(name, tree.branches)}")
    return alike[0]


def chosen_prefixes(
    tree: Tree, table: str, hits: Sequence[str], given: Mapping[str, str]
) -> list[str]:
    listed = collections_in(tree, table)
    if hits:
        in_any_case = {prefix.lower(): prefix for prefix in listed}
        prefixes = [
            name if name in listed else in_any_case.get(name.lower(), name) for name in hits
        ]
        for prefix in prefixes:
            if prefixes.count(prefix) > 1:
                raise ValueError(f"hits names {prefix!r} twice")
            if not any(branch.startswith(prefix) for branch in tree.branches):
                has = f"; it has {', '.join(listed)}" if any(listed) else ""
                raise ValueError(f"{tree.name}: has no collection {prefix!r}{has}")
        return prefixes
    if given.get(REQUIRED[table][0]):
        branch = branch_named(tree, given[REQUIRED[table][0]])
        return [
            max(
                (p for p in listed if branch.startswith(p)),
                key=len,
                default=re.sub(r"[._]?[^._]*$", "", branch),
            )
        ]
    # A table without a prefix, ATLAS's ITk dump, and ACTS's muon points.
    if known := [prefix for prefix in ("SP", "spacePoint", "") if prefix in listed]:
        return [known[0]]
    if listed:
        raise ValueError(f"{tree.name}: the option hits must choose from {', '.join(listed)}")
    return [""]


def labels_in(tree: Tree, given: Mapping[str, str], prefix: str) -> dict[str, str]:
    found: dict[str, str] = {}
    if "event" not in given:
        own = {b[len(prefix) :].lstrip("._"): b for b in tree.branches if b.startswith(prefix)}
        headers = {b.rpartition(".")[2]: b for b in reversed(tree.branches) if b.endswith("Number")}
        for names in ({b: b for b in tree.branches}, headers, own):
            try:
                pair = _native.event_and_run(list(names), tree.name)
            except ValueError as error:
                raise ValueError(
                    f"{str(error).partition(';')[0]}; set column event=BRANCH"
                ) from None
            found = {label: names[n] for label, n in zip(LABELS, pair, strict=True) if n} | found
            if "event" in found:
                break
    found |= {
        label: given[label] and branch_named(tree, given[label])
        for label in LABELS
        if label in given
    }
    return {label: branch for label, branch in found.items() if branch}


def layout_of(
    tree: Tree,
    table: str,
    columns: Sequence[str],
    hits: Sequence[str] = (),
    column: Sequence[str] = (),
) -> Layout:
    """`columns` are those that the table may have."""
    given = assignments(column, list(dict.fromkeys([*columns, *SPELLINGS[table], *LABELS])))
    prefixes = chosen_prefixes(tree, table, hits, given)
    collections = []
    for prefix in prefixes:
        found = branches_under(tree, prefix, table)
        found |= {
            c: b and branch_named(tree, b, prefix) for c, b in given.items() if c not in LABELS
        }
        found = {name: branch for name, branch in found.items() if branch}
        if missing := [name for name in REQUIRED[table] if name not in found]:
            own = [branch for branch in tree.branches if branch.startswith(prefix)]
            raise NoSuchHitsError(
                f"{tree.name}: has no branch for {missing[0]}; set column {missing[0]}=BRANCH "
                f"with one of {', '.join(own[:40])}{', ...' if own[40:] else ''}"
            )
        collections.append(found)
    is_in_gev = (
        all(is_edm4hep(tree, prefix) for prefix in prefixes)
        or {"total_energy", "contrib_energies"} <= set(tree.branches)  # ColliderML.
        or collections[0].get("sigma") == "noiseLevel"  # Key4hep.
    )
    return Layout(collections, labels_in(tree, given, prefixes[0]), "GeV" if is_in_gev else "")
