#include "topo/kernels/detector.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "kernel/hardware.hpp"

namespace dekko::topo {
namespace {

/// Frees `values` and returns their pages, which an allocator might keep. Otherwise a large
/// geometry would stay in memory twice.
template <class T>
void discard(std::vector<T>& values) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  auto* const start = reinterpret_cast<char*>(values.data());
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(start) % page;
  const std::size_t bytes = values.size() * sizeof(T);
  if (bytes >= lead + page) madvise(start + lead, (bytes - lead) / page * page, MADV_DONTNEED);
  values = std::vector<T>();
}

}  // namespace

template <class T>
Span<const T> Detector::upload(const ExecutionSpace& exec, kernel::Workspace& workspace,
                               const std::vector<T>& values) {
  if (values.empty()) return nullptr;
  const std::size_t size = values.size() + kernel::lane_padding;
  const auto bytes = static_cast<std::int64_t>(size * sizeof(T));
  if (bytes > workspace.available()) workspace.exceed(bytes);
  workspace.add(bytes);
  allocated_bytes_ += bytes;
  table_bytes_ += static_cast<std::int64_t>(values.size() * sizeof(T));
  const auto table =
      std::make_shared<View<T>>(Kokkos::view_alloc(exec, Kokkos::WithoutInitializing,
                                                   std::string("dekko::cluster::geometry")),
                                size);
  tables_.push_back(table);
  kernel::prefer_huge_pages(table->data(), values.size() * sizeof(T));
  detail::copy_in(exec, View<T>(table->data(), values.size()), values);
  exec.fence();
  return kernel::make_span(table->data(), std::ssize(values), kernel::lane_padding);
}

Detector::Detector(const ExecutionSpace& exec, const Geometry& geometry, Prepared prepared,
                   std::int64_t memory_limit)
    : findings_(std::move(prepared.findings)) {
  kernel::Workspace workspace(memory_limit);
  const auto put = [&](auto& values) {
    const auto on_device = upload(exec, workspace, values);
    discard(values);
    return on_device;
  };
  const auto put_links = [&](HostLinks& links) {
    return LinksView{put(links.offsets), put(links.targets)};
  };
  const auto put_steps = [&](HostSteps& links) {
    return StepsView{put(links.starts), put(links.steps)};
  };
  view_.cells = static_cast<int>(geometry.size());
  view_.gains = static_cast<int>(geometry.noise.events());
  view_.samplings = static_cast<int>(geometry.samplings.size());
  view_.front_rows = static_cast<int>(prepared.front.size());
  view_.id_bits = prepared.id_bits;
  view_.cells_near_axis = prepared.cells_near_axis;
  view_.positions = put(prepared.positions);
  view_.addresses = put(prepared.addresses);
  view_.spans = put(prepared.spans);
  view_.targets = put(prepared.targets);
  view_.in_phi = put_links(prepared.in_phi);
  view_.inward = put_links(prepared.inward);
  view_.outward = put_links(prepared.outward);
  view_.splits_both_ways = prepared.splits_both_ways;
  view_.in_layer = put_steps(prepared.in_layer);
  view_.into_cell =
      prepared.into_cell.starts.empty() ? view_.in_layer : put_steps(prepared.into_cell);
  view_.sigma = upload(exec, workspace, geometry.noise.sigma);
  view_.noise_offsets = put(prepared.noise_offsets);
  view_.plain_sigma = put(prepared.plain_sigma);
  view_.two_gaussians = put(prepared.two_gaussians);
  view_.ids = upload(exec, workspace, geometry.cells.id);
  view_.cell_by_id = put(prepared.cell_by_id);
  view_.front = put(prepared.front);
}

}  // namespace dekko::topo
