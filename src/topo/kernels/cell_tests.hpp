/// The tests of one cell: its significance, the three thresholds and the time cut.
#pragma once

#include "kernel/lanes.hpp"
#include "topo/kernels/grow.hpp"
#include "topo/kernels/noise.hpp"

namespace dekko::topo {

struct Threshold {
  float value;
  bool absolute;

  /// For a scalar or for lanes.
  template <class T>
  DEKKO_INLINE auto passed_by(T significance) const {
    return (absolute ? core::abs(significance) : significance) > value;
  }
};

struct CellCuts {
  Threshold seed, grow, terminal;
  bool predicted_as_good, drop_bad, time_cut, exclude_cut_seeds, keep_significant, crosstalk;
  float time_threshold, time_offset, keep_threshold, crosstalk_delta, crosstalk_ratio;
};

inline constexpr float floor_significance = 1e-5F;

/// The bits of the column `passes`.
inline constexpr int passes_terminal = 1;
inline constexpr int passes_grow = 2;
inline constexpr int passes_seed = 4;

struct Verdict {
  float sigma;
  float significance;
  int passes;
};

struct CellTests {
  DetectorView detector;
  BatchView batch;
  CellCuts cuts;

  DEKKO_INLINE int event_of_row(int row) const {
    // Dense events are seldom empty, so a guess mostly spares the search.
    const int guess = core::min(row / batch.cells, batch.events - 1);
    if (batch.offsets[guess] <= row && row < batch.offsets[guess + 1]) return guess;
    return kernel::event_of(batch.offsets, batch.events, row);
  }

  DEKKO_INLINE int cell_of(int row) const {
    return batch.cell_of_row != nullptr ? batch.cell_of_row[row] : row % batch.cells;
  }

  DEKKO_INLINE bool is_dropped(int row) const {
    return cuts.drop_bad && is_bad(batch.status_of(row), cuts.predicted_as_good);
  }

  DEKKO_INLINE bool in_time(int row) const {
    return (batch.status_of(row) & status::timed) == 0 ||
           core::abs(batch.in.time[row] - cuts.time_offset) < cuts.time_threshold;
  }

  DEKKO_INLINE bool is_crosstalk(int row, int cell) const {
    const float energy = batch.in.energy[row];
    const float time = batch.in.time[row] - cuts.time_offset;
    if (!(energy > 0 && -cuts.time_threshold < time &&
          time < cuts.time_threshold + cuts.crosstalk_delta)) {
      return false;
    }
    const RowFinder row_of = batch.rows_of(event_of_row(row));
    const LinksView links = detector.in_phi;
    for (int link = links.offsets[cell]; link < links.offsets[cell + 1]; ++link) {
      const int other = row_of(links.targets[link]);
      if (other != row_of.absent && !is_dropped(other) && in_time(other) &&
          batch.in.energy[other] > cuts.crosstalk_ratio * energy) {
        return true;
      }
    }
    return false;
  }

  DEKKO_INLINE bool is_cut(int row, int cell, int traits, float significance) const {
    if (!cuts.time_cut || in_time(row) || (traits & flag::time_unusable) != 0) return false;
    if (cuts.keep_significant && significance > cuts.keep_threshold) return false;
    return !(cuts.crosstalk && (traits & flag::crosstalk) != 0 && is_crosstalk(row, cell));
  }

  DEKKO_INLINE float energy_above_offset(int row, int cell) const {
    const float energy = batch.in.energy[row];
    if (detector.noise_offsets == nullptr) return energy;
    return energy - detector.noise_offsets[batch.gain_of(row) * batch.cells + cell];
  }

  /// The whole rule, for a row without faults.
  DEKKO_INLINE Verdict evaluate(int row, int cell) const {
    const float energy = energy_above_offset(row, cell);
    const int traits = detector.addresses[cell].traits;
    const float sigma = sigma_of(detector, cell, batch.gain_of(row), energy);
    const bool usable = sigma > 0 && core::is_finite(sigma) &&
                        !is_bad(batch.status_of(row), cuts.predicted_as_good);
    const float s = usable ? energy / sigma : +floor_significance;
    if ((traits & role::selected) == 0 || is_dropped(row)) return {sigma, s, 0};
    int passes = (cuts.terminal.passed_by(s) ? passes_terminal : 0) |
                 (cuts.grow.passed_by(s) ? passes_grow : 0) |
                 (cuts.seed.passed_by(s) ? passes_seed : 0);
    if ((passes & passes_seed) != 0) {
      passes &= ~passes_seed;
      if (is_cut(row, cell, traits, s)) {
        if (cuts.exclude_cut_seeds) passes = 0;
      } else if ((traits & role::may_seed) != 0) {
        passes |= passes_seed;
      }
    }
    return {sigma, s, passes};
  }

