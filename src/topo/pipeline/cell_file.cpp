#include "topo/pipeline/cell_file.hpp"

namespace dekko::topo {
namespace {

template <template <class> class Columns>
void add_optional_fields(run::TableInfo& table) {
  for (run::Field field : run::table_info<Columns>(table.use).fields) {
    field.info.presence = Presence::optional;
    if (std::ranges::count(table.fields, field.name, &run::Field::name) == 0)
      table.fields.push_back(field);
  }
}

}  // namespace

run::TableInfo cell_table_info() {
  run::TableInfo table = run::table_info<GeometryCells>(run::TableInfo::Use::fixed, "Input",
                                                        "One row for each cell, by index.");
  add_optional_fields<CellSizes>(table);
  return table;
}

run::TableInfo hit_table_info() {
  run::TableInfo table = run::table_info<Cells>(run::TableInfo::Use::events, "Input",
                                                "`offsets` delimits the events. The columns from "
                                                "`x` to `dphi` take the place of a geometry.");
  add_optional_fields<Hits>(table);
  add_optional_fields<HitOrigins>(table);
  return table;
}

CellFile::CellFile(std::unique_ptr<io::Hdf5Reader> file, const Request& request)
    : EventFile(file->path(), {}), file_(std::move(file)), geometry_limit_(request.geometry_limit) {
  if (request.geometry_cells == 0 && (request.energy_dataset || !file_->has("/cells/x"))) {
    file_->refuse(
        "/geometry",
        "is missing; the option geometry names a file that has it, unless /cells has x, y and z");
  }
  if (request.may_lack_cells && !request.energy_dataset && !file_->has("/cells")) return;
  events_ = std::make_unique<io::CellReader>(*file_, request.geometry_cells,
                                             request.energy_dataset.value_or(""));
  if (request.energy_dataset) return;
  for (const std::string& name : file_->members("/cells")) columns_.insert(name);
  if (columns_.contains("source_row") || columns_.contains("source_id") ||
      (columns_.contains("collection") && request.geometry_cells == 0)) {
    origins_.emplace(*file_);
  }
}

Arrays CellFile::fixed() {
  return geometry_limit_ > 0 && file_->has("/geometry")
             ? geometry_arrays(io::read_geometry_tables(*file_, geometry_limit_))
             : Arrays{};
}

Arrays CellFile::own_schema() {
  Arrays schema;
  for (const char* const name : {"cell", "id", "x", "dx", "dphi", "source_row", "source_id"}) {
    if (columns_.contains(name)) schema.add(Array{core::concat("cells/", name)});
  }
  return schema;
}

Arrays CellFile::read_events(const run::Selection& selection) {
  const auto [first, count] = selection.items;
  const auto wants = [&](const char* name) {
    return columns_.contains(name) &&
           (selection.columns.empty() || std::ranges::count(selection.columns, name) > 0);
  };
  Arrays in;
  if (wants("x") && columns_.contains("y") && columns_.contains("z")) {
    // A size that does not apply to a cell may be NaN.
    if (!hits_) hits_.emplace(*file_, io::TableRules{.finite = false});
    in.add_table(hits_->read(first, count));
    if (!wants("energy")) return in;
  }
  in.add_table(events_ ? events_->read_staged(first, count) : StagedTable<Cells>{});
  if (origins_) in.add_table(origins_->read(first, count));
  return in;
}

}  // namespace dekko::topo
