/// The prepared geometry on the device.
#pragma once

#include <memory>
#include <vector>

#include "kernel/crew.hpp"
#include "kernel/record_lanes.hpp"
#include "kernel/workspace.hpp"
#include "topo/prepare.hpp"

namespace dekko::topo {

struct LinksView {
  const int* offsets;
  const int* targets;
};

/// One cell's list in a HostSteps.
struct Steps {
  int cell;
  int count;
  const int* steps;

  DEKKO_INLINE int target(int step) const { return cell + (step >> 1); }
};

/// Addresses in lanes.
struct AddressLanes {
  DEKKO_INLINE AddressLanes(const Address* addresses, core::Ints cell) {
    const core::Quad<core::Floats> words = core::gather_words(addresses, cell);
    eta = core::to_double(words.a);
    phi = core::to_double(words.b);
    sampling = core::whole(words.c);
    traits = core::whole(words.d);
  }

  core::Doubles eta, phi;
  core::Ints sampling, traits;
};

/// A vector in each lane. Its sums associate as Eigen's do.
struct VectorLanes {
  core::Doubles x, y, z;

  DEKKO_INLINE core::Doubles dot(const VectorLanes& b) const {
    return x * b.x + (y * b.y + z * b.z);
  }
  DEKKO_INLINE VectorLanes cross(const VectorLanes& b) const {
    return {y * b.z - z * b.y, z * b.x - x * b.z, x * b.y - y * b.x};
  }
};

struct PositionLanes : VectorLanes {
  DEKKO_INLINE PositionLanes(const Position* positions, core::Ints cell) {
    const core::Quad<core::Floats> words = core::gather_words(positions, cell);
    x = core::to_double(words.a);
    y = core::to_double(words.b);
    z = core::to_double(words.c);
    volume = core::to_double(words.d);
  }

  core::Doubles volume;
};

struct StepsView {
  const int* starts;
  const int* steps;

  DEKKO_INLINE Steps of(int cell) const {
    const int* const list = steps + starts[cell];
    return {cell, *list, list + 1};
  }
};

struct DetectorView {
  int cells;
  int gains;
  int samplings;
  int front_rows;
  int id_bits;
  int cells_near_axis;
  const Position* positions;
  const Address* addresses;
  const LinkSpan* spans;
  const int* targets;
  const LinkSpan* source_spans;
  const int* sources;
  LinksView in_phi, inward, outward;
  StepsView in_layer, into_cell;
  const float* sigma;
  const float* plain_sigma;
  const TwoGaussians* two_gaussians;  ///< May be null.
  const std::uint64_t* ids;
  const int* cell_by_id;
  const FrontRow* front;

  /// Whether regrowing can follow each link of growing, both ways.
  DEKKO_INLINE bool splits_both_ways() const { return source_spans == spans; }

  /// For a loop over cell_at(i), i < end: fetches the links of the cells that are soon to come.
  template <class CellAt>
  DEKKO_INLINE void prefetch_links(int i, int end, const CellAt& cell_at) const {
    if (core::on_gpu) return;
    core::prefetch(spans + cell_at(core::min(i + 18, end - 1)));
    const LinkSpan soon = spans[cell_at(core::min(i + 10, end - 1))];
    core::prefetch(targets + soon.begin);
    core::prefetch(targets + soon.end);
  }

  /// Fetches the tags that a cell links to. Neighbours in a list mostly share a cache line.
  template <class RowOf>
  DEKKO_INLINE void prefetch_linked(int cell, const int* tags, const RowOf& row_of) const {
    const LinkSpan span = core::on_gpu ? LinkSpan{} : spans[cell];
    for (int link = span.begin; link < span.end; link += 2)
      core::prefetch(tags + row_of(targets[link]));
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
  const T* upload(const ExecutionSpace& exec, core::Workspace& workspace,
                  const std::vector<T>& values);

  std::vector<std::shared_ptr<void>> tables_;
  DetectorView view_{};
  Findings findings_;
  std::int64_t allocated_bytes_ = 0;
  std::int64_t table_bytes_ = 0;
};

}  // namespace dekko::topo