  DEKKO_INLINE bool has_fault(int row) const {
    const bool bad_gain = batch.gain_of(row) >= detector.gains;
    const bool bad_energy = !core::is_finite(batch.in.energy[row]);
    if (!bad_gain && !bad_energy &&
        (batch.in.time == nullptr || core::is_finite(batch.in.time[row]))) {
      return false;
    }
    report(&batch.status->bad_row, row,
           bad_gain ? Fault::gain_range : (bad_energy ? Fault::energy : Fault::time));
    return true;
  }

  /// The tag of a cell that is no seed. For lanes.
  DEKKO_INLINE kernel::Ints tag_at(kernel::Floats s) const {
    return core::select(cuts.grow.passed_by(s), kernel::splat(int{tag::growable}),
                        kernel::one_if(cuts.terminal.passed_by(s)));
  }

  /// Wave code: tags those of n listed rows that have two Gaussians and need no error function, and
  /// leaves the others in the list. The width lies between those of the two, so most cells pass the
  /// same tests at both ends of that range.
  DEKKO_INLINE int tag_bracketed(Span<int> rows, int n, int row_of_cell_0) const {
    using namespace kernel;
    if (detector.two_gaussians == nullptr) return n;
    constexpr float margin = 1.01F;  // Far more than rounding moves the width.
    int left = 0;
    for_each_step(n, [&](int first, Mask live) {
      const Ints row = gather(rows, min(first + lane_index(), splat(n - 1)));
      const Ints cell =
          batch.cell_of_row != nullptr ? gather(batch.cell_of_row, row) : row - row_of_cell_0;
      const Ints gain = batch.gain_of(row);
      const Ints place = min(gain, splat(detector.gains - 1)) * batch.cells + cell;
      const Quad<Floats> two = gather_words(detector.two_gaussians, place);
      Floats energy = gather(batch.in.energy, row);
      if (detector.noise_offsets != nullptr) energy -= gather(detector.noise_offsets, place);
      const auto ordinary = [](Floats x) { return (x > 1e-6F) & (x < 1e9F); };
      // A cell that is not selected is listed only if it is bad or has a fault.
      Mask sound = ordinary(two.a) & ordinary(two.b) & ordinary(two.c) & ordinary(abs(energy)) &
                   (abs(two.d) < 1e9F) & (gain < detector.gains) &
                   ((batch.status_of(row) & +status::bad) == 0);
      if (batch.in.time != nullptr) sound &= abs(gather(batch.in.time, row)) < +float_infinity;
      const auto significance_at = [&](Floats width, float factor) {
        return quotient_where(sound, factor * energy,
                              sqrt(blend(sound, width * width + two.d * two.d, splat(1.F))));
      };
      const Floats high = significance_at(min(two.a, two.b), margin),
                   low = significance_at(max(two.a, two.b), 1 / margin);
      const Mask settled = but(sound & (tag_at(high) == tag_at(low)),
                               cuts.seed.passed_by(high) | cuts.seed.passed_by(low));
      scatter(batch.tags, row, tag_at(high), live & settled);
      sync_wave();
      const Compaction kept(but(live, settled));
      kept.store(rows + left, row);
      left += kept.count();
    });
    sync_wave();
    return left;
  }

  /// The tag of a row that lanes cannot settle. Makes a node for a seed.
  DEKKO_INLINE int tag_slowly(int row, const SearchView& search) const {
    if (has_fault(row)) return tag::unusable;
    const int cell = cell_of(row);
    const Verdict verdict = evaluate(row, cell);
    const bool grows = (verdict.passes & passes_grow) != 0;
    if ((verdict.passes & passes_seed) == 0) {
      return grows ? tag::growable : (verdict.passes != 0 ? tag::terminal : tag::unusable);
    }
    const int event = event_of_row(row);
    const int node = Kokkos::atomic_fetch_add(&search.lengths[event].seeds, 1);
    const int at = batch.first_row(event) + node;
    const float s = verdict.significance;
    search.nodes[at].path = {cell, 0, energy_rank(cuts.seed.absolute ? core::abs(s) : s, cell)};
    search.parents[at] = node;
    search.sizes[at] = 0;
    return tag::of(grows ? tag::merging : tag::lone_seed, node);
  }

  /// Of any cells and gains.
  DEKKO_INLINE kernel::Floats plain_sigmas(int row, int dense_cell, kernel::Ints gain,
                                           kernel::Mask live) const {
    const kernel::Ints cell =
        batch.cell_of_row == nullptr
            ? core::select(live, dense_cell + kernel::lane_index(), kernel::splat(0))
            : kernel::load(batch.cell_of_row + row, live);
    return kernel::gather(detector.plain_sigma,
                          cell + core::min(gain, kernel::splat(detector.gains - 1)) * batch.cells);
  }

