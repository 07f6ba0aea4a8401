#include "dekko/io/topo_files.hpp"

#include "core/text.hpp"
#include "formats/file_list.hpp"
#include "topo/files/geometry_arrays.hpp"
#include "topo/warnings.hpp"

namespace dekko::io {
namespace {

using namespace topo;
using core::concat;

const std::string samplings_group = "/geometry/samplings";

class GeometryReader {
 public:
  GeometryReader(const Hdf5Reader& file, std::int64_t memory_limit)
      : file_(file), limit_(memory_limit), room_(memory_limit) {}

  Geometry read() {
    if (!file_.has("/geometry")) {
      file_.refuse("/geometry", "is missing; the option geometry names a file that has it");
    }
    Geometry geometry;
    const bool gridded = file_.has("/geometry/grid") && !file_.has("/geometry/cells");
    if (gridded || file_.has(samplings_group)) geometry.samplings = read_samplings();
    if (gridded) {
      Vectors<Blocks> grid;
      read_columns(grid);
      with_path([&] { geometry = expand_grid(geometry.samplings, grid, room_); });
    } else {
      read_columns(geometry.cells);
      if (file_.has("/geometry/neighbours")) {
        read_table(geometry.links);
      } else {
        read_columns(geometry.sizes);
      }
    }
    if (file_.has("/geometry/noise")) read_table(geometry.noise);
    if (file_.has("/geometry/front")) read_columns(geometry.front);
    Vectors<SurveySize> survey;
    if (file_.has("/geometry/survey")) read_columns(survey);
    geometry.surveyed_hits = survey.hits.empty() ? 0 : survey.hits[0];
    return geometry;
  }

  template <class Step>
  void with_path(const Step& step) const {
    const std::string path = file_.file_of("/geometry").string();
    try {
      step();
    } catch (const MemoryLimitError& error) {
      throw MemoryLimitError(concat(path, ": ", error.what()));
    } catch (const InputError& error) {
      core::refuse(path, ": ", error.what());
    }
  }

 private:
  template <class T>
  void read_column(const std::string& dataset, std::string_view unit, std::vector<T>& column) {
    const std::int64_t rows = file_.length(dataset, unit);
    constexpr std::int64_t width = sizeof(T);
    if (rows > Geometry::max_rows) {
      file_.refuse(dataset, concat("has ", rows, " rows; the limit is ", Geometry::max_rows));
    }
    room_ -= rows * width;
    if (room_ < 0) {
      throw MemoryLimitError(concat(file_.file_of(dataset).string(), ": ", dataset, ": with its ",
                                    rows, " rows, the geometry needs more than ",
                                    core::mebibytes(limit_)));
    }
    column = file_.values<T>(dataset, 0, rows, [&](std::int64_t row, const std::string& cause) {
      file_.refuse(concat(dataset, ", row ", row), cause);
    });
  }

  template <class Table>
  void read_columns(Table& table) {
    table.each_column(
        [&](const ColumnInfo& info, auto& column) {
          const std::string dataset = concat("/", table.group, "/", info.name);
          if (info.presence == Presence::required || file_.has(dataset)) {
            read_column(dataset, info.unit, column);
          }
        },
        table);
  }

  template <class Table>
  void read_table(Table& table) {
    read_columns(table);
    read_column(concat("/", table.group, "/offsets"), {}, table.offsets);
  }

  std::vector<Sampling> read_samplings() {
    const std::vector<std::string> names = file_.texts(samplings_group + "/name");
    std::optional<std::vector<std::string>> calorimeters;
    if (file_.has(samplings_group + "/calorimeter"))
      calorimeters = file_.texts(samplings_group + "/calorimeter");
    Vectors<SplitRoles> roles{std::vector<std::uint8_t>(names.size(), 1)};
    read_columns(roles);
    std::vector<Sampling> samplings;
    with_path([&] { samplings = samplings_of(names, calorimeters, roles.split_role); });
    return samplings;
  }

