#pragma once

#include "dekko/io/topo_files.hpp"
#include "run/event_pipeline.hpp"
#include "topo/files/geometry_arrays.hpp"

namespace dekko::topo {

class CellFile final : public run::EventFile {
 public:
  struct Request {
    std::int64_t geometry_cells;
    std::optional<std::string> energy_dataset;
    bool may_lack_cells;
    /// Unless 0, the file's own geometry counts, and may take this many bytes.
    std::int64_t geometry_limit;
  };

  CellFile(std::unique_ptr<io::Hdf5Reader> file, const Request& request)
      : EventFile(file->path()), file_(std::move(file)), geometry_limit_(request.geometry_limit) {
    if (request.may_lack_cells && !request.energy_dataset && !file_->has("/cells")) return;
    events_ = std::make_unique<io::CellReader>(*file_, request.geometry_cells,
                                               request.energy_dataset.value_or(""));
  }

  std::int64_t items() const override { return events_ ? events_->events() : 0; }
  std::vector<std::filesystem::path> files() const override {
    return io::calorimeter_files(*file_);
  }
  std::vector<std::string> warnings() const override {
    return events_ ? events_->warnings() : std::vector<std::string>{};
  }
  Arrays schema() override {
    return events_ && events_->is_sparse() ? Arrays{Array{"cells/cell"}} : Arrays{};
  }
  Arrays fixed() override {
    return geometry_limit_ > 0 ? geometry_arrays(io::read_geometry(*file_, geometry_limit_))
                               : Arrays{};
  }
  std::array<std::int64_t, 2> rows_of(std::int64_t event) override {
    return {events_->rows_of(event)};
  }

  Arrays read(const run::Selection& selection) override {
    Arrays in;
    in.add_table(events_ ? events_->read(selection.items.first, selection.items.count)
                         : HostTable<Cells>{});
    return in;
  }

 private:
  std::unique_ptr<io::Hdf5Reader> file_;
  std::int64_t geometry_limit_;
  std::unique_ptr<io::CellReader> events_;
};

}  // namespace dekko::topo
