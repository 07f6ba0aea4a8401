#include "topo/neighbours.hpp"

#include <deque>
#include <numeric>
#include <set>
#include <span>
#include <utility>

#include "core/text.hpp"
#include "dekko/core/math.hpp"
#include "topo/layers.hpp"
#include "topo/shapes.hpp"

namespace dekko::topo {
namespace {

/// Gaps below these count as an overlap: side by side in a layer, and from layer to layer.
constexpr double shared_side = -0.5, shared_area = -0.1;

/// Takes links between cells as the trees number them.
class LinkList {
 public:
  LinkList(std::int64_t cells, std::int64_t most_links)
      : offsets_(cells + 1), most_links_(std::min(most_links, +Geometry::max_rows)) {}

  void add(int from, int to, int kind = 0, int kind_back = 0) {
    pairs_.push_back(
        {from, to, static_cast<std::uint16_t>(kind), static_cast<std::uint16_t>(kind_back)});
    ++offsets_[from];
    ++offsets_[to];
    if (2 * std::ssize(pairs_) <= most_links_) return;
    throw MemoryLimitError(core::concat("the geometry's ", offsets_.size() - 1,
                                        " cells have more than ", most_links_,
                                        " links; lower reach or the sizes if that is wrong"));
  }

  /// `cells` has the geometry's index for each of those numbers. A cell's links go by their target,
  /// whatever order the search had.
  HostTable<Links> take(const std::vector<int>& cells, bool with_kinds) {
    HostTable<Links> links;
    links.offsets.resize(offsets_.size());
    for (std::size_t i = 0; i < cells.size(); ++i) links.offsets[cells[i] + 1] = offsets_[i];
    std::partial_sum(links.offsets.begin(), links.offsets.end(), links.offsets.begin());
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
    std::vector<int> targets(links.rows());
    std::vector<std::uint16_t> kinds(with_kinds ? links.rows() : 0);
    const auto put = [&](int from, int to, std::uint16_t kind) {
      targets[--offsets_[from]] = cells[to];
      if (with_kinds) kinds[offsets_[from]] = kind;
    };
    for (; !pairs_.empty(); pairs_.pop_front()) {
      const Link& link = pairs_.front();
      put(link.from, link.to, link.kind);
      put(link.to, link.from, link.kind_back);
    }
    links.cell.resize(targets.size());
    links.kind.resize(kinds.size());
    for (std::size_t i = 0; i < cells.size(); ++i) {
      __builtin_prefetch(&links.offsets[cells[std::min(i + 8, cells.size() - 1)]]);
      const auto begin = targets.begin() + offsets_[i], end = targets.begin() + offsets_[i + 1];
      const std::int64_t first = links.offsets[cells[i]];
      constexpr int short_list = 256;
      const bool is_ranked = end - begin <= short_list;
      if (!is_ranked) sort_links({begin, end}, with_kinds ? &kinds[offsets_[i]] : nullptr);
      for (auto target = begin; target != end; ++target) {
        // Counting takes no branch, unlike sorting.
        const std::int64_t row =
            first + (is_ranked ? std::count_if(begin, end,
                                               [own = *target](int other) { return other < own; })
                               : target - begin);
        links.cell[row] = *target;
        if (with_kinds) links.kind[row] = kinds[target - targets.begin()];
      }
    }
    return links;
  }

 private:
  struct Link {
    int from, to;
    std::uint16_t kind, kind_back;
  };

  static void sort_links(std::span<int> targets, std::uint16_t* kinds) {
    std::vector<std::pair<int, std::uint16_t>> links(targets.size());
    for (std::size_t i = 0; i < links.size(); ++i)
      links[i] = {targets[i], kinds != nullptr ? kinds[i] : 0};
    std::ranges::sort(links);
    for (std::size_t i = 0; i < links.size(); ++i) {
      targets[i] = links[i].first;
      if (kinds != nullptr) kinds[i] = links[i].second;
    }
  }

  std::deque<Link> pairs_;
  std::vector<std::int64_t> offsets_;
  std::int64_t most_links_;
};

/// Where a layer lies, and what it covers.
class Extent {
 public:
  Extent(const Vectors<GeometryCells>& cells, const CellLayer& layer)
      : is_flat_(layer.coordinates == Coordinates::x_y), is_projective_(layer.is_projective()) {
    double r = 0, z = 0, rr = 0, rz = 0, zz = 0;
    for (const Box& box : layer.boxes) {
      const double own_r = radius_of(cells, box.cell);
      const double own_z = is_flat_ ? cells.z[box.cell] : std::abs(cells.z[box.cell]);
      r += own_r;
      z += own_z;
      rr += own_r * own_r;
      rz += own_r * own_z;
      zz += own_z * own_z;
      include(box, 1, covered_[1]);
      if (is_flat_ || box.centre[0] + box.size[0] / 2 > 0) include(box, 0, covered_[0]);
      if (box.centre[0] - box.size[0] / 2 < 0) include(box, 0, covered_[2]);
    }
    const auto n = static_cast<double>(layer.boxes.size());
    depth_ = (is_flat_ ? z : r) / n;
    if (!is_projective_) return;
    // The line in r and |z| that fits best, or for a single ring one that faces the origin.
    const double along = (rr - r * r / n - (zz - z * z / n)) / n, mixed = 2 * (rz - r * z / n) / n;
    const bool is_ring = std::abs(along) + std::abs(mixed) < layer.pitch * layer.pitch / 100;
    const core::SinCos normal =
        core::sincos(is_ring ? core::atan2(z, r) : (core::atan2(mixed, along) + core::pi) / 2);
    normal_ = {normal.cos, normal.sin};
    depth_ = (normal_[0] * r + normal_[1] * z) / n;
  }

