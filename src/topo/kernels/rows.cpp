#include "topo/kernels/rows.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;
using tuning::items_per_wave;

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

/// Turns the tallies for each of the three tables into offsets, and puts their total in the status.
struct AddUpEvents {
  static constexpr int tables = 3;

  BatchView batch;
  EventStarts all;

  DEKKO_INLINE void operator()(int table) const {
    Status& status = *batch.status;
    const Span<int> counts = table == 0 ? all.clusters : table == 1 ? all.members : all.samplings;
    int most = 0;
    for_each(batch.events + 1, [&](int event) {
      const EventTally tally = event < batch.events ? batch.tallies[event] : EventTally{};
      counts[event] = table == 0 ? tally.clusters : table == 1 ? tally.members : tally.samplings;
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
  }
};

struct MakeKeys {
  EventStarts starts;
  Span<const Group> groups;
  Span<RowKey> keys;
  Span<RowLengths> lengths;  ///< May be null.

  DEKKO_INLINE void operator()(int i) const {
    const Group& group = groups[i];
    if (group.row < 0) return;
    const std::int64_t falling_et = ~to_ordered(group.et + 0.F);  // -0 + 0 is +0.
    const int place = starts.clusters[group.event] + group.row;
    keys[place] = {falling_et * (1LL << 32) + group.lead, i, group.event};
    if (lengths != nullptr) lengths[place] = {group.size, group.samplings};
  }
};

/// For few groups, one team does both in less time than a second launch takes.
struct AddUpAndMakeKeys {
  AddUpEvents add_up;
  MakeKeys make_key;
  int groups;

  DEKKO_INLINE void operator()(int /*task*/, const Team& team) const {
    for (int table = team.wave(); table < AddUpEvents::tables; table += team.waves()) add_up(table);
    team.barrier();
    team.for_each(0, groups, make_key);
  }
};

/// For few clusters, this one launch takes the place of a sort and a scan. Each cluster's wave adds
/// up those of its event that precede it.
struct CountRows {
  EventStarts firsts;
  int events;
  Span<Group> groups;
  Span<const RowKey> keys;
  Span<const RowLengths> lengths;
  Span<RowKey> sorted;
  Span<int> starts;

  DEKKO_INLINE void operator()(int place) const {
    const int n = firsts.clusters[events];
    if (uniform(place >= n)) return;
    const RowKey own = keys[place];
    const int begin = firsts.clusters[own.event], end = firsts.clusters[own.event + 1];
    Totals<3, int> before;
    OneWave().for_each_overlapped<8>(
        begin, end,
        [&](int i) {
          return Other{keys[i].order, lengths[i]};
        },
        [&](const Other& other) {
          if (other.order < own.order)
            before.merge({{1, other.lengths.members, other.lengths.samplings}});
        });
    before = merge_workers(before);
    once([&] {
      const int row = groups[own.group].row = begin + before[0];
      sorted[row] = own;
      starts[row] = firsts.members[own.event] + before[1];
      starts[n + row] = firsts.members[events] + firsts.samplings[own.event] + before[2];
    });
  }

  struct Other {
    std::int64_t order;
    RowLengths lengths;
  };
};

/// Leaves their lengths in `starts`.
void number_rows(const ExecutionSpace& exec, const GroupsView& groups, Span<const RowKey> keys,
                 int n, Span<int> starts) {
  Kokkos::parallel_for(
      "dekko::cluster::number_rows", range_policy(exec, n), KOKKOS_LAMBDA(int row) {
        Group& group = groups.groups[keys[row].group];
        group.row = row;
        starts[row] = group.size;
        starts[n + row] = group.samplings;
      });
}

/// The owner is the cluster in which a cell weighs most, and then the earlier row.
DEKKO_INLINE void bid_for_cell(const BatchView& batch, const GroupsView& groups, int i) {
  if (prefetches && i + 4 * tuning::members_ahead < groups.sizes.items) {
    prefetch(groups.members + i + 4 * tuning::members_ahead);
    prefetch(groups.tag_of(batch, groups.members[i + tuning::members_ahead]));
  }
  const Member member = groups.members[i];
  const Group& group = groups.groups[member.group];
  int* const tag = &*groups.tag_of(batch, member);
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

/// Some waves for the clusters and the offsets of all four tables, some for the bids, and then one
/// for the members of each cluster.
struct WriteRows {
  BatchView batch;
  GroupsView groups;
  RowsView rows;
  EventStarts firsts;
  bool moments;
  Clusters<Spans> clusters;
  Members<Spans> members;
  Span<std::int64_t> cluster_offsets, member_offsets, moment_offsets, sampling_offsets;

  DEKKO_INLINE int entries() const { return max(rows.clusters, batch.events + 1); }
  DEKKO_INLINE int bids() const { return moments ? groups.sizes.items - groups.first_shared : 0; }
  DEKKO_INLINE static int waves_for(int items) { return ceil_div(items, +items_per_wave); }
  int waves() const { return waves_for(entries()) + waves_for(bids()) + rows.clusters; }

  DEKKO_INLINE void operator()(int wave) const {
    const auto takes_part_in = [&](int items, const auto& f) DEKKO_INLINE_LAMBDA {
      const int first = wave * items_per_wave;
      wave -= waves_for(items);
      if (wave < 0) for_each(min(+items_per_wave, items - first), [&](int i) { f(first + i); });
      return wave < 0;
    };
    if (takes_part_in(entries(), [&](int i) { write_entry(i); })) return;
    if (takes_part_in(bids(), [&](int i) { bid_for_cell(batch, groups, groups.first_shared + i); }))
      return;
    write_members(wave);
  }

  DEKKO_INLINE void write_entry(int row) const {
    if (row <= batch.events) {
      cluster_offsets[row] = firsts.clusters[row];
      member_offsets[row] = firsts.members[row];
      moment_offsets[row] = moments ? firsts.clusters[row] : 0;
      sampling_offsets[row] = firsts.samplings[row];
    }
    if (row >= rows.clusters) return;
    const Group& group = groups.groups[rows.group_of(row)];
    clusters.lead_cell[row] = group.lead;
    clusters.seed_cell[row] = group.seed;
    clusters.n_cells[row] = group.size;
    clusters.energy[row] = static_cast<float>(group.energy);
    clusters.et[row] = group.et;
    clusters.eta[row] = group.eta;
    clusters.phi[row] = group.phi;
  }

  DEKKO_INLINE void write_members(int row) const {
    if (prefetches && row + 8 < rows.clusters) {
      prefetch_lines(groups.groups + rows.group_of(row + 8), 1);
      const Group& soon = groups.groups[rows.group_of(row + 4)];
      prefetch_lines(groups.members + soon.begin, min(soon.size, 64) + 3);
    }
    const RowKey key = rows.keys[row];
    const int first = rows.starts[row], cluster = row - rows.first_cluster[key.event];
    const Group group = groups.groups[key.group];
    const Span<const Member> own = groups.members + group.begin;
    const Members<Spans> to = members;
    for_each_independent(0, group.size, [&](int i) {
      const Member member = own[i];
      to.cluster[first + i] = cluster;
      to.cell[first + i] = member.cell;
      to.weight[first + i] = member.weight;
    });
  }
};

}  // namespace

void RowWriter::reserve(const ExecutionSpace& exec, int events, int groups) {
  event_starts_.reserve(exec, 3 * std::int64_t{events + 1 + lane_padding});
  scanner_.reserve(exec);
  keys_.reserve(exec, groups);
  spare_keys_.reserve(exec, groups);
  starts_.reserve(exec, 2 * std::int64_t{groups});
  lengths_.reserve(exec, min(groups, tuning::few_groups(exec.concurrency())));
}

RowsView RowWriter::write(const ExecutionSpace& exec, const BatchView& batch,
                          const GroupsView& groups, bool moments, Clustering& out) {
  reserve(exec, batch.events, groups.sizes.segments);
  const Span<int> first = event_starts_.span();
  const int stride = batch.events + 1 + lane_padding;
  const EventStarts events{subspan(first, 0, stride), subspan(first, stride, stride),
                           subspan(first, 2 * stride, stride)};
  const int segments = groups.sizes.segments;
  const bool are_few = tuning::has_few_groups(segments, exec.concurrency());
  const AddUpEvents add_up{batch, events};
  const MakeKeys make_key{events, groups.groups, keys_.span(), are_few ? lengths_.span() : nullptr};
  constexpr const char* label = "dekko::cluster::add_up_events";
  if (are_few) {
    launch_teams<1024>(label, exec, 1, AddUpAndMakeKeys{add_up, make_key, segments});
  } else {
    launch_waves(label, exec, AddUpEvents::tables, add_up);
  }
  const Status found = read_back(exec, batch.status, [&] {
    if (are_few) {
      launch_waves("dekko::cluster::count_rows", exec, segments,
                   CountRows{events, batch.events, groups.groups, keys_.span(), lengths_.span(),
                             spare_keys_.span(), starts_.span()});
    } else {
      Kokkos::parallel_for("dekko::cluster::row_keys", range_policy(exec, segments), make_key);
    }
  });
  const int n = found.clusters;
  out.clusters.resize(exec, batch.events, n);
  out.members.resize(exec, batch.events, found.members);
  out.moments.resize(exec, batch.events, moments ? n : 0);
  out.samplings.resize(exec, batch.events, found.sampling_rows);
  out.seeds = found.seeds;
  out.clustered_cells = found.members - found.shared_cells;

  Span<const RowKey> keys = spare_keys_.span();
  if (!are_few) {
    keys = rank_sort("dekko::cluster::sort_clusters", exec, keys_.span(), spare_keys_.span(),
                     {n, batch.events, found.most_clusters}, EventLayout{events.clusters});
    number_rows(exec, groups, keys, n, starts_.span());
    scanner_.exclusive(exec, starts_.span(), moments ? 2 * n : n);
  }
  const RowsView rows{n, found.members, events.clusters, keys, starts_.span()};
  const WriteRows writer{batch,
                         groups,
                         rows,
                         events,
                         moments,
                         spans_of(out.clusters),
                         spans_of(out.members),
                         span_of(out.clusters.offsets),
                         span_of(out.members.offsets),
                         span_of(out.moments.offsets),
                         span_of(out.samplings.offsets)};
  launch_waves("dekko::cluster::write_rows", exec, writer.waves(), writer);
  return rows;
}

}  // namespace dekko::topo
