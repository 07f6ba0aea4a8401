#include "dekko/topo/clusterer.hpp"

#include "kernel/kokkos_compat.hpp"
#include "topo/kernels/import.hpp"
#include "topo/kernels/member_hits.hpp"
#include "topo/kernels/moments.hpp"
#include "topo/kernels/near_axis.hpp"
#include "topo/kernels/significance.hpp"
#include "topo/kernels/split.hpp"
#include "topo/kernels/summary.hpp"
#include "topo/warnings.hpp"

namespace dekko::topo {

struct Clusterer::Stages {
  Stages(std::shared_ptr<const Detector> prepared, ClusterOptions chosen, std::int64_t memory_limit)
      : options(std::move(chosen)), workspace(memory_limit), detector(std::move(prepared)) {
    workspace.add(detector->allocated_bytes());
  }

  struct Opened {
    BatchView batch;
    SearchView search;
  };

  Opened classify(const ExecutionSpace& exec, const TableView<Cells>& cells) {
    const kernel::ScopedRegion region("dekko::cluster::significance");
    last_batch.reset();
    const BatchView batch = classifier.open(exec, cells);
    const SearchView search = grower.reserve(exec, batch.events, batch.rows);
    classifier.classify(exec, batch, search);
    return {batch, search};
  }

  Status checked_status(const ExecutionSpace& exec, const BatchView& batch,
                        const std::function<void()>& meanwhile = {}) const {
    const Status found = kernel::read_back(exec, batch.status, meanwhile);
    classifier.refuse_faults(exec, batch, found);
    return found;
  }

  BatchView checked(const ExecutionSpace& exec, const TableView<Cells>& cells) {
    const BatchView batch = classify(exec, cells).batch;
    checked_status(exec, batch);
    return batch;
  }

  void weigh(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& groups, bool cut,
             bool final, bool moments) const {
    direct_near_axis(exec, detector->view(), groups);
    weigh_groups(exec, detector->view(), batch, groups,
                 {cut, options.abs_seed, options.et_cut, options.energy_cut.value_or(-infinity),
                  final, moments, moments || !final});
  }

  /// Takes weighed groups.
  GroupsView split(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& parents,
                   Origin origin, bool moments) {
    const kernel::ScopedRegion region("dekko::cluster::split");
    const GroupsView groups = splitter.run(exec, batch, parents, origin, grown);
    weigh(exec, batch, groups, false, true, moments);
    return groups;
  }

  void write(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& groups,
             bool moments, Clustering& out) {
    last_batch = batch;
    RowsView rows{};
    {
      const kernel::ScopedRegion region("dekko::cluster::rows");
      rows = writer.write(exec, batch, groups, moments, out);
    }
    if (!moments) return;
    const kernel::ScopedRegion region("dekko::cluster::moments");
    meter.measure(exec, batch, groups, rows, out);
    redirect_moments(exec, detector->view(), groups, rows, out);
  }

  void run(const ExecutionSpace& exec, const TableView<Cells>& cells, bool splitting, bool moments,
           Clustering& out) {
    const Opened opened = classify(exec, cells);
    const BatchView& batch = opened.batch;
    GroupsView groups{};
    {
      const kernel::ScopedRegion region("dekko::cluster::grow");
      grower.search(exec, batch, opened.search);
      const GroupsView room = grown.room();
      const Status found =
          checked_status(exec, batch, [&] { Grower::collect(exec, batch, opened.search, room); });
      groups = grown.reserve(exec, found.grown, found.longest_grown);
      if (!has_room(room, found.grown)) Grower::collect(exec, batch, opened.search, groups);
      groups = grown.sorted(exec, groups);
      weigh(exec, batch, groups, true, !splitting, moments);
    }
    if (splitting) groups = split(exec, batch, groups, Origin::grown, moments);
    write(exec, batch, groups, moments, out);
  }

