/// The prepared geometry on the device.
#pragma once

#include <memory>
#include <vector>

#include "kernel/lanes.hpp"
#include "kernel/team.hpp"
#include "kernel/workspace.hpp"
#include "topo/kernels/tuning.hpp"
#include "topo/prepare.hpp"

namespace dekko::topo {

struct LinksView {
  Span<const int> offsets;
  Span<const int> targets;
};

/// Addresses in lanes.
struct AddressLanes {
  DEKKO_INLINE AddressLanes(Span<const Address> addresses, kernel::Ints cell) {
    const kernel::Quad<kernel::Floats> words = kernel::gather_words(addresses, cell);
    eta = kernel::to_double(words.a);
    phi = kernel::to_double(words.b);
    sampling = kernel::as_ints(words.c);
    traits = kernel::as_ints(words.d);
  }

  kernel::Doubles eta, phi;
  kernel::Ints sampling, traits;
};

/// A vector in each lane. Its sums associate as Eigen's do.
struct VectorLanes {
  kernel::Doubles x, y, z;

  DEKKO_INLINE kernel::Doubles dot(const VectorLanes& b) const {
    return x * b.x + (y * b.y + z * b.z);
  }
  DEKKO_INLINE VectorLanes cross(const VectorLanes& b) const {
    return {y * b.z - z * b.y, z * b.x - x * b.z, x * b.y - y * b.x};
  }
  DEKKO_INLINE VectorLanes times(const kernel::Doubles& k) const { return {x * k, y * k, z * k}; }
};

DEKKO_INLINE VectorLanes either(kernel::DoubleMask mask, const VectorLanes& if_set,
                                const VectorLanes& otherwise) {
  using kernel::select;
  return {select(mask, if_set.x, otherwise.x), select(mask, if_set.y, otherwise.y),
          select(mask, if_set.z, otherwise.z)};
}

struct PositionLanes : VectorLanes {
  DEKKO_INLINE PositionLanes(Span<const Position> positions, kernel::Ints cell) {
    const kernel::Quad<kernel::Floats> words = kernel::gather_words(positions, cell);
    x = kernel::to_double(words.a);
    y = kernel::to_double(words.b);
    z = kernel::to_double(words.c);
    volume = kernel::to_double(words.d);
  }

  kernel::Doubles volume;
};

struct StepsView {
  Span<const int> starts;
  Span<const LinkRuns> steps;

  // These two take a scalar or lanes.
  template <class Cell>
  DEKKO_INLINE static Cell first_of(Cell cell, Cell run) {
    return cell + (run >> LinkRuns::length_bits);
  }
  template <class Cell>
  DEKKO_INLINE static Cell length_of(Cell run) {
    return run & +LinkRuns::longest;
  }

  /// f(target, sampling) for the links of a cell, and perhaps for the cell itself.
  template <class F>
  DEKKO_INLINE void for_each_target(int cell, const F& f) const {
    DEKKO_ROLLED
    for (Span<const LinkRuns> list = steps + starts[cell];; list += 1) {
      DEKKO_ROLLED
      for (const int run : list->words) {
        DEKKO_ROLLED
        for (int i = 0; i < length_of(run); ++i) f(first_of(cell, run) + i, list->tail >> 1);
      }
      if ((list->tail & 1) == 0) return;
    }
  }
};

struct DetectorView {
  int cells;
  int gains;
  int samplings;
  int front_rows;
  int id_bits;
  int cells_near_axis;
  bool splits_both_ways;
  Span<const Position> positions;
  Span<const Address> addresses;
  Span<const LinkSpan> spans;
  Span<const int> targets;
  LinksView in_phi, inward, outward;
  StepsView in_layer, into_cell;
  Span<const float> sigma;
  Span<const float> noise_offsets;  ///< May be null.
  Span<const float> plain_sigma;
  Span<const TwoGaussians> two_gaussians;  ///< May be null.
  Span<const std::uint64_t> ids;
  Span<const int> cell_by_id;
  Span<const FrontRow> front;

  /// For a loop over cell_at(i), i < end: fetches the links of the cells that are soon to come.
  template <class CellAt>
  DEKKO_INLINE void prefetch_links(int i, int end, const CellAt& cell_at) const {
    if (!kernel::prefetches) return;
    kernel::prefetch(spans + cell_at(core::min(i + 32, end - 1)));
    prefetch_targets(cell_at(core::min(i + 18, end - 1)));
  }
  /// The lines of its first and last step of 16 links, idle lanes included.
  DEKKO_INLINE void prefetch_targets(int cell) const {
    const LinkSpan span = spans[cell];
    kernel::prefetch(targets + span.begin);
    kernel::prefetch(targets + span.begin + 15);
    kernel::prefetch(targets + span.begin + ((span.end - span.begin - 1) | 15));
  }

  /// Fetches the tags that a cell links to. Neighbours in a list mostly share a cache line.
  template <class RowOf>
  DEKKO_INLINE void prefetch_linked(int cell, Span<const int> tags, const RowOf& row_of) const {
    const LinkSpan span = kernel::prefetches ? spans[cell] : LinkSpan{};
    for (int link = span.begin; link < span.end; ++link)
      kernel::prefetch(tags + row_of(targets[link]));
  }
};

class Detector {
 public:
  /// Throws MemoryLimitError if the tables take more than `memory_limit` bytes.
  Detector(const ExecutionSpace& exec, const Geometry& geometry, Prepared prepared,
           std::int64_t memory_limit);

  const DetectorView& view() const { return view_; }
  const Findings& findings() const { return findings_; }
  std::int64_t allocated_bytes() const { return allocated_bytes_; }
  /// Without the padding, which depends on the backend.
  std::int64_t table_bytes() const { return table_bytes_; }

 private:
  /// Null for no values.
  template <class T>
  Span<const T> upload(const ExecutionSpace& exec, kernel::Workspace& workspace,
                       const std::vector<T>& values);

  std::vector<std::shared_ptr<void>> tables_;
  DetectorView view_{};
  Findings findings_;
  std::int64_t allocated_bytes_ = 0;
  std::int64_t table_bytes_ = 0;
};

}  // namespace dekko::topo