  /// z for a wall, r for a barrel in z and phi, and else the distance from the origin in the
  /// direction (r, |z|), which is a unit vector.
  double depth(Pair<double> direction) const {
    return is_projective_ ? depth_ / (normal_[0] * direction[0] + normal_[1] * direction[1])
                          : depth_;
  }

  bool covers(const Box& box) const {
    for (int axis = 0; axis < (is_flat_ ? 2 : 1); ++axis) {
      const Pair<float> range = covered_.at(range_for(box, axis));
      const double half = (0.5 + shared_area) * box.size[axis];
      if (box.centre[axis] + half <= range[0] || box.centre[axis] - half >= range[1]) return false;
    }
    return true;
  }

 private:
  static void include(const Box& box, int axis, Pair<float>& range) {
    range = {std::min(range[0], box.centre[axis] - box.size[axis] / 2),
             std::max(range[1], box.centre[axis] + box.size[axis] / 2)};
  }

  /// Two end-caps may be one layer, so each side has a range of its own.
  int range_for(const Box& box, int axis) const {
    return axis == 0 && !is_flat_ && box.centre[0] < 0 ? 2 : axis;
  }

  bool is_flat_, is_projective_;
  double depth_;
  Pair<double> normal_{};
  std::array<Pair<float>, 3> covered_{
      {{infinity, -infinity}, {infinity, -infinity}, {infinity, -infinity}}};
};

class LayerLinker {
 public:
  LayerLinker(const Geometry& geometry, double gap, std::int64_t most_links)
      : geometry_(geometry),
        gap_(gap),
        layers_(layers_of(geometry)),
        list_(geometry.size(), most_links) {
    for (CellLayer& layer : layers_) {
      extents_.emplace_back(geometry.cells, layer);
      trees_.emplace_back(std::exchange(layer.boxes, {}), cells_);
    }
    std::vector<std::string> names(geometry.samplings.size());
    std::ranges::transform(geometry.samplings, names.begin(), &Sampling::calorimeter);
    std::vector<int> of_sampling(names.size());
    for (std::size_t i = 0; i < names.size(); ++i)
      of_sampling[i] = static_cast<int>(std::ranges::find(names, names[i]) - names.begin());
    for (const int cell : cells_)
      calorimeters_.push_back(of_sampling[geometry.cells.sampling[cell]]);
  }

  HostTable<Links> run() {
    for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
      link_within(layer);
      link_to_next(layer);
    }
    trees_.clear();
    return list_.take(cells_, true);
  }

 private:
  static constexpr double turn = 2 * core::pi;

  /// Whether the shift gives the shorter way round, so that no pair is met twice.
  bool is_nearest(std::size_t layer, const Box& a, const Box& b, double shift) const {
    if (layers_[layer].coordinates == Coordinates::x_y) return shift == 0;
    const double apart = double{a.centre[1]} - b.centre[1];
    return shift == (apart > core::pi ? turn : apart < -core::pi ? -turn : 0);
  }

  void link_within(std::size_t layer) {
    const auto link = [&](const Box& a, const Box& b, double shift) {
      const double in_eta = gap_between(a, b, 0);
      if (in_eta >= gap_) return;
      const double in_phi = gap_between(a, b, 1, shift);
      if (in_phi >= gap_ || !is_nearest(layer, a, b, shift)) return;
      if ((in_eta < shared_side) == (in_phi < shared_side)) {
        return list_.add(a.cell, b.cell, kind::corner, kind::corner);
      }
      const bool is_phi = in_eta < shared_side;
      const bool rises = is_phi ? b.centre[1] + shift > a.centre[1] : b.centre[0] > a.centre[0];
      list_.add((rises ? a : b).cell, (rises ? b : a).cell,
                is_phi ? kind::next_phi : kind::next_eta,
                is_phi ? kind::previous_phi : kind::previous_eta);
    };
    const BoxTree& tree = trees_[layer];
    tree.for_each_pair(gap_, [&](const Box& a, const Box& b) { link(a, b, 0); });
    if (layers_[layer].coordinates == Coordinates::x_y) return;
    tree.for_each_pair(tree, gap_, turn, [&](const Box& a, const Box& b) { link(a, b, turn); });
  }

