// count_points FILE: reads with dekko::io, which needs no Kokkos.
#include <dekko/io/seeding_input.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: count_points FILE");
  const auto input = dekko::io::SeedingInput::open(argv[1]);
  std::cout << input->read(0, input->events()).points.rows() << " points\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
