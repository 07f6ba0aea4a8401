#include "dekko/muon/segment_finder.hpp"
#include "dekko/muon/simulate.hpp"
#include "verify/device.hpp"

namespace dekko::verify {
namespace {

Job muon_job(const char* name, const muon::SimulationOptions& chambers,
             const muon::SegmentOptions& options) {
  const auto run = [=](Hashes& hashes) {
    const muon::Events events = muon::simulate(chambers, 0, 2);
    const auto points = upload(events.points, hashes);
    const auto buckets = upload(events.buckets, hashes);
    Table<muon::Segments> segments;
    Table<muon::SegmentHits> hits;
    muon::SegmentFinder finder(options);
    finder.run(ExecutionSpace(), points, buckets, segments, hits);
    add_tables(hashes, segments, hits);
  };
  return {name, run};
}

}  // namespace

std::vector<Job> muon_jobs() {
  using muon::Chambers;
  return {
      muon_job("segments-defaults", {}, {}),
      muon_job("segments-shower", {.buckets = 3, .muons = 5, .width = 2500, .occupancy = 0.3}, {}),
      muon_job("segments-turned",
               {.buckets = 20, .muons = 2, .turn_x = 300, .turn_y = 20, .turn_z = -50}, {}),
      muon_job("segments-t0", {.buckets = 20, .chambers = Chambers::twin_tubes, .max_t0 = 50},
               {.fit_t0 = true}),
      // Muons that share hits, in enough buckets for a small GPU to launch each step apart.
      muon_job("segments-close", {.buckets = 50, .muons = 3, .width = 200}, {}),
      muon_job("segments-close-t0", {.buckets = 50, .muons = 2, .width = 200, .max_t0 = 50},
               {.fit_t0 = true}),
      muon_job("segments-strips", {.buckets = 20, .chambers = Chambers::strips, .muons = 3}, {})};
}

}  // namespace dekko::verify
