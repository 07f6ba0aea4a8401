#include "topo/rows.hpp"

namespace dekko::topo {
namespace {

using namespace core;

struct EventLayout {
  const int* offsets;

  DEKKO_INLINE Segment segment(int event) const { return {offsets[event], offsets[event + 1]}; }
  DEKKO_INLINE static int segment_of(const RowKey& key) { return key.event; }
};

/// Turns the tallies into offsets, and puts their totals in the status.
void add_up_events(const ExecutionSpace& exec, const BatchView& batch) {
  launch_waves(
      "dekko::cluster::add_up_events", exec, 3, KOKKOS_LAMBDA(int table) {
        const EventTallies& all = batch.tallies;
        Status& status = *batch.status;
        int* const counts = table == 0 ? all.clusters : table == 1 ? all.members : all.samplings;
        Ints most = splat(0);
        for_each_step(batch.events,
                      [&](int first, Mask live) { most = max(most, load(counts + first, live)); });
        const int largest = reduce_max(most);
        exclusive_scan_in_wave(counts, batch.events + 1, 0);
        once([&] {
          if (table == 0) status.most_clusters = largest;
          (table == 0   ? status.clusters
           : table == 1 ? status.members
                        : status.sampling_rows) = counts[batch.events];
        });
      });
}

/// Also writes the offsets of all four tables.
void make_keys(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& groups,
               RowKey* keys, bool moments, Clustering& out) {
  const EventTallies tallies = batch.tallies;
  const int events = batch.events;
  std::int64_t* const cluster_offsets = out.clusters.offsets.data();
  std::int64_t* const member_offsets = out.members.offsets.data();
  std::int64_t* const moment_offsets = out.moments.offsets.data();
  std::int64_t* const sampling_offsets = out.samplings.offsets.data();
  launch_items(
      "dekko::cluster::row_keys", exec, max(groups.sizes.segments, events + 1),
      KOKKOS_LAMBDA(int i) {
        if (i <= events) {
          cluster_offsets[i] = tallies.clusters[i];
          member_offsets[i] = tallies.members[i];
          moment_offsets[i] = moments ? tallies.clusters[i] : 0;
          sampling_offsets[i] = tallies.samplings[i];
        }
        if (i >= groups.sizes.segments) return;
        const Group& group = groups.groups[i];
        if (group.row < 0) return;
        const std::int64_t falling_et = ~to_ordered(group.et + 0.F);  // -0 + 0 is +0.
        keys[tallies.clusters[group.event] + group.row] = {falling_et * (1LL << 32) + group.lead, i,
                                                           group.event};
      });
}

void write_clusters(const ExecutionSpace& exec, const GroupsView& groups, const RowKey* keys, int n,
                    int* starts, Table<Clusters>& out) {
  const auto to = pointers_to(out);
  launch_items(
      "dekko::cluster::write_clusters", exec, n, KOKKOS_LAMBDA(int row) {
        Group& group = groups.groups[keys[row].group];
        group.row = row;
        to.lead_cell[row] = group.lead;
        to.seed_cell[row] = group.seed;
        to.n_cells[row] = starts[row] = group.size;
        to.energy[row] = static_cast<float>(group.energy);
        to.et[row] = group.et;
        to.eta[row] = group.eta;
        to.phi[row] = group.phi;
        starts[n + row] = group.samplings;
      });
}

/// The owner is the cluster in which a cell weighs most, and then the earlier row.
DEKKO_INLINE void bid_for_cell(const GroupsView& groups, int member, int row, int* tag) {
  const float weight = groups.members[member].weight;
  for (int seen = *tag;;) {
    if (seen >= tag::owned) {
      const Member rival = groups.members[seen - tag::owned];
      if (rival.weight != weight ? rival.weight > weight : groups.groups[rival.group].row < row) {
        return;
      }
    }
    const int old = Kokkos::atomic_compare_exchange(tag, seen, tag::owned + member);
    if (old == seen) return;
    seen = old;
  }
}

void write_members(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& groups,
                   const int* starts, bool tag_owners, Table<Members>& out) {
  const auto to = pointers_to(out);
  launch_items(
      "dekko::cluster::write_members", exec, groups.sizes.items, KOKKOS_LAMBDA(int i) {
        const Member member = groups.members[i];
        const Group& group = groups.groups[member.group];
        const int row = group.row;
        if (row < 0) return;
        const int at = starts[row] + i - group.begin;
        to.cluster[at] = row - batch.tallies.clusters[group.event];
        to.cell[at] = member.cell;
        to.weight[at] = member.weight;
        if (!tag_owners) return;
        const RowFinder row_of = batch.rows_of(group.event);
        if (!on_gpu) prefetch(batch.tags + row_of(groups.cell_ahead(i, 24)));
        bid_for_cell(groups, i, row, batch.tags + row_of(member.cell));
      });
}

}  // namespace

void RowWriter::reserve(const ExecutionSpace& exec, int clusters) {
  scanner_.reserve(exec);
  keys_.reserve(exec, clusters);
  spare_keys_.reserve(exec, clusters);
  starts_.reserve(exec, 2 * std::int64_t{clusters});
}

RowsView RowWriter::write(const ExecutionSpace& exec, const BatchView& batch,
                          const GroupsView& groups, bool moments, Clustering& out) {
  add_up_events(exec, batch);
  const Status found = read_back(exec, batch.status);
  const int n = found.clusters;
  reserve(exec, n);
  out.clusters.resize(exec, batch.events, n);
  out.members.resize(exec, batch.events, found.members);
  out.moments.resize(exec, batch.events, moments ? n : 0);
  out.samplings.resize(exec, batch.events, found.sampling_rows);
  out.seeds = found.seeds;
  out.clustered_cells = found.members - found.shared_cells;

  make_keys(exec, batch, groups, keys_.data(), moments, out);
  const RowKey* const keys =
      rank_sort("dekko::cluster::sort_clusters", exec, keys_.data(), spare_keys_.data(),
                {n, batch.events, found.most_clusters}, EventLayout{batch.tallies.clusters});
  write_clusters(exec, groups, keys, n, starts_.data(), out.clusters);
  scanner_.exclusive(exec, starts_.data(), moments ? 2 * n : n);
  write_members(exec, batch, groups, starts_.data(), moments, out.members);
  return {n, found.members, starts_.data()};
}

}  // namespace dekko::topo
