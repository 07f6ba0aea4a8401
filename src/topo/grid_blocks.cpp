#include "topo/grid_blocks.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "topo/geometry_checks.hpp"

namespace dekko::topo {
namespace {

/// The deepest block so far at each eta.
class Surface {
 public:
  static constexpr int nothing = -1;

  /// Calls hidden(block, range) for each part that `block` hides.
  template <class Hidden>
  void cover(int block, EtaRange range, const Hidden& hidden) {
    auto part = cut_at(range.low);
    const auto end = cut_at(range.high);
    for (; part != end; part = from_.erase(part)) {
      if (part->second != nothing) hidden(part->second, {part->first, std::next(part)->first});
    }
    from_[range.low] = block;
  }

 private:
  std::map<double, int>::iterator cut_at(double eta) {
    return from_.emplace(eta, std::prev(from_.upper_bound(eta))->second).first;
  }

  std::map<double, int> from_{{-infinity, nothing}};  ///< Each holds up to the next.
};

}  // namespace

double eta_tolerance(const std::vector<Block>& blocks) {
  double largest = 1;
  double narrowest = infinity;
  for (const Block& block : blocks) {
    largest = std::max({largest, -block.eta_min, block.eta_max});
    narrowest = std::min(narrowest, block.width());
  }
  // About eight float32 steps, for edges that were also computed in float32.
  return std::min(1e-6 * largest, narrowest / 10);
}

double widest_crack(const Block& a, const Block& b) { return std::min(a.width(), b.width()) / 2; }

std::vector<std::vector<NearBlock>> near_blocks(const std::vector<Block>& blocks,
                                                double tolerance) {
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
    return std::pair(blocks[a].layer, blocks[a].eta_min) <
           std::pair(blocks[b].layer, blocks[b].eta_min);
  });
  // Both indices are places in `order`.
  std::vector<std::map<int, std::vector<EtaRange>>> found(blocks.size());
  Surface surface;
  for (int i = 0; i < std::ssize(order); ++i) {
    const Block& block = blocks[order[i]];
    EtaRange covered{block.eta_min, block.eta_max};
    found[i].try_emplace(i);
    if (i + 1 < std::ssize(order) && blocks[order[i + 1]].layer == block.layer) {
      const Block& next = blocks[order[i + 1]];
      const double gap = next.eta_min - block.eta_max;
      if (gap < -tolerance) {
        refuse_row(Vectors<Blocks>{}, "", order[i + 1], "overlaps the block of row ", order[i],
                   " in layer ", block.layer);
      }
      if (gap < widest_crack(block, next) - tolerance) {
        found[i].try_emplace(i + 1);
        found[i + 1].try_emplace(i);
        covered.high = next.eta_min;
      }
    }
    surface.cover(i, covered, [&](int before, EtaRange range) {
      if (range.high - range.low <= tolerance) return;
      found[i][before].push_back(range);
      found[before][i].push_back(range);
    });
  }
  std::vector<std::vector<NearBlock>> near(blocks.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (auto& [other, open] : found[i]) {
      near[order[i]].push_back({&blocks[order[other]], std::move(open)});
    }
  }
  return near;
}

}  // namespace dekko::topo
