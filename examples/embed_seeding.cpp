// Seeds points that a host program already holds on the device.
#include <Kokkos_Core.hpp>
#include <dekko/seeding/seed_finder.hpp>
#include <dekko/seeding/simulate.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  using namespace dekko;
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const ExecutionSpace exec;

  // This stands in for the host program's own data: four events.
  const seeding::Events events = seeding::simulate({.pile_up = 20}, 0, 4);
  Table<seeding::SpacePoints> own;
  own.upload(exec, events.points);

  // Any Views will do, and so will raw device pointers. Nothing is copied.
  TableView<seeding::SpacePoints> points;
  points.offsets = own.offsets;
  points.x = own.x;
  points.y = own.y;
  points.z = View<const float>(own.z.data(), own.z.size());

  // Keep the finder and its output between calls: they then allocate nothing.
  seeding::SeedFinder finder({.min_pt = 0.5F, .impact_max = 3, .r_max = 200});
  Table<seeding::Seeds> seeds;
  finder.run(exec, points, seeds);

  // The columns are Views, ready for the next kernel on `exec`.
  const View<const float> pt = seeds.pt;
  int stiff = 0;
  Kokkos::parallel_reduce(
      "count_stiff_seeds", Kokkos::RangePolicy<>(exec, 0, seeds.rows()),
      KOKKOS_LAMBDA(int row, int& sum) { sum += pt(row) > 2 ? 1 : 0; }, stiff);

  std::cout << seeds.rows() << " seeds in " << seeds.events() << " events, " << stiff
            << " of them above 2 GeV\n";
  return seeds.rows() > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
