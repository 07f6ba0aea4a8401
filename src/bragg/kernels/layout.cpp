#include "bragg/kernels/layout.hpp"

namespace dekko::bragg {

using namespace kernel;

TargetSpans::TargetSpans(const Targets& targets)
    : rows(static_cast<int>(targets.predictions.x.size())),
      experiments(static_cast<int>(targets.predictions.events())),
      offsets(span_of(targets.predictions.offsets)),
      x(span_of(targets.predictions.x)),
      y(span_of(targets.predictions.y)),
      z(span_of(targets.predictions.z)),
      d(span_of(targets.predictions.d)),
      zeta(span_of(targets.predictions.zeta)),
      frame_begin(span_of(targets.predictions.frame_begin)),
      frame_end(span_of(targets.predictions.frame_end)),
      setups(spans_of(targets.setups)) {
  TableView<Predictions> read = targets.predictions;
  read.h = read.k = read.l = read.entering = read.frame_begin;
  read.lp = read.qe = read.x;
  checked_rows(read, Integrator::max_batch_size);
  targets.setups.each_column(
      [&](const ColumnInfo& info, const auto& column) {
        if (static_cast<std::int64_t>(column.size()) == experiments) return;
        refuse("setups: ", info.name, " has ", column.size(), " rows for ", experiments,
               " experiments");
      },
      targets.setups);
}

void TargetSpans::refuse_faults(const MeasureStatus& status) const {
  if (status.bad_offset != INT_MAX) refuse_offsets("predictions", status.bad_offset, rows);
  if (status.bad_setup != INT_MAX) {
    refuse("setups, row ", status.bad_setup,
           ": values must be finite, and sigma_m positive where there is an oscillation");
  }
  if (status.bad_row != INT_MAX) {
    refuse("predictions, row ", status.bad_row,
           ": values must be finite, d positive, and 0 <= frame_begin < frame_end");
  }
}

/// The frames of a prediction that are in the window, counted from its start.
struct FrameSpan {
  DEKKO_INLINE FrameSpan(const TargetSpans& targets, const FrameWindow& window, int row)
      : begin(clamp(targets.frame_begin[row] - window.first_frame, 0, window.frames)),
        end(clamp(targets.frame_end[row] - window.first_frame, 0, window.frames)) {}
  int begin, end;
};

/// What both sweeps of the counting sort know of a prediction.
struct Placement {
  TargetSpans targets;
  FrameWindow window;
  SliceBatch batch;

  /// No stencil reaches the detector from further out, so positions stop there and fit an int.
  DEKKO_INLINE static double nearby(double position, int size) {
    return clamp(position, -4 * largest_radius, size + 4 * largest_radius);
  }

  DEKKO_INLINE int band(int row) const {
    const double x = targets.x[row], y = targets.y[row], reach = batch.rules.max_radius;
    const Box& extent = batch.pixels.extent;
    const bool off = min(x, y) < -reach || x > extent.right + reach || y > extent.bottom + reach;
    return off ? batch.bands : batch.band_of(static_cast<int>(y));
  }
  DEKKO_INLINE int block(int frame) const {
    return window.blocks.holding(window.first_frame + frame) - window.first_block;
  }
  DEKKO_INLINE double resolution(int row) const { return min(1 / targets.d[row], 1e300); }

