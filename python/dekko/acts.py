"""dekko's seeder as an algorithm of ACTS's Python sequencer. Needs ACTS's bindings, as in pyacts.

Names and units are ACTS's::

    sequencer.addAlgorithm(
        dekko.acts.SeedingAlgorithm(inputSpacePoints="spacepoints", outputSeeds="seeds", minPt=0.5)
    )
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import acts
import numpy as np
from acts import examples

from ._algorithms import SeedFinder
from ._options import described

__all__ = ["SeedingAlgorithm", "add_seeding", "options_of"]

Config = examples.GridTripletSeedingAlgorithm.Config
NS = acts.UnitConstants.ns
# ACTS's other settings differ from dekko's options only in letter case and underscores.
RENAMED = {"itk_fast_cuts": "useExtraCuts", "variable_middle_range": "useVariableMiddleSPRange"}
RENAMED |= {"r_range_middle": "rRangeMiddleSP"}
CONFIRMATION = {
    "conf_r_max": "rMaxSeedConf",
    "conf_n_top_large_r": "nTopForLargeR",
    "conf_n_top_small_r": "nTopForSmallR",
    "conf_min_bottom_radius": "seedConfMinBottomRadius",
    "conf_max_z_origin": "seedConfMaxZOrigin",
    "conf_min_impact": "minImpactSeedConf",
}


def options_of(config: Any) -> dict[str, Any]:
    """The keywords with which `dekko.seed` gives the seeds of a GridTripletSeedingAlgorithm."""
    if config.inputVertices:
        raise ValueError("inputVertices is set, but dekko has no cuts on vertices")
    settings = {name.lower(): name for name in dir(config)}
    options = {}
    for option in described("seed"):
        if setting := RENAMED.get(option) or settings.get(option.replace("_", "")):
            value = getattr(config, setting)
            if isinstance(value, list):
                options[option] = np.ravel(value).tolist()
            elif not (math.isnan(value) and option.endswith(("_bottom", "_top"))):
                options[option] = value
    # ACTS ignores these.
    del options["r_min"]
    if not config.seedConfirmation:
        del options["max_seeds_per_spm_conf"]
    if config.useVariableMiddleSPRange:
        del options["r_range_middle"]

    central, forward = config.centralSeedConfirmationRange, config.forwardSeedConfirmationRange
    options |= {n: [getattr(central, s), getattr(forward, s)] for n, s in CONFIRMATION.items()}
    options["conf_central_z"] = [central.zMinSeedConf, central.zMaxSeedConf]
    options["middle_range_margins"] = [config.deltaRMiddleMinSPRange, config.deltaRMiddleMaxSPRange]
    options["b_field"] = config.bFieldInZ / acts.UnitConstants.T
    if config.useTimeDoubletCut:
        options["doublet_time_sigmas"] = config.doubletTimeCutNSigma
    if config.useTimeTripletCut:
        options["triplet_time_chi2"] = config.tripletTimeChi2Max
    return options


class SeedingAlgorithm(examples.IAlgorithm):  # type: ignore[misc]
    """Takes the place of `acts.examples.GridTripletSeedingAlgorithm`, with the same arguments.

    `config` is that algorithm's Config. Keywords set its members, or those of the default one.
    """

    def __init__(self, config: Any = None, level: Any = acts.logging.INFO, **settings: Any) -> None:
        super().__init__("DekkoSeeding", level)
        self.config = Config() if config is None else config
        for name, value in settings.items():
            if not hasattr(self.config, name):
                raise ValueError(f"GridTripletSeedingAlgorithm.Config has no member {name}")
            setattr(self.config, name, value)
        for name in ("inputSpacePoints", "outputSeeds"):
            if not getattr(self.config, name):
                raise ValueError(f"{name} must name a collection")
        self._timed = self.config.useTimeDoubletCut or self.config.useTimeTripletCut
        self._finder = SeedFinder(**options_of(self.config), allow_missing_times=True)
        self._points = examples.ReadDataHandle(self, acts.SpacePointContainer, "InputSpacePoints")
        self._points.initialize(self.config.inputSpacePoints)
        self._seeds = examples.WriteDataHandle(self, acts.SeedContainer, "OutputSeeds")
        self._seeds.initialize(self.config.outputSeeds)

    def execute(self, context: Any) -> Any:
        points = self._points(context.eventStore)
        seeds = acts.SeedContainer()
        seeds.assignSpacePointContainer(points)
        if len(points):
            found = self._finder({"spacepoints": self._columns(points)})["seeds"]
            rows = (found[n].tolist() for n in ("bottom", "middle", "top", "weight", "z_vertex"))
            for bottom, middle, top, weight, z_vertex in zip(*rows, strict=True):
                seed = seeds.createSeed()
                seed.assignSpacePointIndices((bottom, middle, top))
                seed.quality, seed.vertexZ = weight, z_vertex
        self._seeds(context, seeds)
        return examples.ProcessCode.SUCCESS

    def _columns(self, points: Any) -> dict[str, Any]:
        columns = {"x": points.x, "y": points.y, "z": points.z}
        columns |= {"variance_r": points.varianceR, "variance_z": points.varianceZ}
        if self._timed:
            columns["t"] = points.time.astype(np.float64) / NS
            columns["variance_t"] = points.varianceT.astype(np.float64) / NS**2
        return columns


def add_seeding(
    s: Any,
    spacePoints: str,
    outputSeeds: str = "seeds",
    config: Mapping[str, Any] | None = None,
    logLevel: Any = None,
    **_: Any,
) -> str:
    """The `customSeeder` for ACTS's `addSeeding`, whose `customSeederConfig` holds the settings."""
    level = s.config.logLevel if logLevel is None else logLevel
    names = {"inputSpacePoints": spacePoints, "outputSeeds": outputSeeds}
    s.addAlgorithm(SeedingAlgorithm(None, level, **{**(config or {}), **names}))
    return outputSeeds
