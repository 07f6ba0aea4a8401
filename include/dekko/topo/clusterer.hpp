#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "dekko/core/error.hpp"
#include "dekko/core/table.hpp"
#include "dekko/topo/cell_summary.hpp"
#include "dekko/topo/columns.hpp"
#include "dekko/topo/geometry.hpp"
#include "dekko/topo/options.hpp"

namespace dekko::topo {

/// The clusters of a batch of events. A call that measures no moments leaves the last two tables
/// without rows.
struct Clustering {
  Table<Clusters> clusters;
  Table<Members> members;
  Table<Moments> moments;
  Table<ClusterSamplings> samplings;

  std::int64_t seeds = 0;            ///< Counted by `run` and `grow`; otherwise 0.
  std::int64_t clustered_cells = 0;  ///< Members, with a shared cell counted once.
};

struct Prepared;

/// Clusters calorimeter cells in batches of events.
///
/// Calls work on `exec` and may fence it. Row counts are valid on return, and contents are ordered
/// on `exec`. A call allocates only when a batch outgrows all earlier ones. Each throws InputError
/// for bad input and MemoryLimitError if the batch does not fit. One clusterer serves one instance
/// at a time; separate ones run side by side. Destroy it before Kokkos is finalized.
class Clusterer {
 public:
  /// Most rows, and most events, in one batch. Where events name their cells, events times the
  /// geometry's cells may be four times this.
  static constexpr std::int64_t max_batch_size = std::int64_t{1} << 28;

  /// Checks the geometry, filters its links and copies it to the device. `memory_limit` bounds that
  /// copy and the workspace, in bytes.
  Clusterer(const ExecutionSpace& exec, const Geometry& geometry, const ClusterOptions& options,
            std::int64_t memory_limit = unlimited_memory);
  /// For the pipeline, which filters the links while a GPU starts.
  Clusterer(const ExecutionSpace& exec, const Geometry& geometry, Prepared&& prepared,
            const ClusterOptions& options, std::int64_t memory_limit);
  Clusterer(Clusterer&& other) noexcept;
  Clusterer& operator=(Clusterer&& other) noexcept;
  ~Clusterer();

  /// Rows of the noise table whose sigma is in use but is not finite and positive.
  std::int64_t unusable_noise_rows() const;
  /// Links of the kinds that the option neighbours selects.
  std::int64_t followed_links() const;
  /// The geometry's share of the memory limit. It is the same on every backend.
  std::int64_t geometry_bytes() const;

  /// Lines for the user, on what is doubtful in the geometry.
  const std::vector<std::string>& warnings() const;
  /// The same for the cells of one summary, or of several merged: energies that look like GeV, and
  /// times that do not suit the time cut. `run` does not look for those, as it takes another pass.
  std::vector<std::string> warnings(const CellSummary& cells) const;
  CellSummary summarize(const ExecutionSpace& exec, const TableView<Cells>& cells);

  /// Allocates the workspace ahead for batches of this size, with at most `members` members and a
  /// quarter as many clusters. `sparse` says whether the events name their cells.
  void reserve(const ExecutionSpace& exec, std::int64_t events, std::int64_t rows,
               std::int64_t members, bool sparse = false);
  /// Frees all but the geometry. No earlier call may still be running.
  void release_workspace();

  /// The whole chain: grows and cuts, then splits and measures moments if the options say so.
  void run(const ExecutionSpace& exec, const TableView<Cells>& cells, Clustering& out);

  /// Names the hit of each member that the last call has given. Its cells must still be there.
  void find_hits(const ExecutionSpace& exec, const Table<Members>& members, Table<MemberHits>& out);

  /// The stages, each alone. Chained, they give the bits of `run`.
  void significance(const ExecutionSpace& exec, const TableView<Cells>& cells,
                    Table<Significances>& out);
  void grow(const ExecutionSpace& exec, const TableView<Cells>& cells, Clustering& out);

  /// These two take clusters from any source, `out` included. They read `lead_cell`, `seed_cell`
  /// and the members, which must go by cluster, then cell. `split` needs the option split and
  /// clusters that share no cell. `measure` gives the moments if the option moments is on. A
  /// member that the option bad-cells would drop stays, without its energy.
  void split(const ExecutionSpace& exec, const TableView<Cells>& cells,
             const TableView<Clusters>& clusters, const TableView<Members>& members,
             Clustering& out);
  void measure(const ExecutionSpace& exec, const TableView<Cells>& cells,
               const TableView<Clusters>& clusters, const TableView<Members>& members,
               Clustering& out);

 private:
  struct Stages;
  std::unique_ptr<Stages> stages_;
};

}  // namespace dekko::topo
