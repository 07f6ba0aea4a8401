#include "topo/pipeline/geometry_input.hpp"

#include "core/units.hpp"
#include "formats/event_files.hpp"
#include "formats/text/numbers.hpp"
#include "run/array_source.hpp"
#include "topo/pipeline/cell_file.hpp"

namespace dekko::topo {
namespace {

using run::host_table;
using Use = run::TableInfo::Use;

Geometry geometry_in(const Arrays& fixed) {
  Geometry geometry;
  const bool gridded = fixed.has_group("geometry/grid") && !fixed.has_group("geometry/cells");
  if (gridded || fixed.has_group("geometry/samplings")) {
    const Array* const calorimeters = fixed.find("geometry/samplings/calorimeter");
    const Array* const roles = fixed.find("geometry/samplings/split_role");
    geometry.samplings = samplings_of(
        fixed.at("geometry/samplings/name").texts(),
        calorimeters != nullptr ? std::optional(calorimeters->texts()) : std::nullopt,
        roles != nullptr ? std::optional(run::values_of<std::uint8_t>(*roles)) : std::nullopt);
  }
  if (gridded) {
    geometry = expand_grid(geometry.samplings, host_table<Vectors<Blocks>>(fixed));
  } else {
    geometry.cells = host_table<Vectors<GeometryCells>>(fixed);
    geometry.sizes = host_table<Vectors<CellSizes>>(fixed);
    if (fixed.has_group("geometry/neighbours"))
      geometry.links = host_table<HostTable<Links>>(fixed);
  }
  if (fixed.has_group("geometry/noise")) geometry.noise = host_table<HostTable<Noise>>(fixed);
  if (fixed.has_group("geometry/front")) geometry.front = host_table<Vectors<Front>>(fixed);
  geometry.surveyed_hits = run::sum_of(fixed, "geometry/survey/hits");
  return geometry;
}

/// In the types and units of the columns.
Arrays judged(Arrays arrays, const std::vector<run::TableInfo>& tables) {
  return run::ArraySource(std::move(arrays), tables).fixed();
}

}  // namespace

void GeometryInput::check_options(const std::set<std::string>& given) const {
  for (const auto& [name, file] : {std::pair{"geometry", named_.geometry},
                                   {"neighbour-map", named_.neighbour_map},
                                   {"noise-map", named_.noise_map}}) {
    if (given.contains(name) && file.empty()) core::refuse(name, " must name a file");
  }
  validate(completion_);
  if (completion_.reach && !named_.neighbour_map.empty())
    core::refuse("give reach or neighbour-map, not both");
  if (!completion_.noise.empty() && !named_.noise_map.empty())
    core::refuse("give noise or noise-map, not both");
}

std::vector<std::filesystem::path> GeometryInput::files() const {
  std::vector<std::filesystem::path> all = linked_files_;
  for (const std::filesystem::path& map : {named_.neighbour_map, named_.noise_map}) {
    if (!map.empty()) all.push_back(map);
  }
  return all;
}

void GeometryInput::read(const io::Hdf5Reader* input, std::int64_t memory_limit) {
  if (read_) return;
  if (!io::tree_format_of(named_.geometry).empty()) {
    Arrays cells = trees_for_(named_.geometry).table(named_.geometry, "geometry/cells");
    origin_ = {named_.geometry.string()};
    read_ = run::naming(origin_, [&] { return geometry_in(judged(cells, {cell_table_info()})); });
    linked_files_ = {named_.geometry};
    return;
  }
  std::optional<io::Hdf5Reader> separate;
  if (is_separate()) input = &separate.emplace(named_.geometry);
  if (input == nullptr || (!separate && !input->has("/geometry"))) return;
  read_ = io::read_geometry_tables(*input, memory_limit);
  origin_ = {input->file_of("/geometry").string()};
  if (!separate) return;
  run::append(warnings_, separate->warnings());
  linked_files_ = io::calorimeter_files(*separate);
}

std::optional<Geometry> GeometryInput::take(run::Source& source, std::int64_t memory_limit) {
  read(nullptr, memory_limit);
  if (read_) return std::exchange(read_, {});
  origin_ = source.origin(0);
  const Arrays fixed = source.fixed();
  const auto is_geometry = [](const Array& array) { return array.name.starts_with("geometry/"); };
  return std::ranges::any_of(fixed, is_geometry) ? std::optional(geometry_in(fixed)) : std::nullopt;
}

void GeometryInput::check_before_survey(const Arrays& cells, const run::Origin& origin) const {
  if (completion_.noise.empty() && named_.noise_map.empty()) {
    core::refuse(origin.prefix(),
                 "has no geometry, so the option noise or noise-map must give the noise");
  }
  if (!completion_.reach && named_.neighbour_map.empty() && cells.find("dx") == nullptr &&
      cells.find("dphi") == nullptr) {
    core::refuse(origin.prefix(),
                 "has no geometry, and its hits have no sizes, so the option reach ",
                 "or neighbour-map must give the links");
  }
}

bool GeometryInput::check_noise_unit(std::string_view energy_unit) const {
  if (core::conversion(energy_unit, "MeV").value_or(core::Conversion{}).multiplier == 1)
    return false;
  for (const std::string& text : completion_.noise) {
    if (io::parse_real(text.substr(text.rfind('=') + 1)).value_or(1) >= 1) continue;
    core::refuse("noise: ", core::quote(text),
                 " needs a unit, as options are in MeV but the input is in ", energy_unit);
  }
  return !completion_.noise.empty() || !named_.noise_map.empty();
}

bool GeometryInput::goes_by_position(const Arrays& cells, bool is_surveyed) const {
  return named_.cell_key == CellKey::position ||
         (is_surveyed && cells.find("id") == nullptr && cells.find("x") != nullptr);
}

void GeometryInput::finish(Geometry& geometry, std::int64_t memory_limit, bool must_be_whole) {
  if (!named_.neighbour_map.empty()) geometry.sizes = {};
  run::naming(origin_, [&] { complete(geometry, completion_, memory_limit); });
  apply_maps(geometry);
  if (must_be_whole || (geometry.links.events() > 0 && geometry.noise.events() > 0)) {
    run::naming(origin_, [&] { validate(geometry); });
  }
  if (completion_.reach) warn_of_short_reach(geometry);
}

void GeometryInput::apply_maps(Geometry& geometry) {
  if (const std::filesystem::path& path = named_.neighbour_map; !path.empty()) {
    const Arrays given = trees_for_(path).table(path, "neighbour_map");
    const std::int64_t dropped = run::naming({path.string()}, [&] {
      const Arrays map = judged(given, {run::table_info<NeighbourMap>(Use::fixed)});
      const Array ids =
          run::converted(map.at("neighbour_map_cells/id"), NumberType::of<std::uint64_t>());
      return link_by_map(geometry, ids.span<std::uint64_t>(),
                         host_table<HostTable<NeighbourMap>>(map));
    });
    if (dropped > 0) {
      warnings_.push_back(
          core::concat(path.string(), ": dropped ", run::counted(dropped, "link"),
                       " for being repeated, or for leading to its own cell or to none"));
    }
  }
  if (const std::filesystem::path& path = named_.noise_map; !path.empty()) {
    const Arrays given = trees_for_(path).table(path, "noise_map");
    run::naming({path.string()}, [&] {
      set_noise_by_map(geometry, host_table<Vectors<NoiseMap>>(
                                     judged(given, {run::table_info<NoiseMap>(Use::fixed)})));
    });
  }
}

void GeometryInput::warn_of_short_reach(const Geometry& geometry) {
  const std::vector<Sampling>& samplings = geometry.samplings;
  const auto is_layer = [](const Sampling& one) {
    return one.name.find("layer") != std::string::npos;
  };
  if (std::ranges::count_if(samplings, is_layer) < 2) return;
  const std::vector<std::int32_t>& sampling = geometry.cells.sampling;
  for (std::int64_t cell = 0; cell < geometry.size(); ++cell) {
    for (std::int64_t row = geometry.links.offsets[cell]; row < geometry.links.offsets[cell + 1];
         ++row) {
      if (sampling[geometry.links.cell[row]] != sampling[cell]) return;
    }
  }
  warnings_.emplace_back(
      "no two layers are within reach of each other, so each is clustered alone");
}

}  // namespace dekko::topo
