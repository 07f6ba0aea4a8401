#include "topo/kernels/significance.hpp"

#include "dekko/topo/clusterer.hpp"
#include "kernel/hardware.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;
using tuning::long_tile, tuning::short_tile;

constexpr Occupancy classifying{tuning::classify_threads, long_tile};

struct StartBatch {
  BatchView batch;
  SearchView search;

  DEKKO_INLINE void operator()(int /*task*/, const Team& team) const {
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
  }
};

struct ClassifyTiles {
  CellTests tests;
  SearchView search;
  int stretch;  ///< Rows that no tile crosses the end of.
  int tile_rows;
  int tiles;  ///< Of a stretch.

  DEKKO_INLINE void operator()(int tile) const {
    if (!tests.batch.is_sound()) return;
    const int within = tile % tiles * tile_rows;
    const int first = tile / tiles * stretch + within;
    LocalWords<long_tile> scratch;
    const Span<int> odd_rows = scratch.span();
    const int n = min(tile_rows, stretch - within);
    const int odd = tests.tag_quickly(first, within, n, odd_rows);
    const int slow = tests.tag_bracketed(odd_rows, odd, first - within);
    for (int i = 0; prefetches && i < slow; ++i)
      prefetch(tests.detector.addresses + tests.cell_of(odd_rows[i]));
    for_each(slow,
             [&](int i) { tests.batch.tags[odd_rows[i]] = tests.tag_slowly(odd_rows[i], search); });
  }
};

DEKKO_INLINE int cell_with_id(const DetectorView& detector, std::uint64_t id) {
  const int last = (1 << detector.id_bits) - 1;
  for (int place = id_hash(id, detector.id_bits);; place = (place + 1) & last) {
    const int cell = detector.cell_by_id[place];
    if (cell < 0 || detector.ids[cell] == id) return cell;
  }
}

struct Slots {
  Span<int> row_of_slot;
  Span<int> slot_of_row;
  Span<int> cell_of_row;
};

void locate(const ExecutionSpace& exec, const DetectorView& detector, const BatchView& batch,
            Slots slots) {
  Kokkos::parallel_for(
      "dekko::cluster::locate", range_policy(exec, batch.rows), KOKKOS_LAMBDA(int row) {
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
        const int other = Kokkos::atomic_fetch_min(&slots.row_of_slot[slot], row);
        if (other != INT_MAX) report(&batch.status->bad_row, max(row, other), Fault::repeated_cell);
      });
}

void forget(const ExecutionSpace& exec, Slots slots, int rows) {
  Kokkos::parallel_for(
      "dekko::cluster::forget_slots", range_policy(exec, rows),
      KOKKOS_LAMBDA(int row) { slots.row_of_slot[slots.slot_of_row[row]] = INT_MAX; });
}

}  // namespace

Classifier::Classifier(Workspace& workspace, const DetectorView& detector, const ClusterOptions& o)
    : detector_(detector),
      cuts_{.seed = {o.seed_threshold, o.abs_seed},
            .grow = {o.grow_threshold, o.abs_grow},
            .terminal = {o.terminal_threshold, o.abs_terminal},
            .predicted_as_good = o.predicted_as_good,
            .drop_bad = o.bad_cells == BadCells::drop,
            .time_cut = o.time_cut,
            .exclude_cut_seeds = o.exclude_cut_seeds,
            .keep_significant = o.keep_significant,
            .crosstalk = o.crosstalk,
            .time_threshold = o.time_threshold,
            .time_offset = o.time_offset,
            .keep_threshold = o.keep_threshold,
            .crosstalk_delta = o.crosstalk_delta,
            .crosstalk_ratio = o.crosstalk_ratio},
      workspace_(workspace) {}