  DEKKO_INLINE Site site(int row) const {
    const int experiment = targets.experiment_of(row);
    const double x = targets.x[row], y = targets.y[row];
    const double dx = clamp(x - targets.setups.beam_x[experiment], -1e9, 1e9);
    const double dy = clamp(y - targets.setups.beam_y[experiment], -1e9, 1e9);
    const double distance = core::sqrt(dx * dx + dy * dy);
    const double streak = batch.rules.bandwidth * distance;
    Site site{};
    site.x = nearby(x, batch.pixels.extent.right) - 0.5;
    site.y = nearby(y, batch.pixels.extent.bottom) - 0.5;
    site.ux = distance > 1e-100 ? dx / distance : 1;
    site.uy = distance > 1e-100 ? dy / distance : 0;
    site.streak = streak * streak;
    site.curvature = static_cast<float>(0.5 / max(distance, 2 * batch.rules.ring_end));
    return site;
  }
};

SliceLayout::SliceLayout(Workspace& workspace)
    : scanner_(workspace),
      first_slices_(workspace, "dekko::integrate::first_slices"),
      band_starts_(workspace, "dekko::integrate::band_starts"),
      block_ranks_(workspace, "dekko::integrate::block_ranks"),
      ranges_(workspace, "dekko::integrate::ranges"),
      sites_(workspace, "dekko::integrate::sites") {}

void SliceLayout::reserve(const ExecutionSpace& exec, const FrameWindow& window, int bands,
                          std::int64_t rows, std::int64_t slices) {
  const std::int64_t all_bands = std::int64_t{window.frames} * (bands + 1);
  if (all_bands > Integrator::max_batch_size) throw MemoryLimitError("has too many frames");
  scanner_.reserve(exec);
  first_slices_.reserve(exec, rows + 1);
  band_starts_.reserve(exec, all_bands + 2);
  block_ranks_.reserve(exec, window.n_blocks);
  ranges_.reserve(exec, window.n_blocks);
  sites_.reserve(exec, slices);
}

int SliceLayout::count(const ExecutionSpace& exec, const TargetSpans& targets,
                       const FrameWindow& window, Span<MeasureStatus> status) {
  const Span<int> counts = first_slices_.reserve(exec, targets.rows + 1);
  fill("dekko::integrate::reset", exec, status, 1, MeasureStatus{});
  // The scan counts in 32 bits, so it must wait until the total is known to fit.
  launch_runs<tuning::items_per_wave>(
      "dekko::integrate::count", exec, targets.items() + 1, KOKKOS_LAMBDA(int first, int items) {
        Totals<1, std::int64_t> slices;
        for_each(items, [&](int i) {
          const int row = first + i;
          int n = 0;
          if (targets.check(row, status)) {
            const FrameSpan span(targets, window, row);
            n = span.end - span.begin;
          }
          if (row <= targets.rows) counts[row] = n;
          slices.add(0, n);
        });
        const std::int64_t total = merge_workers(slices)[0];
        once([&] { Kokkos::atomic_add(&status->slices, total); });
      });
  const MeasureStatus found = read_back(exec, status);
  targets.refuse_faults(found);
  const std::int64_t slices = found.slices;
  if (slices > Integrator::max_batch_size) {
    throw MemoryLimitError(concat("has more than ", Integrator::max_batch_size, " slices"));
  }
  scanner_.exclusive(exec, counts, targets.rows + 1);
  return static_cast<int>(slices);
}

void SliceLayout::place(const ExecutionSpace& exec, const TargetSpans& targets,
                        const FrameWindow& window, SliceBatch& batch, Span<std::int64_t> offsets) {
  reserve(exec, window, batch.bands, targets.rows, batch.slices);
  const int all_bands = batch.first_band(window.frames);
  const Span<const int> first_slices = first_slices_.span();
  const Span<int> starts = band_starts_.span();
  // Counting gives each slice its place in its band. That list is not yet in use.
  const Span<int> places = batch.learners;
  const Span<int> ranks = block_ranks_.span();
  const Span<BlockRange> ranges = ranges_.span();
  const Span<Site> sites = sites_.span();
  const Span<MeasureStatus> status = batch.status;
  const Placement p{targets, window, batch};
  const int crowd = crowd_limit(batch.pixels.extent.right);
  const int blocks = window.n_blocks;

  Kokkos::parallel_for(
      "dekko::integrate::clear_bands", range_policy(exec, all_bands + 1), KOKKOS_LAMBDA(int i) {
        starts[i] = 0;
        if (i < blocks) ranges[i] = {INT64_MIN, -1};
      });
  Kokkos::parallel_for(
      "dekko::integrate::count_bands", range_policy(exec, targets.rows + 1),
      KOKKOS_LAMBDA(int row) {
        offsets[row] = first_slices[row];
        if (row == p.targets.rows) return;
        const FrameSpan span(p.targets, p.window, row);
        if (span.begin == span.end) return;
        const int band = p.band(row);
        for (int frame = span.begin; frame < span.end; ++frame) {
          const int before = Kokkos::atomic_fetch_add(&starts[p.batch.first_band(frame) + band], 1);
          places[first_slices[row] + frame - span.begin] = before;
          if (before == crowd && band < p.batch.bands) {
            Kokkos::atomic_fetch_min(&status->crowded_frame, p.window.first_frame + frame);
          }
        }
        const auto bits = bit_cast<std::int64_t>(p.resolution(row));
        for (int block = p.block(span.begin), last = p.block(span.end - 1); block <= last;
             ++block) {
          raise_to(&ranges[block].negated_low, -bits);
          raise_to(&ranges[block].high, bits);
        }
      });
  scanner_.exclusive(exec, starts, all_bands + 1);
  Kokkos::parallel_for(
      "dekko::integrate::place", range_policy(exec, targets.rows), KOKKOS_LAMBDA(int row) {
        const FrameSpan span(p.targets, p.window, row);
        if (span.begin == span.end) return;
        const int band = p.band(row), shells = p.batch.rules.shells;
        Site site = p.site(row);
        site.slice = first_slices[row];
        for (site.frame = span.begin; site.frame < span.end; ++site.frame, ++site.slice) {
          site.block = p.block(site.frame);
          const double range = ranges[site.block].width();
          const double share =
              range > 0 ? (p.resolution(row) - ranges[site.block].low()) / range : 0;
          site.ring_bin = min(static_cast<int>(share * p.batch.ring_bins), p.batch.ring_bins - 1);
          site.shell = min(static_cast<int>(share * shells), shells - 1);
          sites[starts[p.batch.first_band(site.frame) + band] + places[site.slice]] = site;
        }
      });
  launch_waves(
      "dekko::integrate::rank_blocks", exec, 1, KOKKOS_LAMBDA(int) {
        for_each(blocks, [&](int block) { ranks[block] = ranges[block].high >= 0 ? 1 : 0; });
        int filled = 0;
        for_each_step(blocks, [&](int first, Mask live) {
          const Ints is_filled = load(ranks + first, live);
          const Ints through = prefix_sum(is_filled);
          store_front(ranks + first, (filled + through) * is_filled - 1, live);
          filled += last_lane(through);
        });
        once([&] { status->filled_blocks = filled; });
      });
  batch.band_starts = starts;
  batch.sites = sites;
}

}  // namespace dekko::bragg
