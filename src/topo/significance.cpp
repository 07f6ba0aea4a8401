#include "topo/significance.hpp"

#include "core/crew.hpp"
#include "core/row_lanes.hpp"
#include "dekko/topo/clusterer.hpp"

namespace dekko::topo {
namespace {

using namespace core;

/// Rows for one wave: the most, and the fewest, which a batch gets that would not fill a GPU.
constexpr int long_tile = on_gpu ? 512 : 4096;
constexpr int short_tile = on_gpu ? 64 : long_tile;
constexpr float floor_significance = 1e-5F;

/// The bits of the column `passes`.
constexpr int passes_terminal = 1;
constexpr int passes_grow = 2;
constexpr int passes_seed = 4;

struct Verdict {
  float sigma;
  float significance;
  int passes;
};

struct Judge {
  DetectorView detector;
  BatchView batch;
  CellCuts cuts;

  DEKKO_INLINE int event_of_row(int row) const {
    // Dense events are seldom empty, so a guess mostly spares the search.
    const int guess = min(row / batch.cells, batch.events - 1);
    if (batch.offsets[guess] <= row && row < batch.offsets[guess + 1]) return guess;
    return event_of(batch.offsets, batch.events, row);
  }

  DEKKO_INLINE int cell_of(int row) const {
    return batch.cell_of_row != nullptr ? batch.cell_of_row[row] : row % batch.cells;
  }

  DEKKO_INLINE bool in_time(int row) const {
    return (batch.status_of(row) & status::timed) == 0 ||
           core::abs(batch.in.time[row]) < cuts.time_threshold;
  }

