#include "dekko/topo/survey.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <utility>

#include "topo/geometry_checks.hpp"
#include "topo/prepare.hpp"

namespace dekko::topo {
namespace {

using Point = std::array<float, 3>;

std::string text_of(const Point& point) { return core::concat("(", core::join(point, ", "), ")"); }

/// But for rounding.
bool coincide(const Point& a, const Point& b) {
  const float tolerance = 1e-5F * (std::abs(a[0]) + std::abs(a[1]) + std::abs(a[2]));
  return std::abs(a[0] - b[0]) + std::abs(a[1] - b[1]) + std::abs(a[2] - b[2]) <= tolerance;
}

std::vector<int> order_of(std::span<const std::uint64_t> ids) {
  std::vector<int> order(ids.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int row) { return ids[row]; });
  return order;
}

/// Finds the rows of ids.
class IdIndex {
 public:
  explicit IdIndex(std::span<const std::uint64_t> ids)
      : ids_(ids),
        bits_(static_cast<int>(std::bit_width(2 * ids.size() + 1))),
        rows_(std::size_t{1} << bits_, -1) {
    for (int row = 0; row < std::ssize(ids); ++row) {
      int& known = rows_[place_of(ids[row])];
      if (known >= 0) core::refuse("entry ", row, ": the id ", ids[row], " repeats entry ", known);
      known = row;
    }
  }

  /// -1 if there is none.
  int find(std::uint64_t id) const { return rows_[place_of(id)]; }
  int at(std::uint64_t id) const {
    if (find(id) < 0) core::refuse("has no entry for the cell with id ", id);
    return find(id);
  }

 private:
  std::size_t place_of(std::uint64_t id) const {
    std::size_t place = id_hash(id, bits_);
    while (rows_[place] >= 0 && ids_[rows_[place]] != id) place = (place + 1) & (rows_.size() - 1);
    return place;
  }

  std::span<const std::uint64_t> ids_;
  int bits_;
  std::vector<int> rows_;
};

}  // namespace

std::uint64_t id_of_position(float x, float y, float z) {
  const auto bits = [](float value) -> std::uint64_t {
    return std::bit_cast<std::uint32_t>(value + 0.F);
  };
  // Two of a million cells share an id once in 10^7 detectors, and the survey then refuses.
  std::uint64_t id = (bits(x) << 32 | bits(y)) * 0x9E3779B97F4A7C15;
  id = (id ^ id >> 32) * 0xBF58476D1CE4E5B9;
  return (id ^ id >> 29) + bits(z);
}

CellSurvey::Slot& CellSurvey::slot_for(std::uint64_t id) {
  std::size_t place = id_hash(id, bits_);
  while (slots_[place].is_taken && slots_[place].id != id)
    place = (place + 1) & (slots_.size() - 1);
  return slots_[place];
}

void CellSurvey::grow() {
  const std::int64_t cells = std::ssize(cells_.id);
  if (cells > Geometry::max_cells || cells * cell_bytes > memory_limit_) {
    throw MemoryLimitError(core::concat("the hits have more than ", cells - 1, " different cells"));
  }
  ++bits_;
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
    if (slot.is_taken) slot_for(slot.id) = slot;
  }
}

void CellSurvey::add(const HostTable<Hits>& hits) {
  check_lengths(hits, hits.rows());
  const bool has_ids = !hits.id.empty();
  const auto id_of = [&](std::int64_t row) {
    return has_ids ? hits.id[row] : id_of_position(hits.x[row], hits.y[row], hits.z[row]);
  };
  for (std::int64_t event = 0; event < hits.events(); ++event, ++events_) {
    for (std::int64_t row = hits.offsets[event]; row < hits.offsets[event + 1]; ++row) {
      const auto refuse = [&](const char* column, const auto&... cause) {
        throw EventError(core::concat("/cells/", column, ", "), event,
                         core::concat(", row ", row - hits.offsets[event], ": ", cause...));
      };
      __builtin_prefetch(&slots_[id_hash(id_of(std::min(row + 16, hits.rows() - 1)), bits_)]);
      const std::uint64_t id = id_of(row);
      const Point position{hits.x[row], hits.y[row], hits.z[row]};
      if (!std::isfinite(position[0] + position[1] + position[2])) {
        refuse("x", "the position ", text_of(position), " is not finite");
      }
      Slot& slot = slot_for(id);
      if (!slot.is_taken) {
        slot = {id, position, true, events_};
        Vectors<Hits>::each_column(
            [row](const ColumnInfo&, auto& to, const auto& from) {
              if (!from.empty()) to.push_back(from[row]);
            },
            cells_, hits);
        if (!has_ids) cells_.id.push_back(id);
        if (2 * cells_.id.size() > slots_.size()) grow();
      } else if (!coincide(slot.position, position)) {
        refuse("id", id, " is at ", text_of(position), " and at ", text_of(slot.position),
               "; if such hits are separate cells, set cell-key to position");
      } else if (std::exchange(slot.last_event, events_) == events_) {
        refuse(has_ids ? "id" : "x", has_ids ? core::to_text(id) : text_of(position),
               " is listed twice in the event");
      }
    }
  }
  hits_ += hits.rows();
}

