// Needs only dekko::dekko.
#include <Kokkos_Core.hpp>
#include <dekko/seeding/seed_finder.hpp>
#include <dekko/seeding/simulate.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  using namespace dekko;
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const ExecutionSpace exec;

  const seeding::Events event = seeding::simulate({.pile_up = 5}, 0, 1);
  Table<seeding::SpacePoints> points;
  points.upload(exec, event.points);
  Table<seeding::Seeds> seeds;
  seeding::SeedFinder({}).run(exec, points, seeds);
  std::cout << seeds.rows() << " seeds\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
