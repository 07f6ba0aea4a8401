/// A k-d tree of boxes, to find those that lie near each other. Cells may be of any sizes, and as
/// uneven in space as hits are, which a uniform grid would not bear.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

namespace dekko::topo {

struct Box {
  std::array<float, 3> centre, size;
  int cell;
};

class BoxTree {
 public:
  /// There must be a box. Appends the boxes' cells to `cells`, and gives each box its place there
  /// as its `cell`. Near boxes then have near numbers, in whatever order they came.
  BoxTree(std::vector<Box> boxes, std::vector<int>& cells) : boxes_(std::move(boxes)) {
    build(0, static_cast<int>(boxes_.size()));
    for (Box& box : boxes_) {
      cells.push_back(box.cell);
      box.cell = static_cast<int>(cells.size()) - 1;
    }
  }

  const std::vector<Box>& boxes() const { return boxes_; }

  /// f(a, b) once for each pair of its boxes whose edges are, on every axis, no further apart than
  /// `gap` times the smaller size; and for some that just miss that.
  template <class F>
  void for_each_pair(double gap, const F& f) const {
    visit(0, *this, 0, search_for(gap, 0, true), f);
  }
  /// The same for a box of its own and one of `other`, which is moved by `shift` on axis 1.
  template <class F>
  void for_each_pair(const BoxTree& other, double gap, double shift, const F& f) const {
    visit(0, other, 0, search_for(gap, shift, false), f);
  }

 private:
  static constexpr int leaf_size = 16;
  using Triple = std::array<float, 3>;

  /// Its first child follows it.
  struct Node {
    Triple low, high;  ///< Of the centres.
    Triple size;       ///< The largest.
    int begin, end;
    int second = 0;  ///< 0 in a leaf.

    void include(const Triple& other_low, const Triple& other_high, const Triple& other_size) {
      for (int i = 0; i < 3; ++i) {
        low[i] = std::min(low[i], other_low[i]);
        high[i] = std::max(high[i], other_high[i]);
        size[i] = std::max(size[i], other_size[i]);
      }
    }
  };
  struct Search {
    float gap;
    Triple shift;
    bool is_ordered;

    /// For a gap of -0.5 or more, it grows with each size.
    float reach(float a, float b) const { return (a + b) / 2 + gap * std::min(a, b); }
  };

  static Search search_for(double gap, double shift, bool is_ordered) {
    constexpr double margin = 0.01;  // For rounding.
    return {static_cast<float>(gap + margin), {0, static_cast<float>(shift), 0}, is_ordered};
  }

  /// Splits the axis on which most cells lie side by side.
  void build(int begin, int end) {
    Node node{boxes_[begin].centre, boxes_[begin].centre, {}, begin, end};
    for (int i = begin; i < end; ++i)
      node.include(boxes_[i].centre, boxes_[i].centre, boxes_[i].size);
    const std::size_t index = nodes_.size();
    nodes_.push_back(node);
    if (end - begin <= leaf_size) return;
    // Whole leaves go first.
    const int middle = begin + ((end - begin) / 2 + leaf_size - 1) / leaf_size * leaf_size;
    Triple cells{};
    for (int i = 0; i < 3; ++i) {
      const float usual = boxes_[middle].size[i];
      cells[i] = usual > 0 ? (node.high[i] - node.low[i]) / usual : 0;
    }
    const auto axis = std::max_element(cells.begin(), cells.end()) - cells.begin();
    std::nth_element(
        boxes_.begin() + begin, boxes_.begin() + middle, boxes_.begin() + end,
        [axis](const Box& a, const Box& b) { return a.centre[axis] < b.centre[axis]; });
    build(begin, middle);
    nodes_[index].second = static_cast<int>(nodes_.size());
    build(middle, end);
  }

  template <class F>
  void visit(int own, const BoxTree& other, int others, const Search& search, const F& f) const {
    const Node &a = nodes_[own], &b = other.nodes_[others];
    if (search.is_ordered && a.begin >= b.end) return;
    for (int i = 0; i < 3; ++i) {
      const float apart =
          std::max(a.low[i] - b.high[i] - search.shift[i], b.low[i] - a.high[i] + search.shift[i]);
      if (apart > search.reach(a.size[i], b.size[i])) return;
    }
    if (a.second != 0 && (b.second == 0 || a.end - a.begin >= b.end - b.begin)) {
      for (const int child : {own + 1, a.second}) visit(child, other, others, search, f);
    } else if (b.second != 0) {
      for (const int child : {others + 1, b.second}) visit(own, other, child, search, f);
    } else {
      visit_leaves(a, &other.boxes_[b.begin], b.end - b.begin, search,
                   search.is_ordered && own == others, f);
    }
  }

  /// Tests a box against a whole leaf in vector registers, as a branch for each would be a guess.
  template <class F>
  void visit_leaves(const Node& a, const Box* others, int count, const Search& search, bool are_one,
                    const F& f) const {
    std::array<std::array<float, leaf_size>, 3> centres{}, sizes{};
    for (int j = 0; j < count; ++j) {
      for (int i = 0; i < 3; ++i) {
        centres[i][j] = others[j].centre[i];
        sizes[i][j] = others[j].size[i];
      }
    }
    constexpr auto bits = [] {
      std::array<unsigned, leaf_size> each{};
      for (int j = 0; j < leaf_size; ++j) each[j] = 1U << j;
      return each;
    }();
    for (int own = a.begin; own < a.end; ++own) {
      const Box& box = boxes_[own];
      unsigned near = 0;
#pragma GCC unroll 1
      for (int j = 0; j < leaf_size; ++j) {
        const auto excess = [&](int i) {
          return std::abs(box.centre[i] - centres[i][j] - search.shift[i]) -
                 search.reach(box.size[i], sizes[i][j]);
        };
        near |= bits[j] &
                -static_cast<unsigned>(std::max(std::max(excess(0), excess(1)), excess(2)) <= 0);
      }
      near &= ((1U << count) - 1) & (are_one ? ~1U << (own - a.begin) : ~0U);
      for (; near != 0; near &= near - 1) f(box, others[std::countr_zero(near)]);
    }
  }

  std::vector<Box> boxes_;
  std::vector<Node> nodes_;
};

}  // namespace dekko::topo
