/// The geometry as the kernels want it, filtered for one set of options. Plain host code.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dekko/core/math.hpp"
#include "dekko/topo/geometry.hpp"
#include "dekko/topo/options.hpp"

namespace dekko::topo {

/// What the options and its place make of a cell. These bits lie above the geometry's flags.
namespace role {
inline constexpr int selected = 0x100;
inline constexpr int may_seed = 0x200;
inline constexpr int primary = 0x400;
inline constexpr int secondary = 0x800;
inline constexpr int near_axis = 0x1000;
}  // namespace role

struct alignas(16) Position {
  float x, y, z, volume;
};

struct alignas(16) Address {
  float eta, phi;
  int sampling;
  int traits;  ///< Bits of `flag` and `role`.
};

/// A cell's selected links. Those to the next sampling come first, so that a restricted cell's
/// links are a prefix, and one list serves growing, maxima and regrowing.
struct alignas(16) LinkSpan {
  int begin, grow_end, split_end, end;
};

struct alignas(16) TwoGaussians {
  float sigma1, sigma2, ratio, pileup;
};

struct FrontRow {
  float eta_min, eta_max, r, z;
};

/// Some of the links, cell by cell. Empty if the options have no use for them.
struct HostLinks {
  std::vector<int> offsets;
  std::vector<int> targets;
};

/// Links to up to three runs of consecutive cells, all in one sampling. A run is one word: the step
/// from the cell's own index to the run's first, above its length, which is 0 for no run.
struct alignas(16) LinkRuns {
  static constexpr int runs = 3, length_bits = 2, longest = (1 << length_bits) - 1;

  int words[runs] = {};  // NOLINT(modernize-avoid-c-arrays)
  int tail = 0;          ///< Twice the sampling, plus 1 if the cell's list goes on.

  bool operator==(const LinkRuns&) const = default;
};

/// Links as steps. Cells with the same steps share one list, so that those of a regular detector
/// fit a processor's cache. The first list is empty. A run may include the cell itself.
struct HostSteps {
  std::vector<int> starts;
  std::vector<LinkRuns> steps = {{}};
};

/// Where the search for an id starts, in a table of 2^bits places.
DEKKO_INLINE int id_hash(std::uint64_t id, int bits) {
  id = (id ^ id >> 32) * 0x9E3779B97F4A7C15;
  return static_cast<int>(((id ^ id >> 29) * 0xBF58476D1CE4E5B9) >> (64 - bits));
}

/// What the host keeps of the preparation.
struct Findings {
  std::int64_t followed_links = 0;
  std::int64_t unusable_noise_rows = 0;
  double typical_sigma = 0;  ///< The median of a sample of the usable ones, or 0.
  std::vector<std::string> warnings;
};

struct Prepared {
  std::vector<Position> positions;
  std::vector<Address> addresses;
  int cells_near_axis = 0;
  std::vector<LinkSpan> spans;
  std::vector<int> targets;
  HostLinks in_phi;               ///< For crosstalk.
  HostLinks inward;               ///< For the veto.
  HostLinks outward;              ///< For the veto.
  bool splits_both_ways = false;  ///< Regrowing can follow each link of growing, both ways.
  HostSteps in_layer;             ///< For isolation.
  /// The reverse of `in_layer`. Empty if they are the same, as they mostly are.
  HostSteps into_cell;

  /// The noise table's sigma where E / sigma is all there is to a cell; -1 if the cell takes no
  /// part; otherwise 0.
  std::vector<float> plain_sigma;
  std::vector<TwoGaussians> two_gaussians;  ///< Empty unless some row has and uses them.
  std::vector<float> noise_offsets;         ///< Empty if all are 0.

  std::vector<int> cell_by_id;  ///< Open addressing; -1 is free.
  int id_bits = 1;
  std::vector<FrontRow> front;
  Findings findings;
};

/// Checks the geometry and the options, and throws InputError.
Prepared prepare(const Geometry& geometry, const ClusterOptions& options);

}  // namespace dekko::topo