  /// The nearest layer of greater depth that covers the cell, or -1. A far-forward detector, or the
  /// other end-cap, does not count.
  int next_layer(std::size_t own, const Box& box, const std::vector<int>& candidates) const {
    const int cell = cells_[box.cell];
    const double r = radius_of(geometry_.cells, cell), z = std::abs(geometry_.cells.z[cell]);
    const double distance = std::sqrt(r * r + z * z);
    const Pair<double> direction{r / distance, z / distance};
    const double from = extents_[own].depth(direction);
    int next = -1;
    double nearest = infinity;
    for (const int other : candidates) {
      const double to = extents_[other].depth(direction);
      if (!(to > from && to < nearest) || !extents_[other].covers(box)) continue;
      next = other;
      nearest = to;
      if (!layers_[own].is_projective()) break;
    }
    const bool is_near =
        nearest - from < 20 * layers_[own].pitch || (nearest / from > 1. / 3 && nearest / from < 3);
    return is_near ? next : -1;
  }

  void link_to_next(std::size_t layer) {
    const bool is_projective = layers_[layer].is_projective();
    const auto depth = [&](std::size_t i) { return is_projective ? 0 : extents_[i].depth({}); };
    std::vector<int> candidates;
    for (std::size_t other = 0; other < layers_.size(); ++other) {
      if (other != layer && layers_[other].coordinates == layers_[layer].coordinates &&
          depth(other) >= depth(layer)) {
        candidates.push_back(static_cast<int>(other));
      }
    }
    std::ranges::stable_sort(candidates, {}, depth);
    std::set<int> found;
    for (const Box& box : trees_[layer].boxes()) {
      next_[box.cell] = next_layer(layer, box, candidates);
      if (found.empty() || next_[box.cell] != next_[box.cell - 1]) found.insert(next_[box.cell]);
    }
    found.erase(-1);
    for (const int other : found) {
      // Walls before the origin get deeper towards lower z.
      const bool deepens = depth(other) >= 0;
      for (const double shift : {-turn, 0., +turn}) {
        if (shift != 0 && layers_[layer].coordinates == Coordinates::x_y) continue;
        trees_[layer].for_each_pair(
            trees_[other], shared_area, shift, [&](const Box& a, const Box& b) {
              if (gap_between(a, b, 0) < shared_area && gap_between(a, b, 1, shift) < shared_area &&
                  next_[a.cell] == other && is_nearest(layer, a, b, shift)) {
                link_in_depth((deepens ? a : b).cell, (deepens ? b : a).cell);
              }
            });
      }
    }
  }

  void link_in_depth(int front, int back) {
    if (calorimeters_[front] == calorimeters_[back]) {
      list_.add(front, back, kind::next_sampling, kind::previous_sampling);
    } else {
      list_.add(front, back, kind::next_calorimeter, kind::previous_calorimeter);
    }
  }

  const Geometry& geometry_;
  double gap_;
  std::vector<CellLayer> layers_;
  std::vector<Extent> extents_;
  std::vector<BoxTree> trees_;
  /// These go by the trees' numbers.
  std::vector<int> cells_, calorimeters_;
  std::vector<int> next_ = std::vector<int>(geometry_.size());
  LinkList list_;
};

}  // namespace

HostTable<Links> links_within_reach(const Vectors<GeometryCells>& cells, double reach,
                                    std::int64_t most_links) {
  std::vector<Box> boxes(cells.x.size());
  float farthest = 0;
  for (int cell = 0; cell < std::ssize(boxes); ++cell) {
    boxes[cell] = {{cells.x[cell], cells.y[cell], cells.z[cell]}, {}, cell};
    for (const float coordinate : boxes[cell].centre)
      farthest = std::max(farthest, std::abs(coordinate));
  }
  // So that a reach of just the cells' pitch survives the rounding of their positions.
  reach += 2 * std::numeric_limits<float>::epsilon() * farthest;
  LinkList list(std::ssize(boxes), most_links);
  const auto size = static_cast<float>(std::min(reach, 1e30));
  for (Box& box : boxes) box.size = {size, size, size};
  std::vector<int> order;
  BoxTree(std::move(boxes), order).for_each_pair(0, [&](const Box& a, const Box& b) {
    const auto is_near = [&](int axis) {
      return std::abs(double{a.centre[axis]} - b.centre[axis]) <= reach;
    };
    if (is_near(0) && is_near(1) && is_near(2)) list.add(a.cell, b.cell);
  });
  return list.take(order, false);
}

HostTable<Links> links_from_sizes(const Geometry& geometry, double gap, std::int64_t most_links) {
  return LayerLinker(geometry, gap, most_links).run();
}

}  // namespace dekko::topo
