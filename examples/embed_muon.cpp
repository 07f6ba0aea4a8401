// Fills a container with drift circles, calibrates them in a kernel, and fits the segment.
#include <Kokkos_Core.hpp>
#include <cmath>
#include <dekko/muon/container.hpp>
#include <dekko/muon/covariance.hpp>
#include <dekko/muon/segment_finder.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  using namespace dekko;
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const ExecutionSpace exec;

  // The tubes that the line y = 5 + 0.3 z crosses, with radii that read 2 % too large.
  std::vector<muon::SpacePoint> bucket;
  for (int layer = 1; layer <= 6; ++layer) {
    const double z = 26. * layer + (layer > 3 ? 0 : -180), y = 5 + 0.3 * z;
    const double stagger = 15. * (layer % 2), wire = 30 * std::round((y - stagger) / 30) + stagger;
    bucket.push_back({.id = {.measures_eta = true, .layer = layer},
                      .position = {0, wire, z},
                      .variances = {.eta = 0.01},
                      .drift_radius = 1.02 * std::abs(wire - y) / std::hypot(1, 0.3)});
  }
  muon::SpacePointContainer points({bucket});
  points.copy_to_device(exec);

  // A kernel takes the handle by value, and reads points through the same proxy as the host.
  const muon::SpacePointHandle handle = points.device_handle();
  Kokkos::parallel_for(
      "calibrate", Kokkos::RangePolicy<>(exec, 0, points.size()), KOKKOS_LAMBDA(int i) {
        if (handle[i].is_straw()) handle.points.drift_radius[i] /= 1.02;
      });

  // Keep the finder and its outputs between calls: they then allocate nothing. Any TableViews will
  // do as input, so a program with its own columns needs no container.
  muon::SegmentFinder finder({.pull_cut = 5});
  Table<muon::Segments> segments;
  Table<muon::SegmentHits> hits;
  finder.run(exec, points.device_points(), points.device_buckets(), segments, hits);

  const HostTable<muon::Segments> found = segments.download(exec);
  if (found.rows() != 1) return 1;
  std::cout << "y0 = " << found.y0[0] << " +- " << std::sqrt(found.cov_00[0])
            << " mm, theta = " << found.theta[0] << " +- "
            << std::sqrt(muon::angle_covariance(found, 0)[1][1]) << ", from " << hits.rows()
            << " hits\n";
  return std::abs(found.y0[0] - 5) < 1e-6 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
