/// The prepared geometry on the device.
#pragma once

#include <memory>
#include <vector>

#include "core/crew.hpp"
#include "core/huge_pages.hpp"
#include "core/record_lanes.hpp"
#include "core/workspace.hpp"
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
  Detector(const ExecutionSpace& exec, core::Workspace& workspace, const Geometry& geometry,
           const Prepared& prepared)
      : unusable_noise_rows_(prepared.unusable_noise_rows) {
    const auto put = [&](const auto& values) { return upload(exec, workspace, values); };
    const auto put_links = [&](const HostLinks& links) {
      return LinksView{put(links.offsets), put(links.targets)};
    };
    const auto put_steps = [&](const HostSteps& links) {
      return StepsView{put(links.starts), put(links.steps)};
    };
    view_.cells = static_cast<int>(geometry.size());
    view_.gains = static_cast<int>(geometry.noise.events());
    view_.samplings = static_cast<int>(geometry.samplings.size());
    view_.front_rows = static_cast<int>(prepared.front.size());
    view_.id_bits = prepared.id_bits;
    view_.positions = put(prepared.positions);
    view_.addresses = put(prepared.addresses);
    view_.spans = put(prepared.spans);
    view_.targets = put(prepared.targets);
    view_.in_phi = put_links(prepared.in_phi);
    view_.inward = put_links(prepared.inward);
    view_.outward = put_links(prepared.outward);
    const bool both_ways = prepared.source_spans.empty();
    view_.source_spans = both_ways ? view_.spans : put(prepared.source_spans);
    view_.sources = both_ways ? view_.targets : put(prepared.sources);
    view_.in_layer = put_steps(prepared.in_layer);
    view_.into_cell =
        prepared.into_cell.starts.empty() ? view_.in_layer : put_steps(prepared.into_cell);
    view_.sigma = put(geometry.noise.sigma);
    view_.plain_sigma = put(prepared.plain_sigma);
    view_.two_gaussians = put(prepared.two_gaussians);
    view_.ids = put(geometry.cells.id);
    view_.cell_by_id = put(prepared.cell_by_id);
    view_.front = put(prepared.front);
  }

  const DetectorView& view() const { return view_; }
  std::int64_t unusable_noise_rows() const { return unusable_noise_rows_; }

 private:
  /// Null for no values.
  template <class T>
  const T* upload(const ExecutionSpace& exec, core::Workspace& workspace,
                  const std::vector<T>& values) {
    const auto buffer = std::make_shared<core::Buffer<T>>(workspace, "dekko::cluster::geometry");
    buffers_.push_back(buffer);
    core::prefer_huge_pages(buffer->reserve(exec, std::ssize(values)), values.size() * sizeof(T));
    return core::upload(exec, *buffer, values);
  }

  std::vector<std::shared_ptr<void>> buffers_;
  DetectorView view_{};
  std::int64_t unusable_noise_rows_;
};

}  // namespace dekko::topo
