#include "topo/kernels/rows.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;
using tuning::bids_per_wave;

struct EventLayout {
  Span<const int> offsets;

  DEKKO_INLINE Segment segment(int event) const { return {offsets[event], offsets[event + 1]}; }
  DEKKO_INLINE static int segment_of(const RowKey& key) { return key.event; }
};

/// Each event's first row in three tables, and then their numbers of rows.
struct EventStarts {
  Span<int> clusters;
  Span<int> members;
  Span<int> samplings;
};

/// Turns the tallies into offsets, and puts their totals in the status.
void add_up_events(const ExecutionSpace& exec, const BatchView& batch, EventStarts all) {
  launch_waves(
      "dekko::cluster::add_up_events", exec, 3, KOKKOS_LAMBDA(int table) {
        Status& status = *batch.status;
        const Span<int> counts = table == 0   ? all.clusters
                                 : table == 1 ? all.members
                                              : all.samplings;
        int most = 0;
        for_each(batch.events + 1, [&](int event) {
          const EventTally tally = event < batch.events ? batch.tallies[event] : EventTally{};
          counts[event] = table == 0   ? tally.clusters
                          : table == 1 ? tally.members
                                       : tally.samplings;
          most = max(most, tally.clusters);
        });
        const int largest = reduce_max(splat(most));
        exclusive_scan_in_wave(counts, batch.events + 1, 0);
        once([&] {
          if (table == 0) status.most_clusters = largest;
          (table == 0   ? status.clusters
           : table == 1 ? status.members
                        : status.sampling_rows) = counts[batch.events];
        });
      });
}

void make_keys(const ExecutionSpace& exec, EventStarts starts, const GroupsView& groups,
               Span<RowKey> keys) {
  Kokkos::parallel_for(
      "dekko::cluster::row_keys", range_policy(exec, groups.sizes.segments), KOKKOS_LAMBDA(int i) {
        const Group& group = groups.groups[i];
        if (group.row < 0) return;
        const std::int64_t falling_et = ~to_ordered(group.et + 0.F);  // -0 + 0 is +0.
        keys[starts.clusters[group.event] + group.row] = {falling_et * (1LL << 32) + group.lead, i,
                                                          group.event};
      });
}

/// Also writes the offsets of all four tables.
void write_clusters(const ExecutionSpace& exec, int events, EventStarts firsts,
                    const GroupsView& groups, Span<const RowKey> keys, int n, Span<int> starts,
                    bool moments, Clustering& out) {
  const Span<std::int64_t> cluster_offsets = span_of(out.clusters.offsets);
  const Span<std::int64_t> member_offsets = span_of(out.members.offsets);
  const Span<std::int64_t> moment_offsets = span_of(out.moments.offsets);
  const Span<std::int64_t> sampling_offsets = span_of(out.samplings.offsets);
  const auto to = spans_of(out.clusters);
  Kokkos::parallel_for(
      "dekko::cluster::write_clusters", range_policy(exec, max(n, events + 1)),
      KOKKOS_LAMBDA(int row) {
        if (row <= events) {
          cluster_offsets[row] = firsts.clusters[row];
          member_offsets[row] = firsts.members[row];
          moment_offsets[row] = moments ? firsts.clusters[row] : 0;
          sampling_offsets[row] = firsts.samplings[row];
        }
        if (row >= n) return;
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
DEKKO_INLINE void bid_for_cell(const BatchView& batch, const GroupsView& groups, int i) {
  const Member member = groups.members[i];
  const Group& group = groups.groups[member.group];
  int* const tag = &batch.tags[batch.rows_of(group.event)(member.cell)];
  for (int seen = *tag; seen != ~i;) {
    const Member rival = groups.members[~seen];
    if (rival.weight != member.weight ? rival.weight > member.weight
                                      : groups.groups[rival.group].row < group.row) {
      return;
    }
    const int old = Kokkos::atomic_compare_exchange(tag, seen, ~i);
    if (old == seen) return;
    seen = old;
  }
}

/// A wave for each cluster, and then some for the bids.
void write_members(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& groups,
                   RowsView rows, bool tag_owners, Table<Members>& out) {
  const int bids = tag_owners ? groups.sizes.items - groups.first_shared : 0;
  const auto to = spans_of(out);
  launch_waves(
      "dekko::cluster::write_members", exec, rows.clusters + ceil_div(bids, +bids_per_wave),
      KOKKOS_LAMBDA(int index) {
        if (index >= rows.clusters) {
          const int first = groups.first_shared + (index - rows.clusters) * bids_per_wave;
          return for_each(min(+bids_per_wave, groups.sizes.items - first),
                          [&](int i) { bid_for_cell(batch, groups, first + i); });
        }
        const RowKey key = rows.keys[index];
        const int first = rows.starts[index], cluster = index - rows.first_cluster[key.event];
        const Group group = groups.groups[key.group];
        const Span<const Member> members = groups.members + group.begin;
        for_each_independent(0, group.size, [&](int i) {
          to.cluster[first + i] = cluster;
          to.cell[first + i] = members[i].cell;
          to.weight[first + i] = members[i].weight;
        });
      });
}

}  // namespace

void RowWriter::reserve(const ExecutionSpace& exec, int events, int groups) {
  event_starts_.reserve(exec, 3 * std::int64_t{events + 1 + lane_padding});
  scanner_.reserve(exec);
  keys_.reserve(exec, groups);
  spare_keys_.reserve(exec, groups);
  starts_.reserve(exec, 2 * std::int64_t{groups});
}

RowsView RowWriter::write(const ExecutionSpace& exec, const BatchView& batch,
                          const GroupsView& groups, bool moments, Clustering& out) {
  reserve(exec, batch.events, groups.sizes.segments);
  const Span<int> first = event_starts_.span();
  const int stride = batch.events + 1 + lane_padding;
  const EventStarts events{subspan(first, 0, stride), subspan(first, stride, stride),
                           subspan(first, 2 * stride, stride)};
  add_up_events(exec, batch, events);
  const Status found =
      read_back(exec, batch.status, [&] { make_keys(exec, events, groups, keys_.span()); });
  const int n = found.clusters;
  out.clusters.resize(exec, batch.events, n);
  out.members.resize(exec, batch.events, found.members);
  out.moments.resize(exec, batch.events, moments ? n : 0);
  out.samplings.resize(exec, batch.events, found.sampling_rows);
  out.seeds = found.seeds;
  out.clustered_cells = found.members - found.shared_cells;

  const Span<const RowKey> keys =
      rank_sort("dekko::cluster::sort_clusters", exec, keys_.span(), spare_keys_.span(),
                {n, batch.events, found.most_clusters}, EventLayout{events.clusters});
  write_clusters(exec, batch.events, events, groups, keys, n, starts_.span(), moments, out);
  scanner_.exclusive(exec, starts_.span(), moments ? 2 * n : n);
  const RowsView rows{n, found.members, events.clusters, keys, starts_.span()};
  write_members(exec, batch, groups, rows, moments, out.members);
  return rows;
}

}  // namespace dekko::topo