void Classifier::reserve(const ExecutionSpace& exec, int events, int rows, bool sparse) {
  status_.reserve(exec, 1);
  tags_.reserve(exec, rows + 1);
  tallies_.reserve(exec, events);
  if (!sparse) return;
  const std::int64_t slots = std::int64_t{events} * detector_.cells;
  if (slots > 4 * Clusterer::max_batch_size) {
    throw MemoryLimitError(concat("has ", events, " events of a geometry of ", detector_.cells,
                                  " cells, too many for one batch"));
  }
  forget(exec, {row_of_slot_.whole(), slot_of_row_.span(), nullptr},
         std::exchange(located_rows_, 0));
  if (slots > row_of_slot_.capacity()) {
    row_of_slot_.reserve(exec, slots);
    fill("dekko::cluster::clear_slots", exec, row_of_slot_.whole(),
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

  return {.in = spans_of(cells),
          .offsets = span_of(cells.offsets),
          .events = events,
          .rows = rows,
          .cells = detector_.cells,
          .row_of_slot = sparse ? row_of_slot_.whole() : nullptr,
          .cell_of_row = sparse ? cell_of_row_.span() : nullptr,
          .tags = tags_.span(),
          .tallies = tallies_.span(),
          .status = status_.span()};
}

void Classifier::classify(const ExecutionSpace& exec, const BatchView& batch,
                          const SearchView& search) {
  launch_teams<256>("dekko::cluster::start", exec, 1, StartBatch{batch, search});
  const bool sparse = batch.cell_of_row != nullptr;
  if (sparse) {
    locate(exec, detector_, batch,
           {row_of_slot_.whole(), slot_of_row_.span(), cell_of_row_.span()});
    located_rows_ = batch.rows;
  }
  // No tile spans two dense events, so that its cells count up from its first.
  const int stretch = sparse ? batch.rows : batch.cells;
  const int tile_rows =
      batch.rows / long_tile < resident_waves(exec, full_occupancy) ? +short_tile : +long_tile;
  const int tiles = ceil_div(stretch, tile_rows);
  launch_waves<classifying>(
      "dekko::cluster::classify", exec, batch.rows / stretch * tiles,
      ClassifyTiles{{detector_, batch, cuts_}, search, stretch, tile_rows, tiles});
}

void refuse_row_of(const ExecutionSpace& exec, const std::string& dataset,
                   Span<const std::int64_t> offsets, int events, int row,
                   const std::string& cause) {
  std::vector<std::int64_t> on_host;
  detail::copy_out(exec, on_host, view_of(offsets, events + 1));
  exec.fence();
  const int event = event_of(span_of(on_host), events, row);
  throw EventError(concat(dataset, ", "), event,
                   concat(", row ", row - on_host[event], ": ", cause));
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
    throw EventError("/cells, ", entry,
                     concat(": has ", length, " rows, but without a column cell or id it must ",
                            "list all ", batch.cells, " cells of the geometry"));
  }
  if (found.bad_row == Status::no_fault) return;
  const int row = faulty_row(found.bad_row);
  const auto refuse_value = [&](const char* name, const auto& column, const std::string& cause) {
    refuse_row_of(exec, concat("/cells/", name), batch.offsets, batch.events, row,
                  concat(+read_back(exec, column + row), cause));
  };
  const Cells<ConstSpans>& in = batch.in;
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
  const auto to = spans_of(out);
  const Span<std::int64_t> offsets = span_of(out.offsets);
  const CellTests tests{detector_, batch, cuts_};
  Kokkos::parallel_for(
      "dekko::cluster::write_significances", range_policy(exec, max(batch.rows, batch.events + 1)),
      KOKKOS_LAMBDA(int i) {
        if (i <= tests.batch.events) offsets[i] = i == 0 ? 0 : tests.batch.offsets[i];
        if (i >= tests.batch.rows) return;
        const Verdict verdict = tests.evaluate(i, tests.cell_of(i));
        to.sigma[i] = stored(verdict.sigma);
        to.significance[i] = verdict.significance;
        to.passes[i] = static_cast<std::uint8_t>(verdict.passes);
      });
}

}  // namespace dekko::topo
