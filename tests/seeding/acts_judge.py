"""ACTS's own seeder, from the wheel pyacts, under dekko's option names."""

import json
import time

import acts
import numpy as np
from acts import examples
from acts.examples import simulation

QUIET = acts.logging.ERROR
NS = acts.UnitConstants.ns
# Other options have ACTS's names, in lower case and with hyphens.
RENAMED = {
    "itk-fast-cuts": "useExtraCuts",
    "variable-middle-range": "useVariableMiddleSPRange",
}
TIME_CUTS = {
    "doublet-time-sigmas": ("useTimeDoubletCut", "doubletTimeCutNSigma"),
    "triplet-time-chi2": ("useTimeTripletCut", "tripletTimeChi2Max"),
}
CONFIRMATION = {
    "conf-r-max": "rMaxSeedConf",
    "conf-n-top-large-r": "nTopForLargeR",
    "conf-n-top-small-r": "nTopForSmallR",
    "conf-min-bottom-radius": "seedConfMinBottomRadius",
    "conf-max-z-origin": "seedConfMaxZOrigin",
    "conf-min-impact": "minImpactSeedConf",
}


def configured(options):
    """Whatever `options` leaves out keeps ACTS's default."""
    config = examples.GridTripletSeedingAlgorithm.Config()
    config.inputSpacePoints, config.outputSeeds = "points", "seeds"
    names = {name.lower(): name for name in dir(config)}
    regions = config.centralSeedConfirmationRange, config.forwardSeedConfirmationRange
    for name, value in options.items():
        if name == "b-field":
            config.bFieldInZ = value * acts.UnitConstants.T
        elif name == "conf-central-z":
            for region in regions:
                region.zMinSeedConf, region.zMaxSeedConf = value
        elif name in TIME_CUTS:
            for member, item in zip(TIME_CUTS[name], (True, value), strict=True):
                setattr(config, member, item)
        elif name in CONFIRMATION:
            for region, item in zip(regions, value, strict=True):
                setattr(region, CONFIRMATION[name], item)
        elif name.startswith("z-bin-neighbors"):
            pairs = list(zip(value[::2], value[1::2], strict=True))
            setattr(config, names[name.replace("-", "")], pairs)
        elif name != "volumes":
            setattr(config, RENAMED.get(name) or names[name.replace("-", "")], value)
    return config


class Points(examples.IAlgorithm):
    """Hands each event's rows of x, y, z, variance_r, variance_z, and any t and variance_t, on."""

    def __init__(self, events):
        super().__init__("Points", QUIET)
        self.events = events
        self.output = examples.WriteDataHandle(self, acts.SpacePointContainer, "output")
        self.output.initialize("points")

    def execute(self, context):
        kinds = ("SourceLinks", "X", "Y", "Z", "R", "VarianceR", "VarianceZ", "Time", "VarianceT")
        columns = sum(getattr(acts.SpacePointColumns, kind).value for kind in kinds)
        points = acts.SpacePointContainer(acts.SpacePointColumns(columns))
        rows = np.asarray(self.events[context.eventNumber], np.float32)
        radii = np.sqrt(rows[:, 0] ** 2 + rows[:, 1] ** 2)
        for row, r in zip(rows.tolist(), radii.tolist(), strict=True):
            point = points.createSpacePoint()
            point.x, point.y, point.z, point.varianceR, point.varianceZ = row[:5]
            point.r = r
            if row[5:]:
                point.time, point.varianceT = row[5] * NS, row[6] * NS**2
        self.output(context, points)
        self.done_at = time.perf_counter()
        return examples.ProcessCode.SUCCESS


class Seeds(examples.IAlgorithm):
    def __init__(self):
        super().__init__("Seeds", QUIET)
        self.found = []
        self.input = examples.ReadDataHandle(self, acts.SeedContainer, "input")
        self.input.initialize("seeds")

    def execute(self, context):
        self.called_at = time.perf_counter()
        seeds = self.input(context.eventStore)
        self.found.append({tuple(s.spacePointIndices): (s.quality, s.vertexZ) for s in seeds})
        return examples.ProcessCode.SUCCESS


def sequencer(events, skip=0):
    return examples.Sequencer(
        events=events, skip=skip, numThreads=1, logLevel=QUIET, trackFpes=False
    )


def timed_seeds_of(events, options, seeder=examples.GridTripletSeedingAlgorithm):
    """Also gives the seconds that the last event took."""
    chain, points, seeds = sequencer(len(events)), Points(events), Seeds()
    algorithm = seeder(configured(options), QUIET)
    for step in (points, algorithm, seeds):
        chain.addAlgorithm(step)
    chain.run()
    return seeds.found, seeds.called_at - points.done_at


def seeds_of(*arguments):
    """For each event, the weight and z_vertex of each (bottom, middle, top)."""
    return timed_seeds_of(*arguments)[0]


def parameters_of(bottom, middle, top, b_field):
    """Phi, theta and q/p."""
    bottom, middle, top = (acts.Vector3(*map(float, point)) for point in (bottom, middle, top))
    field = acts.Vector3(0, 0, b_field * acts.UnitConstants.T)
    free, _ = acts.estimateTrackParamsFromSeed(bottom, 0, middle, top, field)
    x, y, z, q_over_p = (free[i] for i in range(4, 8))
    return np.arctan2(y, x), np.arctan2(np.hypot(x, y), z), q_over_p


def run_chain(folder, first_event, events, options):
    """Simulates, digitises and seeds in ACTS's generic detector, with CSV output in `folder`."""
    pixels = (7, 8, 9)
    smearing = [{"index": i, "mean": 0, "stddev": 0.015, "type": "Gauss"} for i in (0, 1)]
    digitisation = folder / "digitisation.json"
    kind = {"format-version": 0, "value-identifier": "digitization-configuration"}
    entries = [{"volume": volume, "value": {"smearing": smearing}} for volume in pixels]
    digitisation.write_text(json.dumps({"acts-geometry-hierarchy-map": kind, "entries": entries}))

    detector = examples.GenericDetector(logLevel=QUIET)
    geometry = detector.trackingGeometry()
    field = acts.ConstantBField(acts.Vector3(0, 0, 2 * acts.UnitConstants.T))
    common = {"rnd": examples.RandomNumbers(seed=1), "outputDirCsv": folder}
    chain, seeds = sequencer(events, skip=first_event), Seeds()
    simulation.addParticleGun(
        chain,
        momentumConfig=simulation.MomentumConfig(0.5, 5, transverse=True),
        etaConfig=simulation.EtaConfig(-3, 3, uniform=True),
        particleConfig=simulation.ParticleConfig(200, acts.PdgParticle.ePionPlus, True),
        **common,
    )
    simulation.addFatras(chain, geometry, field, **common)
    simulation.addDigitization(chain, geometry, field, digitisation, **common)
    maker = examples.SpacePointMaker(
        level=QUIET,
        inputMeasurements="measurement_subset",
        outputSpacePoints="points",
        trackingGeometry=geometry,
        geometrySelection=[acts.GeometryIdentifier(volume=volume) for volume in pixels],
    )
    chain.addAlgorithm(maker)
    chain.addAlgorithm(examples.GridTripletSeedingAlgorithm(configured(options), QUIET))
    chain.addAlgorithm(seeds)
    chain.addWriter(
        examples.CsvSpacePointWriter(level=QUIET, inputSpacePoints="points", outputDir=str(folder))
    )
    chain.run()
    return seeds.found