  ClusterOptions options;
  kernel::Workspace workspace;
  std::shared_ptr<const Detector> detector;
  Classifier classifier{workspace, detector->view(), options};
  Grower grower{workspace, detector->view()};
  GroupStore grown{workspace};
  Splitter splitter{workspace, detector->view(), options};
  RowWriter writer{workspace};
  MomentMeter meter{workspace, detector->view(), options};
  kernel::Buffer<CellSummary> summaries{workspace, "dekko::cluster::summaries"};
  std::optional<BatchView> last_batch = {};
};

Clusterer::Clusterer(const ExecutionSpace& exec, const Geometry& geometry,
                     const ClusterOptions& options, std::int64_t memory_limit)
    : Clusterer(exec, geometry, prepare(geometry, options), options, memory_limit) {}
Clusterer::Clusterer(const ExecutionSpace& exec, const Geometry& geometry, Prepared&& prepared,
                     const ClusterOptions& options, std::int64_t memory_limit)
    : stages_(std::make_unique<Stages>(
          std::make_shared<Detector>(exec, geometry, std::move(prepared), memory_limit), options,
          memory_limit)) {}
Clusterer::Clusterer(Clusterer&& other) noexcept = default;
Clusterer& Clusterer::operator=(Clusterer&& other) noexcept = default;
Clusterer::~Clusterer() = default;

std::int64_t Clusterer::unusable_noise_rows() const {
  return stages_->detector->findings().unusable_noise_rows;
}
std::int64_t Clusterer::followed_links() const {
  return stages_->detector->findings().followed_links;
}
std::int64_t Clusterer::geometry_bytes() const { return stages_->detector->table_bytes(); }

const std::vector<std::string>& Clusterer::warnings() const {
  return stages_->detector->findings().warnings;
}

CellSummary Clusterer::summarize(const ExecutionSpace& exec, const TableView<Cells>& cells) {
  return summarize_cells(exec, cells, stages_->summaries);
}

std::vector<std::string> Clusterer::warnings(const CellSummary& cells) const {
  return cell_warnings(cells, stages_->detector->findings().typical_sigma, stages_->options);
}

void Clusterer::release_workspace() {
  stages_ =
      std::make_unique<Stages>(stages_->detector, stages_->options, stages_->workspace.limit());
}

void Clusterer::reserve(const ExecutionSpace& exec, std::int64_t events, std::int64_t rows,
                        std::int64_t members, bool sparse) {
  if (std::min({events, rows, members}) < 0 || std::max({events, rows, members}) > max_batch_size) {
    core::refuse("a batch has from 0 to ", max_batch_size, " events, rows and members, got ",
                 events, ", ", rows, " and ", members);
  }
  Stages& s = *stages_;
  const kernel::SortSizes sizes{static_cast<int>(members), static_cast<int>(members / 4), 0};
  s.classifier.reserve(exec, static_cast<int>(events), static_cast<int>(rows), sparse);
  s.grower.reserve(exec, static_cast<int>(events), static_cast<int>(rows));
  // Parents that were split keep their place, before their children.
  const int copies = s.options.split ? 2 : 1;
  s.grown.reserve(exec, {copies * sizes.items, copies * sizes.segments, 0});
  s.writer.reserve(exec, static_cast<int>(events), copies * sizes.segments);
  if (s.options.split) s.splitter.reserve(exec, sizes, sizes);
  if (s.options.moments) s.meter.reserve(exec, members, copies * sizes.segments);
}

void Clusterer::run(const ExecutionSpace& exec, const TableView<Cells>& cells, Clustering& out) {
  stages_->run(exec, cells, stages_->options.split, stages_->options.moments, out);
}

void Clusterer::find_hits(const ExecutionSpace& exec, const Table<Members>& members,
                          Table<MemberHits>& out) {
  const std::optional<BatchView>& batch = stages_->last_batch;
  if (!batch || batch->events != members.events()) {
    core::refuse("find_hits needs the members that the last call has given");
  }
  write_member_hits(exec, stages_->detector->view(), batch.value_or(BatchView{}), members, out);
}

void Clusterer::significance(const ExecutionSpace& exec, const TableView<Cells>& cells,
                             Table<Significances>& out) {
  stages_->classifier.write(exec, stages_->checked(exec, cells), out);
}

void Clusterer::grow(const ExecutionSpace& exec, const TableView<Cells>& cells, Clustering& out) {
  stages_->run(exec, cells, false, false, out);
}

void Clusterer::split(const ExecutionSpace& exec, const TableView<Cells>& cells,
                      const TableView<Clusters>& clusters, const TableView<Members>& members,
                      Clustering& out) {
  Stages& s = *stages_;
  if (!s.options.split) core::refuse("split needs a clusterer made with the option split");
  const BatchView batch = s.checked(exec, cells);
  const GroupsView parents =
      import_groups(exec, batch, clusters, members, s.options, true, s.grown);
  s.weigh(exec, batch, parents, false, false, false);
  s.write(exec, batch, s.split(exec, batch, parents, Origin::imported, false), false, out);
}

void Clusterer::measure(const ExecutionSpace& exec, const TableView<Cells>& cells,
                        const TableView<Clusters>& clusters, const TableView<Members>& members,
                        Clustering& out) {
  Stages& s = *stages_;
  const BatchView batch = s.checked(exec, cells);
  const GroupsView groups =
      import_groups(exec, batch, clusters, members, s.options, false, s.grown);
  s.weigh(exec, batch, groups, false, true, s.options.moments);
  s.write(exec, batch, groups, s.options.moments, out);
}

}  // namespace dekko::topo
