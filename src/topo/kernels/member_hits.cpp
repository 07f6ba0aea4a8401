#include "topo/kernels/member_hits.hpp"

namespace dekko::topo {

void write_member_hits(const ExecutionSpace& exec, const DetectorView& detector,
                       const BatchView& batch, const Table<Members>& members,
                       Table<MemberHits>& out) {
  const auto rows = static_cast<int>(members.rows());
  out.resize(exec, batch.events, rows);
  Kokkos::deep_copy(exec, out.offsets, members.offsets);
  const auto to = kernel::spans_of(out);
  const Span<const std::int64_t> offsets = kernel::span_of(members.offsets);
  const Span<const std::int32_t> cells = kernel::span_of(members.cell);
  const Span<const std::uint64_t> ids = detector.ids;
  Kokkos::parallel_for(
      "dekko::cluster::member_hits", kernel::range_policy(exec, rows), KOKKOS_LAMBDA(int i) {
        const RowFinder row_of = batch.rows_of(kernel::event_of(offsets, batch.events, i));
        to.row[i] = row_of(cells[i]) - row_of.first;
        to.id[i] = ids[cells[i]];
      });
}

}  // namespace dekko::topo
