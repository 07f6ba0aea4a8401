/// HDF5's selections. An element's *index* counts through its dataset in C order, and its *rank*
/// counts through a selection in the same order. A virtual dataset pairs elements of equal rank.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "formats/hdf5/hdf5_handle.hpp"

namespace dekko::io {

using Extents = std::vector<std::int64_t>;

/// Throws InputError if they have over 2^60 elements.
std::int64_t volume_of(const Extents& extents);
Extents coordinates_of(std::int64_t index, const Extents& extents);

/// Elements with consecutive indices, and where the first belongs: its rank, or its place in
/// memory.
struct Run {
  std::int64_t index, length, target;
};

/// `count` blocks of `block` coordinates, `stride` apart.
struct Blocks {
  static constexpr std::int64_t unlimited = std::int64_t{1} << 61;

  std::int64_t start, stride, count, block;

  bool is_unlimited() const { return count == unlimited || block == unlimited; }
  std::int64_t size() const { return count * block; }
  std::int64_t nth(std::int64_t n) const { return start + n / block * stride + n % block; }
  /// How many of its coordinates lie below `end`.
  std::int64_t below(std::int64_t end) const;
  /// Only the first `n` coordinates count, though the last block stays whole.
  void limit_to(std::int64_t n);
};

/// A selection as a file has it, which does not say how large its dataset is.
struct Hyperslab {
  /// Throws InputError for one that no dataset could have. The caller holds an Hdf5Lock.
  static Hyperslab of(hid_t space);

  bool is_all() const { return boxes.empty(); }
  /// Of a regular one; -1 if there is none.
  int unlimited_axis() const;

  /// Each has blocks on every axis. A regular selection has one.
  std::vector<std::vector<Blocks>> boxes;
};

/// A hyperslab in a dataset, beyond whose first axis it may reach.
class Selection {
 public:
  using Visit = std::function<void(Run)>;

  Selection() = default;
  /// Throws InputError if it leaves the other axes.
  Selection(const Hyperslab& slab, const Extents& extents);

  std::int64_t size() const { return size_; }
  /// No element lies outside these indices.
  std::int64_t first() const { return first_; }
  std::int64_t end() const { return end_; }

  /// These two visit runs in rising order, with ranks as their targets.
  void among_indices(std::int64_t first, std::int64_t end, const Visit& visit) const;
  void among_ranks(std::int64_t first, std::int64_t end, const Visit& visit) const;

 private:
  void set_regular(std::vector<Blocks> axes, Extents extents);
  std::int64_t rank_from(std::int64_t index) const;

  /// Axes that are selected whole are merged into the one before them.
  std::vector<Blocks> axes_;
  Extents extents_;
  std::vector<Run> runs_;  ///< In place of those two, for an irregular one.
  std::int64_t size_ = 0, first_ = 0, end_ = 0;
};

}  // namespace dekko::io