Geometry CellSurvey::geometry(const std::vector<std::string>& calorimeters) const {
  check_lengths(cells_, std::ssize(cells_.id));
  const std::vector<int> order = order_of(cells_.id);
  Vectors<Hits> sorted;
  Vectors<Hits>::each_column(
      [&order](const ColumnInfo&, auto& to, const auto& from) {
        to.resize(from.size());
        for (std::size_t i = 0; i < from.size(); ++i) to[i] = from[order[i]];
      },
      sorted, cells_);
  sorted.collection.resize(order.size());
  sorted.layer.resize(order.size());

  Geometry made;
  made.surveyed_hits = hits_;
  std::map<int, std::map<int, int>> samplings;  // By collection, then layer.
  for (std::size_t i = 0; i < order.size(); ++i) samplings[sorted.collection[i]][sorted.layer[i]];
  // One without hits keeps its name and its place in a list of noise.
  for (int i = 0; i < std::ssize(calorimeters); ++i)
    samplings.try_emplace(i, std::map<int, int>{{0, 0}});
  for (auto& [collection, layers] : samplings) {
    const bool is_named = collection >= 0 && collection < std::ssize(calorimeters);
    const std::string calorimeter =
        is_named
            ? calorimeters[collection]
            : core::concat("calorimeter", samplings.size() > 1 ? core::to_text(collection) : "");
    const std::string stem = samplings.size() > 1 ? calorimeter : "";
    for (auto& [layer, sampling] : layers) {
      sampling = static_cast<int>(made.samplings.size());
      made.samplings.push_back(
          {layers.size() > 1 ? core::concat(stem, stem.empty() ? "" : "_", "layer", layer) : stem,
           calorimeter});
    }
  }
  for (std::size_t i = 0; i < order.size(); ++i) {
    made.cells.sampling.push_back(samplings[sorted.collection[i]][sorted.layer[i]]);
  }
  Vectors<GeometryCells>& cells = made.cells;
  std::tie(cells.id, cells.x, cells.y, cells.z, cells.eta, cells.phi, cells.volume, cells.flags) =
      std::tie(sorted.id, sorted.x, sorted.y, sorted.z, sorted.eta, sorted.phi, sorted.volume,
               sorted.flags);
  Vectors<CellSizes>::each_column(
      [](const ColumnInfo&, auto& to, auto& from) { to = std::move(from); }, made.sizes, sorted);
  return made;
}

std::int64_t link_by_map(Geometry& geometry, std::span<const std::uint64_t> ids,
                         const HostTable<NeighbourMap>& map) {
  const IdIndex entries(ids), cells(geometry.cells.id);
  HostTable<Links> links;
  std::int64_t dropped = 0;
  for (int cell = 0; cell < geometry.size(); ++cell) {
    const int entry = entries.at(geometry.cells.id[cell]);
    for (std::int64_t row = map.offsets[entry]; row < map.offsets[entry + 1]; ++row) {
      const int target = cells.find(map.neighbour[row]);
      if (target >= 0 && target != cell) {
        links.cell.push_back(target);
      } else if (target == cell || entries.find(map.neighbour[row]) < 0) {
        ++dropped;
      }
    }
    const auto own = links.cell.begin() + links.rows();
    std::sort(own, links.cell.end());
    const auto repeats = std::unique(own, links.cell.end());
    dropped += links.cell.end() - repeats;
    links.cell.erase(repeats, links.cell.end());
    links.offsets.push_back(std::ssize(links.cell));
  }
  geometry.links = std::move(links);
  return dropped;
}

void set_noise_by_map(Geometry& geometry, const Vectors<NoiseMap>& map) {
  check_lengths(map, std::ssize(map.id));
  const IdIndex entries(map.id);
  HostTable<Noise> noise;
  for (const std::uint64_t id : geometry.cells.id) {
    const int entry = entries.at(id);
    noise.sigma.push_back(map.sigma[entry]);
    if (!map.offset.empty()) noise.offset.push_back(map.offset[entry]);
  }
  noise.offsets.push_back(geometry.size());
  geometry.noise = std::move(noise);
}

}  // namespace dekko::topo
