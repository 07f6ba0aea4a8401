#pragma once

#include "dekko/io/topo_files.hpp"
#include "dekko/topo/survey.hpp"
#include "run/event_pipeline.hpp"
#include "topo/files/geometry_arrays.hpp"
#include "topo/pipeline/hit_origins.hpp"

namespace dekko::topo {

/// The columns of a geometry's cells with their sizes, and those of events with all they may have.
run::TableInfo cell_table_info();
run::TableInfo hit_table_info();

class CellFile final : public run::EventFile {
 public:
  struct Request {
    std::int64_t geometry_cells;  ///< 0 if a survey is to find them.
    std::optional<std::string> energy_dataset;
    bool may_lack_cells;
    /// Unless 0, the file's own geometry counts, and may take this many bytes.
    std::int64_t geometry_limit;
  };

  CellFile(std::unique_ptr<io::Hdf5Reader> file, const Request& request);

  std::int64_t items() const override { return events_ ? events_->events() : 0; }
  std::vector<std::filesystem::path> files() const override {
    return io::calorimeter_files(*file_);
  }
  std::vector<std::string> warnings() const override {
    return events_ ? events_->warnings() : std::vector<std::string>{};
  }
  Arrays fixed() override;
  std::array<std::int64_t, 2> rows_of(std::int64_t event) override {
    return {events_->rows_of(event)};
  }

 private:
  Arrays own_schema() override;
  Arrays read_events(const run::Selection& selection) override;

  std::unique_ptr<io::Hdf5Reader> file_;
  std::int64_t geometry_limit_;
  std::unique_ptr<io::CellReader> events_;
  std::set<std::string> columns_;  ///< Of the table /cells.
  std::optional<io::TableReader<Hits>> hits_;
  std::optional<io::TableReader<HitOrigins>> origins_;
};

}  // namespace dekko::topo
