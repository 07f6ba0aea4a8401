#include "dekko/sensor/frame_sums.hpp"

#include "core/text.hpp"
#include "kernel/kokkos_compat.hpp"
#include "kernel/launch.hpp"

namespace dekko::sensor {
namespace {

DEKKO_INLINE void add_term(SplitSum& sum, std::uint64_t term) {
  sum.low += term & 0xFFFFFFFF;
  sum.high += term >> 32;
}

DEKKO_INLINE void add_atomically(SplitSum& sum, const SplitSum& part) {
  Kokkos::atomic_add(&sum.low, part.low);
  Kokkos::atomic_add(&sum.high, part.high);
}

/// A wave takes a row. Each of its workers adds its own share to the row's sums.
struct RowKernel {
  Span<const std::uint16_t> codes;
  int frames, rows, columns;  ///< Of the phase.
  Phase phase;
  std::int64_t frame_stride, row_stride;
  Span<std::uint32_t> site_sums;
  Span<RowSums> row_sums;

  DEKKO_INLINE void operator()(int row) const {
    RowSums own{};
    kernel::for_each(columns, [&](int column) {
      const int site = row * columns + column;
      const std::int64_t place =
          (phase.row + row * phase.height) * row_stride + phase.column + column * phase.width;
      std::uint64_t sum = 0;
      std::uint64_t squares = 0;
      for (std::int64_t frame = 0; frame < frames; ++frame) {
        const std::uint64_t code = codes[frame * frame_stride + place];
        sum += code;
        squares += code * code;
        own.zeros += code == 0 ? 1 : 0;
        own.bits |= code;
      }
      site_sums[site] = static_cast<std::uint32_t>(sum);
      own.first_frame += codes[place];
      own.all_frames += sum;
      add_term(own.squares, squares);
      add_term(own.site_squares, sum * sum);
    });
    Kokkos::atomic_add(&row_sums[row].first_frame, own.first_frame);
    Kokkos::atomic_add(&row_sums[row].all_frames, own.all_frames);
    if (own.zeros > 0) Kokkos::atomic_add(&row_sums[row].zeros, own.zeros);
    Kokkos::atomic_fetch_or(&row_sums[row].bits, own.bits);
    add_atomically(row_sums[row].squares, own.squares);
    add_atomically(row_sums[row].site_squares, own.site_squares);
  }
};

/// An item takes some rows of a column.
struct ColumnKernel {
  static constexpr int rows_per_item = 32;

  Span<const std::uint32_t> site_sums;
  int rows, columns;
  Span<std::uint64_t> column_sums;

  DEKKO_INLINE void operator()(int item) const {
    const int column = item % columns;
    const int first = item / columns * rows_per_item;
    std::uint64_t sum = 0;
    for (int row = first; row < core::min(first + rows_per_item, rows); ++row) {
      sum += site_sums[row * columns + column];
    }
    Kokkos::atomic_add(&column_sums[column], sum);
  }
};

}  // namespace

void FrameSummer::run(const ExecutionSpace& exec, const View<const std::uint16_t>& codes,
                      const Shape& shape, FrameSums& sums, const Phase& phase) {
  using dekko::detail::copy_out;
  using dekko::detail::front_of;
  if (std::min({shape.frames, shape.rows, shape.columns}) < 1 || shape.frames > max_group_frames ||
      shape.rows > (1 << 30) / shape.columns ||
      shape.size() != static_cast<std::int64_t>(codes.size())) {
    core::refuse("cannot sum ", codes.size(), " codes as ", shape.frames, " frames of ",
                 shape.columns, " x ", shape.rows);
  }
  if (std::min(phase.column, phase.row) < 0 || phase.column >= phase.width ||
      phase.row >= phase.height) {
    core::refuse("a phase must lie inside its cell");
  }
  const Shape part = phase.part_of(shape);
  if (part.sites() == 0) {
    sums = {{}, std::vector<std::uint64_t>(part.columns), {}};
    return;
  }
  const kernel::ScopedRegion region("dekko::sensor::emva");
  const auto rows = static_cast<int>(part.rows);
  const auto columns = static_cast<int>(part.columns);
  const auto site_sums = front_of(exec, sites_, part.sites(), "dekko::sensor::site_sums");
  const auto row_sums = front_of(exec, rows_, rows, "dekko::sensor::row_sums");
  const auto column_sums = front_of(exec, columns_, columns, "dekko::sensor::column_sums");
  kernel::fill("dekko::sensor::clear_rows", exec, kernel::span_of(row_sums), rows, RowSums{});
  kernel::fill("dekko::sensor::clear_columns", exec, kernel::span_of(column_sums), columns,
               std::uint64_t{0});
  kernel::launch_waves("dekko::sensor::sum_rows", exec, rows,
                       RowKernel{kernel::span_of(codes), static_cast<int>(shape.frames), rows,
                                 columns, phase, shape.sites(), shape.columns,
                                 kernel::span_of(site_sums), kernel::span_of(row_sums)});
  Kokkos::parallel_for(
      "dekko::sensor::sum_columns",
      kernel::range_policy(exec, core::ceil_div(rows, ColumnKernel::rows_per_item) * columns),
      ColumnKernel{kernel::span_of(site_sums), rows, columns, kernel::span_of(column_sums)});
  copy_out(exec, sums.rows, row_sums);
  copy_out(exec, sums.columns, column_sums);
  sums.sites.clear();
  if (shape.frames > 2) copy_out(exec, sums.sites, site_sums);
  exec.fence();
}

}  // namespace dekko::sensor
