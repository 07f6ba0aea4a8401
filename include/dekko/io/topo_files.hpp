/// A calorimeter's geometry and its events, in HDF5. Bad files throw InputError.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "dekko/io/hdf5_reader.hpp"
#include "dekko/io/hdf5_writer.hpp"
#include "dekko/topo/columns.hpp"
#include "dekko/topo/geometry.hpp"

namespace dekko::io {

/// Reads, completes and checks `/geometry`, expanding a grid. Throws MemoryLimitError, before
/// reading them, for tables of more than `memory_limit` bytes.
topo::Geometry read_geometry(const Hdf5Reader& file, std::int64_t memory_limit = unlimited_memory,
                             const topo::GeometryOptions& options = {});
/// Only reads it and expands a grid.
topo::Geometry read_geometry_tables(const Hdf5Reader& file,
                                    std::int64_t memory_limit = unlimited_memory);

/// As explicit tables.
void write_geometry(Hdf5Writer& file, const topo::Geometry& geometry);
void write_grid(Hdf5Writer& file, const std::vector<topo::Sampling>& samplings,
                const topo::Vectors<topo::Blocks>& grid, const topo::Vectors<topo::Front>& front);

/// The files in which `file`'s geometry and cells lie, behind external links too.
std::vector<std::filesystem::path> calorimeter_files(const Hdf5Reader& file);

/// The events of `file`, which must outlive this: its table `/cells`, or else the [event, cell]
/// array `energy_dataset`. `geometry_cells` is 0 if the table's own positions are to give them.
class CellReader {
 public:
  CellReader(const Hdf5Reader& file, std::int64_t geometry_cells, std::string energy_dataset = {});

  std::int64_t events() const { return events_; }
  std::int64_t rows_of(std::int64_t event) { return table_ ? table_->rows_of(event) : cells_; }
  /// Whether the events name their cells.
  bool is_sparse() const { return sparse_; }
  /// On columns that are not read, but may have been meant to be.
  const std::vector<std::string>& warnings() const { return warnings_; }

  StagedTable<topo::Cells> read_staged(std::int64_t first_event, std::int64_t count);
  HostTable<topo::Cells> read(std::int64_t first_event, std::int64_t count) {
    return read_staged(first_event, count).copy();
  }

 private:
  void check_columns();
  void check_array();

  const Hdf5Reader& file_;
  std::int64_t cells_;
  std::string array_;
  std::optional<TableReader<topo::Cells>> table_;
  std::int64_t events_ = 0;
  bool sparse_ = false;
  std::vector<std::string> warnings_;
};

}  // namespace dekko::io
