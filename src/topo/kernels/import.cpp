#include "topo/kernels/import.hpp"

#include "dekko/topo/clusterer.hpp"
#include "topo/kernels/significance.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;

/// Marks in the tags while tables are imported.
constexpr int is_member = 1;
constexpr int is_lead = 2;

struct Import {
  BatchView batch;
  Clusters<ConstSpans> clusters;
  Members<ConstSpans> members;
  Span<const std::int64_t> cluster_offsets;
  Span<const std::int64_t> member_offsets;
  GroupsView out;
  bool exclusive;
  bool drop_bad;
  bool predicted_as_good;

  DEKKO_INLINE void fail(int row, Fault fault) const { report(&batch.status->bad_row, row, fault); }

  DEKKO_INLINE void check_offsets(int event) const {
    unsigned long long* const first = &batch.status->bad_offsets;
    int entry = offset_fault(cluster_offsets, batch.events, out.sizes.segments, event);
    if (entry >= 0) report(first, entry, Fault::cluster_offsets);
    entry = offset_fault(member_offsets, batch.events, out.sizes.items, event);
    if (entry >= 0) report(first, entry, Fault::member_offsets);
  }

  DEKKO_INLINE void take_member(int i) const {
    const int event = event_of(member_offsets, batch.events, i);
    const int cluster = members.cluster[i];
    const int cell = members.cell[i];
    if (cluster < 0 || cluster >= cluster_offsets[event + 1] - cluster_offsets[event]) {
      return fail(i, Fault::member_cluster);
    }
    if (i > member_offsets[event] &&
        (members.cluster[i - 1] != cluster ? members.cluster[i - 1] > cluster
                                           : members.cell[i - 1] >= cell)) {
      return fail(i, Fault::member_order);
    }
    const bool listed =
        cell >= 0 && cell < batch.cells && batch.offsets[event] < batch.offsets[event + 1];
    const int row = listed ? batch.rows_of(event)(cell) : batch.rows;
    if (row == batch.rows) return fail(i, Fault::member_absent);
    const float weight = members.weight[i];
    if (!(weight >= 0 && weight <= 1)) return fail(i, Fault::member_weight);
    const bool again = Kokkos::atomic_fetch_or(&batch.tags[row], +is_member) != 0;
    if (exclusive && (again || weight != 1)) return fail(i, Fault::member_shared);
    if (again) Kokkos::atomic_add(&batch.status->shared_cells, 1);
    const bool dropped = drop_bad && is_bad(batch.status_of(row), predicted_as_good);
    out.members[i] = {cell, static_cast<int>(cluster_offsets[event]) + cluster,
                      dropped ? 0 : batch.in.energy[row], weight};
  }

  /// The first member that is not before (group, cell).
  DEKKO_INLINE int lower_bound(int group, int cell) const {
    int low = 0;
    for (int high = out.sizes.items; low < high;) {
      const int middle = low + (high - low) / 2;
      const Member member = out.members[middle];
      if (member.group != group ? member.group < group : member.cell < cell) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  DEKKO_INLINE void take_cluster(int i) const {
    const int begin = lower_bound(i, 0);
    const Group group{event_of(cluster_offsets, batch.events, i), begin,
                      lower_bound(i + 1, 0) - begin, clusters.lead_cell[i], clusters.seed_cell[i]};
    out.groups[i] = group;
    if (group.size == 0) return fail(i, Fault::empty_cluster);
    const int lead = lower_bound(i, group.lead);
    if (lead == begin + group.size || out.members[lead].cell != group.lead) {
      return fail(i, Fault::lead_cell);
    }
    int* const tag = &batch.tags[batch.rows_of(group.event)(group.lead)];
    if ((Kokkos::atomic_fetch_or(tag, +is_lead) & is_lead) != 0) fail(i, Fault::lead_cell);
  }
};

void refuse_import_faults(const ExecutionSpace& exec, const Import& tables) {
  const Status found = read_back(exec, tables.batch.status);
  if (found.bad_offsets != Status::no_fault) {
    const bool of_clusters = fault_of(found.bad_offsets) == Fault::cluster_offsets;
    refuse_offsets(of_clusters ? "clusters" : "members", faulty_row(found.bad_offsets),
                   of_clusters ? tables.out.sizes.segments : tables.out.sizes.items);
  }
  if (found.bad_row == Status::no_fault) return;
  const Fault fault = fault_of(found.bad_row);
  const bool of_clusters = fault >= Fault::empty_cluster;
  constexpr std::array causes{"cluster is out of range",
                              "rows must rise by cluster, then cell",
                              "the event has no such cell",
                              "weight must be from 0 to 1",
                              "clusters to be split must not share cells",
                              "the cluster has no members",
                              "lead_cell must be a member, and lead no other cluster"};
  refuse_row_of(exec, of_clusters ? "/clusters" : "/members",
                of_clusters ? tables.cluster_offsets : tables.member_offsets, tables.batch.events,
                faulty_row(found.bad_row),
                causes.at(static_cast<int>(fault) - static_cast<int>(Fault::member_cluster)));
}

}  // namespace

GroupsView import_groups(const ExecutionSpace& exec, const BatchView& batch,
                         const TableView<Clusters>& clusters, const TableView<Members>& members,
                         const ClusterOptions& options, bool exclusive, GroupStore& store) {
  const auto n_clusters = static_cast<std::int64_t>(clusters.lead_cell.size());
  const int n_members = checked_rows(members, 2 * Clusterer::max_batch_size);
  if (clusters.events() != batch.events || members.events() != batch.events) {
    refuse("cells, clusters and members have ", batch.events, ", ", clusters.events(), " and ",
           members.events(), " events");
  }
  if (clusters.seed_cell.size() != clusters.lead_cell.size() || n_clusters > n_members) {
    refuse("clusters: ", n_clusters, " lead cells do not go with ", clusters.seed_cell.size(),
           " seed cells and ", n_members, " members");
  }
  GroupsView out = store.reserve(exec, {n_members, static_cast<int>(n_clusters), 0});
  if (!exclusive) out.first_shared = 0;
  // A cluster is no longer than its event.
  out.sizes.longest = min(n_members, batch.cells);
  const Import tables{batch,
                      spans_of(clusters),
                      spans_of(members),
                      span_of(clusters.offsets),
                      span_of(members.offsets),
                      out,
                      exclusive,
                      options.bad_cells == BadCells::drop,
                      options.predicted_as_good};
  fill("dekko::cluster::clear_tags", exec, batch.tags, batch.rows, 0);
  Kokkos::parallel_for(
      "dekko::cluster::check_offsets", range_policy(exec, batch.events),
      KOKKOS_LAMBDA(int event) { tables.check_offsets(event); });
  refuse_import_faults(exec, tables);
  Kokkos::parallel_for(
      "dekko::cluster::import_members", range_policy(exec, n_members),
      KOKKOS_LAMBDA(int i) { tables.take_member(i); });
  refuse_import_faults(exec, tables);
  Kokkos::parallel_for(
      "dekko::cluster::import_clusters", range_policy(exec, tables.out.sizes.segments),
      KOKKOS_LAMBDA(int i) { tables.take_cluster(i); });
  refuse_import_faults(exec, tables);
  return tables.out;
}

}  // namespace dekko::topo