  /// Tags n rows from `first`, lists those that need more than E / sigma, and returns their number.
  /// In dense events, the first row is cell `first_cell`.
  DEKKO_INLINE int tag_quickly(int first, int first_cell, int n, Span<int> odd_rows) const {
    // A missing column reads the energies, to no effect. Without branches, a GPU waits only once
    // for a step's loads.
    const Cells<kernel::ConstSpans>& in = batch.in;
    const Span<const float> times = in.time != nullptr ? in.time : in.energy;
    const auto bytes_or_any = [&](Span<const std::uint8_t> column) {
      return column != nullptr ? column : kernel::span_cast<const std::uint8_t>(in.energy);
    };
    const Span<const std::uint8_t> statuses = bytes_or_any(in.status),
                                   gains = bytes_or_any(in.gain);
    const int status_bits = in.status != nullptr ? 0xFF : 0,
              gain_bits = in.gain != nullptr ? 0xFF : 0;
    const auto ask_for = [&](auto column) {
      kernel::prefetch_bytes(kernel::span_cast<const std::byte>(column + first),
                             n * static_cast<int>(sizeof(*column)));
    };
    ask_for(in.energy);
    ask_for(times);
    ask_for(statuses);
    ask_for(gains);
    int odd_count = 0;
    struct Row {
      kernel::Floats energy, time;
      kernel::Floats sigma;  ///< If the event is dense and the gain is 0.
      kernel::Ints bits, gain;
    };
    const bool dense = batch.cell_of_row == nullptr;
    const Span<const float> sigmas = dense ? detector.plain_sigma + first_cell : in.energy + first;
    const auto tag_step = [&](int step, kernel::Mask live, const Row& given) DEKKO_INLINE_LAMBDA {
      const int row = first + step;
      const kernel::Floats energy = given.energy, time = given.time;
      const kernel::Ints bits = given.bits & status_bits, gain = given.gain & gain_bits;
      kernel::Mask odd = !((core::abs(energy) < +core::float_infinity) &
                           (core::abs(time) < +core::float_infinity));
      odd |= (bits & +status::bad) != 0;
      kernel::Floats sigma = given.sigma;
      if (!dense || kernel::any(gain != 0)) {
        odd |= gain >= detector.gains;
        sigma = plain_sigmas(row, first_cell + step, gain, live);
      }
      const kernel::Mask takes_part = sigma > 0.F;
      const kernel::Floats s = kernel::quotient_where(takes_part, energy, sigma);
      odd |= (sigma == 0.F) | (takes_part & cuts.seed.passed_by(s));
      const kernel::Ints tags = kernel::only(takes_part, tag_at(s));
      const kernel::Compaction odd_lanes(odd & live);
      odd_lanes.store(odd_rows + odd_count, row + kernel::lane_index());
      odd_count += odd_lanes.count();
      kernel::store_first(batch.tags + row, tags, n - step);
    };
    constexpr int steps = tuning::classified_steps;
    DEKKO_ROLLED
    for (int begin = 0; begin < n; begin += steps * kernel::wave_width) {
      const auto each_step = [&](const auto& f) DEKKO_INLINE_LAMBDA {
        DEKKO_UNROLLED
        for (int k = 0; k < steps; ++k) {
          const int ahead = k * kernel::wave_width;
          f(k, ahead, kernel::lanes_before(ahead, n - begin));
        }
      };
      Kokkos::Array<Row, steps> rows;
      const int row = first + begin;
      // A CPU's own prefetcher does not keep up with so many columns.
      constexpr int lead = tuning::rows_ahead;
      kernel::prefetch(in.energy + row + lead);
      kernel::prefetch(times + row + lead);
      kernel::prefetch(sigmas + begin + lead);
      kernel::prefetch(statuses + row + lead);
      kernel::prefetch(gains + row + lead);
      kernel::prefetch(batch.tags + row + lead);
      each_step([&](int k, int ahead, kernel::Mask live) DEKKO_INLINE_LAMBDA {
        rows[k] = {kernel::load(in.energy + row + ahead, live),
                   kernel::load(times + row + ahead, live),
                   kernel::load(sigmas + begin + ahead, live),
                   kernel::load_bytes(statuses + row + ahead, n - begin - ahead),
                   kernel::load_bytes(gains + row + ahead, n - begin - ahead)};
      });
      each_step([&](int k, int ahead, kernel::Mask live)
                    DEKKO_INLINE_LAMBDA { tag_step(begin + ahead, live, rows[k]); });
    }
    kernel::sync_wave();
    return odd_count;
  }
};

static_assert(tag::terminal == 1 && tag::unusable == 0, "tag_quickly counts on these");

}  // namespace dekko::topo
