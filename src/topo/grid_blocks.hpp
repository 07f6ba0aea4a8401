/// A grid's blocks, and which of them lie beside or behind each other.
#pragma once

#include <string>
#include <vector>

#include "dekko/topo/geometry.hpp"

namespace dekko::topo {

struct Block {
  int layer;
  double eta_min;
  double eta_max;
  int n_eta;
  int n_phi;
  int first_cell;
  const std::string* calorimeter;

  double width() const { return (eta_max - eta_min) / n_eta; }
  double eta_at(double bins) const { return eta_min + bins * width(); }
};

struct EtaRange {
  double low;
  double high;
};

/// A block that another's cells may link to.
struct NearBlock {
  const Block* block;
  /// For a block of another layer: where no third layer lies between the two.
  std::vector<EtaRange> open = {};
};

/// Edges that differ by no more than this are the same. It covers their rounding to float32.
double eta_tolerance(const std::vector<Block>& blocks);

/// The widest gap across which two blocks of a layer still touch: half of the narrower bin.
double widest_crack(const Block& a, const Block& b);

/// For each block, those near it, itself included, by layer and then eta. Throws InputError if two
/// of a layer overlap.
std::vector<std::vector<NearBlock>> near_blocks(const std::vector<Block>& blocks, double tolerance);

}  // namespace dekko::topo
