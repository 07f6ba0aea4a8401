/// Runs a SegmentFinder on events in host memory.
#pragma once

#include <vector>

#include "dekko/muon/segment_finder.hpp"
#include "dekko/muon/simulate.hpp"
#include "muon/hit.hpp"

namespace dekko::muon {

using PointLists = std::vector<std::vector<SpacePoint>>;

struct Found {
  HostTable<Segments> segments;
  HostTable<SegmentHits> hits;
  std::int64_t failed_fits;
};

struct Bench {
  explicit Bench(const SegmentOptions& options = {}, std::int64_t memory = unlimited_memory)
      : finder(options, memory) {}

  void upload(const Events& events) {
    points.upload(exec, events.points);
    buckets.upload(exec, events.buckets);
    exec.fence();
  }
  void run() { finder.run(exec, points, buckets, segments, hits); }
  Found find(const Events& events) {
    upload(events);
    run();
    return {segments.download(exec), hits.download(exec), finder.failed_fits()};
  }

  ExecutionSpace exec;
  SegmentFinder finder;
  Table<SpacePoints> points;
  Table<Buckets> buckets;
  Table<Segments> segments;
  Table<SegmentHits> hits;
};

inline PointLists simulated_buckets(const SimulationOptions& options) {
  const Events events = simulate(options, 0, 1);
  PointLists lists(options.buckets);
  for (int bucket = 0; bucket < options.buckets; ++bucket) {
    for (auto row = events.buckets.start[bucket]; row < events.buckets.end[bucket]; ++row) {
      lists[bucket].push_back(point_at(events.points, row, true));
    }
  }
  return lists;
}

/// One event for each bucket.
inline Events events_of(const PointLists& lists) {
  Events events;
  for (const std::vector<SpacePoint>& list : lists) {
    for (const SpacePoint& point : list) push_back(events.points, point);
    events.points.offsets.push_back(std::ssize(events.points.muon_id));
    events.buckets.start.push_back(0);
    events.buckets.end.push_back(std::ssize(list));
    events.buckets.offsets.push_back(std::ssize(events.buckets.start));
  }
  return events;
}

}  // namespace dekko::muon