  const Hdf5Reader& file_;
  std::int64_t limit_;
  std::int64_t room_;
};

template <template <class> class... Columns>
std::vector<std::string> datasets_of() {
  std::vector<std::string> names;
  const auto add = [&](const auto& table) {
    names.push_back(concat("/", table.group, "/offsets"));
    table.each_column(
        [&](const ColumnInfo& info) { names.push_back(concat("/", table.group, "/", info.name)); });
  };
  (add(Vectors<Columns>{}), ...);
  return names;
}

}  // namespace

Geometry read_geometry_tables(const Hdf5Reader& file, std::int64_t memory_limit) {
  return GeometryReader(file, memory_limit).read();
}

Geometry read_geometry(const Hdf5Reader& file, std::int64_t memory_limit,
                       const GeometryOptions& options) {
  GeometryReader reader(file, memory_limit);
  Geometry geometry = reader.read();
  reader.with_path([&] {
    complete(geometry, options, memory_limit);
    validate(geometry);
  });
  return geometry;
}

void write_geometry(Hdf5Writer& file, const Geometry& geometry) {
  file.write(layout_arrays(geometry.samplings, geometry.front));
  if (geometry.surveyed_hits > 0) file.append(Vectors<SurveySize>{{geometry.surveyed_hits}});
  file.append(geometry.cells);
  file.append(geometry.links);
  file.append(geometry.noise);
}

void write_grid(Hdf5Writer& file, const std::vector<Sampling>& samplings,
                const Vectors<Blocks>& grid, const Vectors<Front>& front) {
  file.write(layout_arrays(samplings, front));
  file.append(grid);
}

std::vector<std::filesystem::path> calorimeter_files(const Hdf5Reader& file) {
  std::vector<std::string> names = datasets_of<Cells, GeometryCells, Links, Noise, Front, Blocks>();
  names.insert(names.end(), {"/", "/geometry", samplings_group + "/name"});
  std::vector<std::filesystem::path> files = file.files();
  for (const std::string& name : names) {
    try {
      if (name == "/" || file.has(name)) add_new(files, {file.file_of(name)});
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
      // A broken link that nothing reads, as under the option geometry, names no input.
    }
  }
  return files;
}

CellReader::CellReader(const Hdf5Reader& file, std::int64_t geometry_cells,
                       std::string energy_dataset)
    : file_(file), cells_(geometry_cells), array_(std::move(energy_dataset)) {
  if (array_.empty()) {
    if (!file.has("/cells")) {
      file.refuse("/cells", "is missing; the option energy-dataset names an [event, cell] array");
    }
    table_.emplace(file);
    events_ = table_->events();
    sparse_ = table_->has("cell") || table_->has("id");
    // First, as the check asks for the columns that are not read too.
    warnings_ = file.warnings();
    check_columns();
  } else {
    check_array();
    warnings_ = file.warnings();
  }
}

void CellReader::check_array() {
  const std::vector<std::int64_t> shape = file_.shape(array_, 2, "MeV");
  events_ = shape[0];
  if (shape[1] != cells_) {
    file_.refuse(array_,
                 concat("has ", shape[1], " columns, but the geometry has ", cells_, " cells"));
  }
  if (events_ > OffsetReader::max_events) {
    file_.refuse(array_,
                 concat("has ", events_, " events; the limit is ", OffsetReader::max_events));
  }
}

void CellReader::check_columns() {
  const auto first_event = [&](const std::string& column) -> std::vector<std::int64_t> {
    const std::string dataset = "/cells/" + column;
    try {
      const std::int64_t rows = file_.length(dataset);
      if (rows != file_.length("/cells/energy")) return {};
      // A dense event that has rows has one for each cell.
      return file_.integers(dataset, 0,
                            std::min<std::int64_t>(rows, cells_ > 0 ? cells_ : 1 << 20));
    } catch (const InputError&) {
      return {};  // It is no list of whole numbers.
    }
  };
  const std::vector<std::string> columns = file_.members("/cells");
  try {
    for (const std::string& line : check_cell_columns(columns, cells_ == 0, first_event))
      warnings_.push_back(line);
  } catch (const InputError& error) {
    core::refuse(file_.file_of("/cells").string(), ": ", error.what());
  }
}

StagedTable<Cells> CellReader::read_staged(std::int64_t first_event, std::int64_t count) {
  if (table_) {
    for (std::int64_t event = first_event; event < first_event + count; ++event) {
      // The kernels name a repeated cell's row. This keeps a wild length from being read at all.
      if (cells_ == 0 || rows_of(event) <= 2 * cells_ + 1000) continue;
      file_.refuse(
          concat("/cells, event ", event),
          concat("has ", rows_of(event), " rows, but the geometry has only ", cells_, " cells"));
    }
    return table_->read(first_event, count);
  }
  StagedTable<Cells> cells;
  for (std::int64_t event = 1; event <= count; ++event) cells.offsets.push_back(event * cells_);
  cells.energy = Staged<float>(cells.rows());
  file_.read({{array_, NumberType::of<float>(), cells.energy.data(), true}}, first_event, count,
             [&](int /*column*/, std::int64_t at, const std::string& cause) {
               file_.refuse(
                   concat(array_, ", event ", first_event + at / cells_, ", row ", at % cells_),
                   cause);
             });
  return cells;
}

}  // namespace dekko::io
