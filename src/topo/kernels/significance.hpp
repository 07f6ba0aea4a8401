/// The one pass over all rows: checks them, tags them and lists the seeds.
#pragma once

#include "topo/kernels/cell_tests.hpp"

namespace dekko::topo {

class Classifier {
 public:
  Classifier(kernel::Workspace& workspace, const DetectorView& detector,
             const ClusterOptions& options);

  void reserve(const ExecutionSpace& exec, int events, int rows, bool sparse);

  /// Checks the table's shape and makes room for it. Launches nothing that reads it.
  BatchView open(const ExecutionSpace& exec, const TableView<Cells>& cells);

  /// Faults are left in the batch's status.
  void classify(const ExecutionSpace& exec, const BatchView& batch, const SearchView& search);

  /// Throws for the first fault of the cells, if `found` has one.
  void refuse_faults(const ExecutionSpace& exec, const BatchView& batch, const Status& found) const;

  /// For a batch without faults.
  void write(const ExecutionSpace& exec, const BatchView& batch, Table<Significances>& out) const;

 private:
  const DetectorView& detector_;
  CellCuts cuts_;
  kernel::Workspace& workspace_;
  kernel::Buffer<Status> status_{workspace_, "dekko::cluster::status"};
  kernel::Buffer<int> tags_{workspace_, "dekko::cluster::tags"};
  kernel::Buffer<EventTally> tallies_{workspace_, "dekko::cluster::tallies"};
  kernel::Buffer<int> row_of_slot_{workspace_, "dekko::cluster::row_of_slot"};
  kernel::Buffer<int> slot_of_row_{workspace_, "dekko::cluster::slot_of_row"};
  kernel::Buffer<int> cell_of_row_{workspace_, "dekko::cluster::cell_of_row"};
  /// The rows whose slots are still set. Undoing those alone keeps a sparse event's cost apart from
  /// the size of the geometry.
  int located_rows_ = 0;
};

/// Throws an EventError for a row of a table whose offsets are sound.
[[noreturn]] void refuse_row_of(const ExecutionSpace& exec, const std::string& dataset,
                                Span<const std::int64_t> offsets, int events, int row,
                                const std::string& cause);

}  // namespace dekko::topo
