/// The prepared geometry on the device.
#pragma once

#include <memory>
#include <vector>

#include "core/crew.hpp"
#include "core/huge_pages.hpp"
#include "core/workspace.hpp"
#include "topo/prepare.hpp"

namespace dekko::topo {

struct LinksView {
  const int* offsets;
  const int* targets;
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
  LinksView in_phi, inward, outward, in_layer, into_cell;
  const float* sigma;
  const float* plain_sigma;
  const TwoGaussians* two_gaussians;  ///< May be null.
  const std::uint64_t* ids;
  const int* cell_by_id;
  const FrontRow* front;

  /// For a loop over cell_at(i), i < end: fetches the links of the cells that are soon to come.
  template <class CellAt>
  DEKKO_INLINE void prefetch_links(int i, int end, const CellAt& cell_at) const {
    if (core::on_gpu) return;
    core::prefetch(spans + cell_at(core::min(i + 14, end - 1)));
    const LinkSpan soon = spans[cell_at(core::min(i + 6, end - 1))];
    core::prefetch(targets + soon.begin);
    core::prefetch(targets + soon.end);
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
    view_.in_layer = put_links(prepared.in_layer);
    view_.into_cell =
        prepared.into_cell.offsets.empty() ? view_.in_layer : put_links(prepared.into_cell);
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
