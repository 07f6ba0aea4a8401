#include "topo/kernels/summary.hpp"

#include "dekko/topo/clusterer.hpp"
#include "kernel/launch.hpp"
#include "kernel/reduce.hpp"
#include "kernel/table_access.hpp"

namespace dekko::topo {
namespace {

DEKKO_INLINE CellSummary summary_of_row(const Cells<kernel::ConstSpans>& in, int row) {
  const int bits = in.status != nullptr ? in.status[row] : +status::timed;
  const double energy = in.energy[row];
  if (energy == 0 || (bits & status::bad) != 0) return {};
  const bool timed = in.time != nullptr && (bits & status::timed) != 0 && energy > 0;
  return {1, core::abs(energy), core::abs(energy), timed ? energy : 0,
          timed ? energy * in.time[row] : 0};
}

}  // namespace

CellSummary summarize_cells(const ExecutionSpace& exec, const TableView<Cells>& cells,
                            kernel::Buffer<CellSummary>& partials) {
  const int rows = kernel::checked_rows(cells, Clusterer::max_batch_size);
  if (rows == 0) return {};
  const int rows_per_wave = core::max(core::ceil_div(rows, 1024), 4096);
  const int waves = core::ceil_div(rows, rows_per_wave);
  const Span<CellSummary> of_wave = partials.reserve(exec, waves);
  const Cells<kernel::ConstSpans> in = kernel::spans_of(cells);
  kernel::launch_waves(
      "dekko::cluster::summarize", exec, waves, KOKKOS_LAMBDA(int wave) {
        const int first = wave * rows_per_wave;
        CellSummary own;
        kernel::for_each(core::min(rows_per_wave, rows - first),
                         [&](int i) { own.merge(summary_of_row(in, first + i)); });
        const CellSummary all = kernel::merge_workers(own);
        kernel::once([&] { of_wave[wave] = all; });
      });
  std::vector<CellSummary> on_host;
  detail::copy_out(exec, on_host, kernel::view_of(of_wave, waves));
  exec.fence();
  CellSummary total;
  for (const CellSummary& part : on_host) total.merge(part);
  return total;
}

}  // namespace dekko::topo