  DEKKO_INLINE bool is_crosstalk(int row, int cell) const {
    const float energy = batch.in.energy[row];
    const float time = batch.in.time[row];
    if (!(energy > 0 && -cuts.time_threshold < time &&
          time < cuts.time_threshold + cuts.crosstalk_delta)) {
      return false;
    }
    const RowFinder row_of = batch.rows_of(event_of_row(row));
    const LinksView links = detector.in_phi;
    for (int link = links.offsets[cell]; link < links.offsets[cell + 1]; ++link) {
      const int other = row_of(links.targets[link]);
      if (other != row_of.absent && in_time(other) &&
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

  /// The whole rule, for a row without faults.
  DEKKO_INLINE Verdict judge(int row, int cell) const {
    const float energy = batch.in.energy[row];
    const int traits = detector.addresses[cell].traits;
    const float sigma = sigma_of(detector, cell, batch.gain_of(row), energy);
    const bool usable =
        sigma > 0 && is_finite(sigma) && !is_bad(batch.status_of(row), cuts.predicted_as_good);
    const float s = usable ? energy / sigma : +floor_significance;
    if ((traits & role::selected) == 0) return {sigma, s, 0};
    int passes = tests_passed_by(s);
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
    const bool bad_energy = !is_finite(batch.in.energy[row]);
    if (!bad_gain && !bad_energy && (batch.in.time == nullptr || is_finite(batch.in.time[row]))) {
      return false;
    }
    report(&batch.status->bad_row, row,
           bad_gain ? Fault::gain_range : (bad_energy ? Fault::energy : Fault::time));
    return true;
  }

  DEKKO_INLINE int tests_passed_by(float s) const {
    return (cuts.terminal.passed_by(s) ? passes_terminal : 0) |
           (cuts.grow.passed_by(s) ? passes_grow : 0) | (cuts.seed.passed_by(s) ? passes_seed : 0);
  }

  /// The tests that a selected cell of two Gaussians passes, or -1 if that takes the error
  /// functions. Its width lies between theirs, so most cells pass the same tests at both ends of
  /// that range.
  DEKKO_INLINE int bracketed_passes(int row, int cell) const {
    constexpr float margin = 1.01F;  // Far more than rounding moves the width.
    if (detector.two_gaussians == nullptr || (batch.status_of(row) & status::bad) != 0) return -1;
    const TwoGaussians noise = detector.two_gaussians[batch.gain_of(row) * batch.cells + cell];
    const float energy = batch.in.energy[row];
    const auto ordinary = [](float x) { return x > 1e-6F && x < 1e9F; };
    if (!ordinary(noise.sigma1) || !ordinary(noise.sigma2) || !ordinary(noise.ratio) ||
        !ordinary(core::abs(energy)) || !(core::abs(noise.pileup) < 1e9F)) {
      return -1;
    }
    const auto passes_at = [&](float width, float factor) {
      return tests_passed_by(factor * energy /
                             core::sqrt(width * width + noise.pileup * noise.pileup));
    };
    const int passes = passes_at(min(noise.sigma1, noise.sigma2), margin);
    return passes < passes_seed && passes == passes_at(max(noise.sigma1, noise.sigma2), 1 / margin)
               ? passes
               : -1;
  }

  /// The tag of a row that lanes cannot settle. Makes a node for a seed.
  DEKKO_INLINE int tag_slowly(int row, const SearchView& search) const {
    if (has_fault(row)) return tag::unusable;
    const int cell = cell_of(row);
    // A cell that is not selected comes here only if it is bad, which has no bracket.
    const int bracketed = bracketed_passes(row, cell);
    const Verdict verdict = bracketed >= 0 ? Verdict{0, 0, bracketed} : judge(row, cell);
    const bool grows = (verdict.passes & passes_grow) != 0;
    if ((verdict.passes & passes_seed) == 0) {
      return grows ? tag::growable : (verdict.passes != 0 ? tag::terminal : tag::unusable);
    }
    const int event = event_of_row(row);
    const int node = Kokkos::atomic_fetch_add(&search.lengths[event].seeds, 1);
    const int at = batch.first_row(event) + node;
    const float s = verdict.significance;
    search.nodes[at].path = {cell, 0, cuts.seed.absolute ? core::abs(s) : s, cell};
    search.parents[at] = node;
    search.sizes[at] = 0;
    return tag::of(grows ? tag::merging : tag::lone_seed, node);
  }

  DEKKO_INLINE Floats plain_sigmas(int row, int dense_cell, Ints gain, Mask live) const {
    const bool dense = batch.cell_of_row == nullptr;
    if (dense && !any(gain != 0)) return load(detector.plain_sigma + dense_cell, live);
    const Ints cell = dense ? select(live, dense_cell + lane_index(), splat(0))
                            : load(batch.cell_of_row + row, live);
    return gather(detector.plain_sigma, cell + min(gain, splat(detector.gains - 1)) * batch.cells);
  }

  /// Tags n rows from `first`, lists those that need more than E / sigma, and returns their number.
  /// In dense events, the first row is cell `first_cell`.
  DEKKO_INLINE int tag_quickly(int first, int first_cell, int n, int* odd_rows) const {
    int odd_count = 0;
    for_each_step(n, [&](int step, Mask live) {
      const int row = first + step;
      // All loads come before the first use, so that a GPU waits once.
      const Cells<ConstPointers>& in = batch.in;
      const Floats energy = load(in.energy + row, live);
      const Floats time = in.time != nullptr ? load(in.time + row, live) : splat(0.F);
      const Ints bits = in.status != nullptr ? load_bytes(in.status + row, n - step) : splat(0);
      const Ints gain = in.gain != nullptr ? load_bytes(in.gain + row, n - step) : splat(0);
      Mask odd = !((core::abs(energy) < +float_infinity) & (core::abs(time) < +float_infinity));
      odd |= ((bits & +status::bad) != 0) | (gain >= detector.gains);
      const Floats sigma = plain_sigmas(row, first_cell + step, gain, live);
      const Floats s = energy / sigma;
      const Mask takes_part = sigma > 0.F;
      odd |= (sigma == 0.F) | (takes_part & cuts.seed.passed_by(s));
      Ints tags = one_if(takes_part & cuts.terminal.passed_by(s));
      tags = select(takes_part & cuts.grow.passed_by(s), splat(int{tag::growable}), tags);
      const Compaction odd_lanes(odd & live);
      odd_lanes.store(odd_rows + odd_count, row + lane_index());
      odd_count += odd_lanes.count();
      if (n - step >= wave_width) {
        store_front(batch.tags + row, tags, live);
      } else {
        scatter(batch.tags, row + lane_index(), tags, live);
      }
    });
    sync_wave();
    return odd_count;
  }
};

static_assert(tag::terminal == 1 && tag::unusable == 0, "tag_quickly counts on these");

void start(const ExecutionSpace& exec, const BatchView& batch, const SearchView& search) {
  launch_teams<256>(
      "dekko::cluster::start", exec, 1, KOKKOS_LAMBDA(int, const Team& team) {
        if (team.leads()) {
          *batch.status = Status{};
          batch.tags[batch.rows] = tag::unusable;
        }
        team.barrier();
        team.for_each(0, batch.events, [&](int event) {
          batch.tallies[event] = {};
          search.lengths[event] = {};
          const int entry = offset_fault(batch.offsets, batch.events, batch.rows, event);
          if (entry >= 0) return report(&batch.status->bad_offsets, entry, Fault::cell_offsets);
          const std::int64_t length = batch.offsets[event + 1] - batch.offsets[event];
          if (batch.cell_of_row == nullptr && length != 0 && length != batch.cells) {
            report(&batch.status->bad_offsets, event, Fault::event_length);
          }
        });
      });
}

DEKKO_INLINE int cell_with_id(const DetectorView& detector, std::uint64_t id) {
  const int last = (1 << detector.id_bits) - 1;
  for (int place = id_hash(id, detector.id_bits);; place = (place + 1) & last) {
    const int cell = detector.cell_by_id[place];
    if (cell < 0 || detector.ids[cell] == id) return cell;
  }
}

struct Slots {
  int* row_of_slot;
  int* slot_of_row;
  int* cell_of_row;
};

void locate(const ExecutionSpace& exec, const DetectorView& detector, const BatchView& batch,
            Slots slots) {
  launch_items(
      "dekko::cluster::locate", exec, batch.rows, KOKKOS_LAMBDA(int row) {
        slots.cell_of_row[row] = slots.slot_of_row[row] = 0;
        const bool by_index = batch.in.cell != nullptr;
        const int cell = by_index ? batch.in.cell[row] : cell_with_id(detector, batch.in.id[row]);
        if (cell < 0 || cell >= batch.cells) {
          return report(&batch.status->bad_row, row,
                        by_index ? Fault::cell_range : Fault::unknown_id);
        }
        const int slot = event_of(batch.offsets, batch.events, row) * batch.cells + cell;
        slots.cell_of_row[row] = cell;
        slots.slot_of_row[row] = slot;
        const int other = Kokkos::atomic_fetch_min(slots.row_of_slot + slot, row);
        if (other != INT_MAX) report(&batch.status->bad_row, max(row, other), Fault::repeated_cell);
      });
}

void forget(const ExecutionSpace& exec, Slots slots, int rows) {
  launch_items(
      "dekko::cluster::forget_slots", exec, rows,
      KOKKOS_LAMBDA(int row) { slots.row_of_slot[slots.slot_of_row[row]] = INT_MAX; });
}

}  // namespace

Classifier::Classifier(Workspace& workspace, const DetectorView& detector, const ClusterOptions& o)
    : detector_(detector),
      cuts_{.seed = {o.seed_threshold, o.abs_seed},
            .grow = {o.grow_threshold, o.abs_grow},
            .terminal = {o.terminal_threshold, o.abs_terminal},
            .predicted_as_good = o.predicted_as_good,
            .time_cut = o.time_cut,
            .exclude_cut_seeds = o.exclude_cut_seeds,
            .keep_significant = o.keep_significant,
            .crosstalk = o.crosstalk,
            .time_threshold = o.time_threshold,
            .keep_threshold = o.keep_threshold,
            .crosstalk_delta = o.crosstalk_delta,
            .crosstalk_ratio = o.crosstalk_ratio},
      workspace_(workspace) {}

void Classifier::reserve(const ExecutionSpace& exec, int events, int rows, bool sparse) {
  status_.reserve(exec, 1);
  if (rows >= tags_.capacity())
    prefer_huge_pages(tags_.reserve(exec, rows + 1), rows * sizeof(int));
  tallies_.reserve(exec, events);
  if (!sparse) return;
  const std::int64_t slots = std::int64_t{events} * detector_.cells;
  if (slots > 4 * Clusterer::max_batch_size) {
    throw MemoryLimitError(concat("has ", events, " events of a geometry of ", detector_.cells,
                                  " cells, too many for one batch"));
  }
  forget(exec, {row_of_slot_.data(), slot_of_row_.data(), nullptr},
         std::exchange(located_rows_, 0));
  if (slots > row_of_slot_.capacity()) {
    row_of_slot_.reserve(exec, slots);
    fill("dekko::cluster::clear_slots", exec, row_of_slot_.data(),
         static_cast<int>(row_of_slot_.capacity()), INT_MAX);
  }
  slot_of_row_.reserve(exec, rows);
  cell_of_row_.reserve(exec, rows);
}

BatchView Classifier::open(const ExecutionSpace& exec, const TableView<Cells>& cells) {
  const int rows = checked_rows(cells, Clusterer::max_batch_size);
  const auto events = static_cast<int>(cells.events());
  const bool sparse = cells.cell.size() + cells.id.size() > 0;
  reserve(exec, events, rows, sparse);

  return {.in = pointers_to(cells),
          .offsets = cells.offsets.data(),
          .events = events,
          .rows = rows,
          .cells = detector_.cells,
          .row_of_slot = sparse ? row_of_slot_.data() : nullptr,
          .cell_of_row = sparse ? cell_of_row_.data() : nullptr,
          .tags = tags_.data(),
          .tallies = tallies_.data(),
          .status = status_.data()};
}

void Classifier::classify(const ExecutionSpace& exec, const BatchView& batch,
                          const SearchView& search) {
  start(exec, batch, search);
  const bool sparse = batch.cell_of_row != nullptr;
  if (sparse) {
    locate(exec, detector_, batch, {row_of_slot_.data(), slot_of_row_.data(), cell_of_row_.data()});
    located_rows_ = batch.rows;
  }
  // No tile spans two dense events, so that its cells count up from its first.
  const int stretch = sparse ? batch.rows : batch.cells;
  const int tile_rows =
      batch.rows / long_tile < resident_waves(exec, 16) ? +short_tile : +long_tile;
  const int tiles = ceil_div(stretch, tile_rows);
  const Judge judge{detector_, batch, cuts_};
  launch_waves<8>(
      "dekko::cluster::classify", exec, batch.rows / stretch * tiles, KOKKOS_LAMBDA(int tile) {
        if (!judge.batch.is_sound()) return;
        const int within = tile % tiles * tile_rows;
        const int first = tile / tiles * stretch + within;
        LocalWords<long_tile> scratch;
        int* const odd_rows = scratch.data();
        const int n = min(tile_rows, stretch - within);
        for_each(judge.tag_quickly(first, within, n, odd_rows), [&](int i) {
          judge.batch.tags[odd_rows[i]] = judge.tag_slowly(odd_rows[i], search);
        });
      });
}

void refuse_row_of(const ExecutionSpace& exec, const std::string& dataset,
                   const std::int64_t* offsets, int events, int row, const std::string& cause) {
  std::vector<std::int64_t> on_host;
  detail::copy_out(exec, on_host, View<const std::int64_t>(offsets, events + 1));
  exec.fence();
  const int event = event_of(on_host.data(), events, row);
  throw EventError(dataset, event, concat(", row ", row - on_host[event], ": ", cause));
}

void Classifier::refuse_faults(const ExecutionSpace& exec, const BatchView& batch,
                               const Status& found) const {
  if (found.bad_offsets != Status::no_fault) {
    const int entry = faulty_row(found.bad_offsets);
    if (fault_of(found.bad_offsets) == Fault::cell_offsets) {
      refuse_offsets("cells", entry, batch.rows);
    }
    const std::int64_t length =
        read_back(exec, batch.offsets + entry + 1) - read_back(exec, batch.offsets + entry);
    throw EventError("/cells", entry,
                     concat(": has ", length, " rows, but without a column cell or id it must ",
                            "list all ", batch.cells, " cells of the geometry"));
  }
  if (found.bad_row == Status::no_fault) return;
  const int row = faulty_row(found.bad_row);
  const auto refuse_value = [&](const char* name, const auto* column, const std::string& cause) {
    refuse_row_of(exec, concat("/cells/", name), batch.offsets, batch.events, row,
                  concat(+read_back(exec, column + row), cause));
  };
  const Cells<ConstPointers>& in = batch.in;
  const Fault fault = fault_of(found.bad_row);
  if (fault == Fault::energy) refuse_value("energy", in.energy, " is not finite");
  if (fault == Fault::time) refuse_value("time", in.time, " is not finite");
  if (fault == Fault::gain_range) {
    refuse_value("gain", in.gain,
                 concat(" is out of range; the noise table has gains 0 to ", detector_.gains - 1));
  }
  const std::string cause = fault == Fault::repeated_cell ? " is listed twice in the event"
                            : fault == Fault::unknown_id
                                ? " is not in the geometry"
                                : concat(" is out of range; there are ", batch.cells, " cells");
  if (in.cell != nullptr) refuse_value("cell", in.cell, cause);
  refuse_value("id", in.id, cause);
}

void Classifier::write(const ExecutionSpace& exec, const BatchView& batch,
                       Table<Significances>& out) const {
  out.resize(exec, batch.events, batch.rows);
  const auto to = pointers_to(out);
  std::int64_t* const offsets = out.offsets.data();
  const Judge judge{detector_, batch, cuts_};
  launch_items(
      "dekko::cluster::write_significances", exec, max(batch.rows, batch.events + 1),
      KOKKOS_LAMBDA(int i) {
        if (i <= judge.batch.events) offsets[i] = i == 0 ? 0 : judge.batch.offsets[i];
        if (i >= judge.batch.rows) return;
        const Verdict verdict = judge.judge(i, judge.cell_of(i));
        to.sigma[i] = stored(verdict.sigma);
        to.significance[i] = verdict.significance;
        to.passes[i] = static_cast<std::uint8_t>(verdict.passes);
      });
}

}  // namespace dekko::topo
