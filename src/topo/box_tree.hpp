/// A k-d tree of boxes, to find those that lie near each other. Cells may be of any sizes, and as
/// uneven in space as hits are, which a uniform grid would not bear.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

namespace dekko::topo {

struct Box {
  std::array<float, 3> centre, size;
  int cell;
};

class BoxTree {
 public:
  /// Each box counts as `scale` times its size.
  BoxTree(std::vector<Box> boxes, double scale) : boxes_(std::move(boxes)), scale_(scale) {
    if (!boxes_.empty()) build(0, static_cast<int>(boxes_.size()));
  }

  const std::vector<Box>& boxes() const { return boxes_; }

  /// f(a, b) once for each pair of its boxes that overlap, and for some that do not.
  template <class F>
  void for_each_pair(const F& f) const {
    if (!boxes_.empty()) visit(0, *this, 0, {0, true}, f);
  }
  /// The same for a box of its own and one of `other`, which is moved by `shift` on axis 1.
  template <class F>
  void for_each_pair(const BoxTree& other, double shift, const F& f) const {
    if (!boxes_.empty() && !other.boxes_.empty()) visit(0, other, 0, {shift, false}, f);
  }

 private:
  static constexpr int leaf_size = 8;

  struct Bounds {
    std::array<double, 3> low, high;

    bool meets(const Bounds& other, double shift) const {
      return low[0] <= other.high[0] && other.low[0] <= high[0] &&
             low[1] <= other.high[1] + shift && other.low[1] + shift <= high[1] &&
             low[2] <= other.high[2] && other.low[2] <= high[2];
    }
    void include(const Bounds& other) {
      for (int i = 0; i < 3; ++i) {
        low[i] = std::min(low[i], other.low[i]);
        high[i] = std::max(high[i], other.high[i]);
      }
    }
  };
  /// Its first child follows it.
  struct Node {
    Bounds bounds;
    int begin, end;
    int second = 0;  ///< 0 in a leaf.
  };
  struct Search {
    double shift;
    bool is_ordered;
  };

  Bounds bounds_of(const Box& box) const {
    Bounds bounds{};
    for (int i = 0; i < 3; ++i) {
      bounds.low[i] = box.centre[i] - scale_ / 2 * box.size[i];
      bounds.high[i] = box.centre[i] + scale_ / 2 * box.size[i];
    }
    return bounds;
  }

  /// The axis on which most cells lie side by side.
  int widest_axis(int begin, int end) const {
    std::array<float, 3> low = boxes_[begin].centre, high = low, size{};
    for (int box = begin; box < end; ++box) {
      for (int i = 0; i < 3; ++i) {
        low[i] = std::min(low[i], boxes_[box].centre[i]);
        high[i] = std::max(high[i], boxes_[box].centre[i]);
        size[i] += boxes_[box].size[i];
      }
    }
    for (int i = 0; i < 3; ++i) size[i] = size[i] > 0 ? (high[i] - low[i]) / size[i] : 0;
    return static_cast<int>(std::max_element(size.begin(), size.end()) - size.begin());
  }

  int build(int begin, int end) {
    const auto index = static_cast<int>(nodes_.size());
    nodes_.push_back({bounds_of(boxes_[begin]), begin, end});
    if (end - begin <= leaf_size) {
      for (int box = begin; box < end; ++box) nodes_[index].bounds.include(bounds_of(boxes_[box]));
      return index;
    }
    const int middle = begin + (end - begin) / 2, axis = widest_axis(begin, end);
    std::nth_element(
        boxes_.begin() + begin, boxes_.begin() + middle, boxes_.begin() + end,
        [axis](const Box& a, const Box& b) { return a.centre[axis] < b.centre[axis]; });
    const int first = build(begin, middle), second = build(middle, end);
    nodes_[index].second = second;
    for (const int child : {first, second}) nodes_[index].bounds.include(nodes_[child].bounds);
    return index;
  }

  template <class F>
  void visit(int own, const BoxTree& other, int others, Search search, const F& f) const {
    const Node &a = nodes_[own], &b = other.nodes_[others];
    if ((search.is_ordered && a.begin >= b.end) || !a.bounds.meets(b.bounds, search.shift)) return;
    if (a.second != 0 && (b.second == 0 || a.end - a.begin >= b.end - b.begin)) {
      for (const int child : {own + 1, a.second}) visit(child, other, others, search, f);
    } else if (b.second != 0) {
      for (const int child : {others + 1, b.second}) visit(own, other, child, search, f);
    } else {
      for (int i = a.begin; i < a.end; ++i) {
        if (!bounds_of(boxes_[i]).meets(b.bounds, search.shift)) continue;
        for (int j = search.is_ordered ? std::max(i + 1, b.begin) : b.begin; j < b.end; ++j) {
          f(boxes_[i], other.boxes_[j]);
        }
      }
    }
  }

  std::vector<Box> boxes_;
  double scale_;
  std::vector<Node> nodes_;
};

}  // namespace dekko::topo
