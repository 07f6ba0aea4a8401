"""ACTS simulates pions with Fatras, dekko seeds them, and ACTS's track finder follows the seeds.

Needs `pip install pyacts`.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import acts
from acts import examples
from acts.examples import reconstruction, simulation

import dekko.acts

u = acts.UnitConstants
QUIET = acts.logging.ERROR
PIXELS, STRIPS = (7, 8, 9), (12, 13, 14, 16, 17, 18)  # Volumes of the generic detector.
CUTS = {
    "minPt": 500 * u.MeV,
    "bFieldInZ": 2 * u.T,
    "impactMax": 3 * u.mm,
    "rMax": 200 * u.mm,
    "deltaRMin": 1 * u.mm,
    "deltaRMax": 300 * u.mm,
    "collisionRegionMin": -250 * u.mm,
    "collisionRegionMax": 250 * u.mm,
    "radLengthPerSeed": 0.1,
    "maxSeedsPerSpM": 1,
    "useTimeTripletCut": True,
}


def write_detector_files(folder: Path) -> tuple[Path, Path]:
    """How each volume measures, with 30 ps in the pixels, and which volumes give space points."""

    def smearing(volume: int) -> dict[str, Any]:
        widths = {0: 15 * u.um, 1: 15 * u.um} | ({5: 30 * u.ps} if volume in PIXELS else {})
        each = [{"index": i, "mean": 0, "stddev": w, "type": "Gauss"} for i, w in widths.items()]
        return {"volume": volume, "value": {"smearing": each}}

    kind = {"format-version": 0, "value-identifier": "digitization-configuration"}
    entries = [smearing(volume) for volume in PIXELS + STRIPS]
    digitisation, selection = folder / "digitisation.json", folder / "selection.json"
    digitisation.write_text(json.dumps({"acts-geometry-hierarchy-map": kind, "entries": entries}))
    selection.write_text(json.dumps([{"volume": volume} for volume in PIXELS]))
    return digitisation, selection


def find_tracks(seeder: Any, folder: Path, events: int = 4, threads: int = 1) -> Any:
    """Returns ACTS's statistics of the tracks."""
    detector = examples.GenericDetector(logLevel=QUIET)
    geometry = detector.trackingGeometry()
    field = acts.ConstantBField(acts.Vector3(0, 0, 2 * u.T))
    random = examples.RandomNumbers(seed=1)
    digitisation, selection = write_detector_files(folder)
    s = examples.Sequencer(
        events=events, numThreads=threads, logLevel=QUIET, trackFpes=False, outputDir=str(folder)
    )
    simulation.addParticleGun(
        s,
        simulation.MomentumConfig(1 * u.GeV, 10 * u.GeV, transverse=True),
        simulation.EtaConfig(-2.5, 2.5, uniform=True),
        particleConfig=simulation.ParticleConfig(5, acts.PdgParticle.ePionPlus, True),
        multiplicity=20,
        vtxGen=examples.GaussianVertexGenerator(
            mean=acts.Vector4(0, 0, 0, 0), stddev=acts.Vector4(0, 0, 50 * u.mm, 180 * u.ps)
        ),
        rnd=random,
    )
    simulation.addFatras(s, geometry, field, rnd=random)
    simulation.addDigitization(s, geometry, field, digitisation, rnd=random)
    simulation.addDigiParticleSelection(
        s, simulation.ParticleSelectorConfig(measurements=(7, None))
    )
    reconstruction.addSeeding(
        s,
        geometry,
        field,
        geoSelectionConfigFile=selection,
        seedingAlgorithm=reconstruction.SeedingAlgorithm.PythonCallable,
        customSeeder=seeder,
        customSeederConfig=CUTS,
    )
    reconstruction.addCKFTracks(
        s, geometry, field, reconstruction.TrackSelectorConfig(nMeasurementsMin=7)
    )
    performance = examples.PythonPatternRecognitionPerformanceWriter(
        level=QUIET,
        inputTracks="tracks",
        inputParticles="particles_selected",
        inputTrackParticleMatching="track_particle_matching",
        inputParticleTrackMatching="particle_track_matching",
        inputParticleMeasurementsMap="particle_measurements_map",
    )
    s.addWriter(performance)
    s.run()
    return performance.stats()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        stats = find_tracks(dekko.acts.add_seeding, Path(scratch))
    print(
        f"{stats['nTotalTracks']} tracks find {stats['efficiencyParticles']:.1%} of "
        f"{stats['nTotalParticles']} particles; {stats['fakeRatioTracks']:.1%} of them are fake"
    )
