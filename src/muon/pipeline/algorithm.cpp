#include "dekko/muon/segment_finder.hpp"
#include "dekko/muon/space_point.hpp"
#include "formats/event_files.hpp"
#include "muon/cuts.hpp"
#include "muon/delay_check.hpp"
#include "muon/files/muon_input.hpp"
#include "run/event_pipeline.hpp"
#include "run/staging.hpp"

namespace dekko::muon {
namespace {

using run::counted;
using run::ItemRange;

/// A point's share of the workspace and of the tables in flight: usually, at the least, and more
/// for each t0 hypothesis. A bucket's is mostly that of its segment.
constexpr std::int64_t usual_point_bytes = 1500;
constexpr std::int64_t least_point_bytes = 1000;
constexpr std::int64_t hypothesis_bytes = 250;
constexpr std::int64_t bucket_bytes = 1000;
/// A row of the output on the device, and on the host in this batch and the one being written.
constexpr std::int64_t segment_bytes = 3 * 220;
constexpr std::int64_t segment_hit_bytes = 3 * 21;

class BucketFile final : public run::EventFile {
 public:
  BucketFile(const std::filesystem::path& path, const SegmentOptions& options,
             std::int64_t max_rows, const Units& units)
      : EventFile(path, units),
        input_(io::MuonInput::open(path, options, max_rows, units)),
        has_numbers_(!io::is_hdf5_input(path)) {}

  std::int64_t items() const override { return input_->events(); }
  std::vector<std::filesystem::path> files() const override { return input_->files(); }
  std::vector<std::string> warnings() const override { return input_->warnings(); }
  std::array<std::int64_t, 2> rows_of(std::int64_t event) override {
    const io::MuonInput::Size size = input_->estimated_size(event);
    return {size.points, size.buckets};
  }

 private:
  Arrays own_schema() override { return has_numbers_ ? Arrays{Array{"events/number"}} : Arrays{}; }

  Arrays read_events(const run::Selection& selection) override {
    return input_->read(selection.items.first, selection.items.count);
  }

  std::unique_ptr<io::MuonInput> input_;
  bool has_numbers_;
};

class SegmentPipeline final : public run::EventPipeline {
 public:
  std::string name() const override { return "segments"; }
  std::string description() const override {
    return "Find and fit muon segments in drift circles and strips";
  }

  std::vector<Option> options() override {
    std::vector<Option> all = options_.describe();
    run::append(all, input_options());
    detail::add_option(all, write_points_, "write_points", "", valid::any,
                       "Also give the input tables, with normals");
    return all;
  }

  std::vector<run::TableInfo> tables() const override {
    using enum run::TableInfo::Use;
    using run::table_info;
    return {table_info<SpacePoints>(events, "Input"),
            table_info<Buckets>(events, "Input"),
            run::event_table(whole),
            table_info<Segments>(output, "Output"),
            table_info<SegmentHits>(output, "Output", "`offsets` delimits the segments."),
            run::event_table(output, "Input, optional, and output"),
            table_info<SpacePoints>(output),
            table_info<Buckets>(output)};
  }

  std::int64_t item_bytes(std::int64_t event) override {
    const auto [points, buckets] = source().rows_of(event);
    return points * point_bytes_ + (buckets + 1) * bucket_bytes;
  }

  void load(const Arrays& in, ItemRange /*events*/) override {
    in_ = &in;
    Arrays needed = in;
    needed.take("space_points/geometry_id");  // No kernel reads it.
    device_->points = device_->in.table<SpacePoints>(needed);
    device_->buckets = device_->in.table<Buckets>(in);
    device_->out.next();
  }

  void run() override {
    Device& d = *device_;
    d.finder.run(d.in.exec(), d.points, d.buckets, d.out->segments, d.out->hits);
  }

  Arrays collect() override {
    Device& d = *device_;
    const std::int64_t bytes =
        d.out->segments.rows() * segment_bytes + d.out->hits.rows() * segment_hit_bytes;
    if (bytes > setting().max_memory / 2) {
      throw MemoryLimitError(core::concat("has ", counted(d.out->segments.rows(), "segment"),
                                          ", which need ", core::mebibytes(bytes)));
    }
    Arrays results;
    d.out.list(d.out->segments, results);
    d.out.list(d.out->hits, results);
    const DelayCheck::Counts delays = delay_check_->run(d.in.exec(), d.points, d.buckets);
    results.add(Array::of<std::int64_t>("counts",
                                        {std::ssize(d.points.muon_id), std::ssize(d.buckets.start),
                                         d.finder.failed_fits(), delays.buckets, delays.delayed}));
    if (!write_points_) return results;
    auto points = run::host_table<HostTable<SpacePoints>>(*in_);
    complete(points);
    results.add_table(std::move(points));
    results.add(in_->under("buckets/"), "buckets/");
    return results;
  }

  void release_memory() override {
    device_.reset();
    device_ = std::make_unique<Device>(options_, setting().max_memory);
  }

  bool merge_reads(const Array& array) const override { return array.name == "segments/ambiguous"; }

  void merge(ItemRange /*events*/, Arrays& results) override {
    const auto counts = run::values_of<std::int64_t>(results.take("counts").at("counts"));
    delays_ += {counts[3], counts[4]};
    if (!setting().summarizes) return;
    totals_.points += counts[0];
    totals_.buckets += counts[1];
    totals_.failed_fits += counts[2];
    using Bits = decltype(HostTable<Segments>::ambiguous)::value_type;
    const std::vector<Bits> ambiguous = run::values_of<Bits>(results.at("segments/ambiguous"));
    totals_.segments += std::ssize(ambiguous);
    totals_.ambiguous += std::ssize(ambiguous) - std::ranges::count(ambiguous, 0);
  }

  void report(run::Notes& notes) override {
    if (!has_warned_) run::append(notes.warnings, delays_.warnings());
    has_warned_ = !delays_.warnings().empty();
    if (!setting().summarizes) return;
    notes.summary.emplace_back(
        "found", core::concat(counted(totals_.segments, "segment"), " in ",
                              counted(totals_.buckets, "bucket"), " of ",
                              counted(totals_.points, "point"), "; ", totals_.ambiguous,
                              " ambiguous, ", counted(totals_.failed_fits, "failed fit")));
  }

 private:
  struct Results {
    Table<Segments> segments;
    Table<SegmentHits> hits;
  };

  struct Device {
    Device(const SegmentOptions& options, std::int64_t max_memory)
        : finder(options, max_memory / 2) {}

    SegmentFinder finder;
    run::Staging in;
    TableView<SpacePoints> points;
    TableView<Buckets> buckets;
    run::OutputPool<Results> out;
  };

  struct Totals {
    std::int64_t points, buckets, segments, ambiguous, failed_fits;
  };

  std::unique_ptr<run::Source> open_events(const std::filesystem::path& path) override {
    return std::make_unique<BucketFile>(path, options_, setting().max_memory / least_point_bytes,
                                        units());
  }

  void set_up() override {
    release_memory();
    point_bytes_ = usual_point_bytes + (make_cuts(options_).hypotheses - 1) * hypothesis_bytes;
    delay_check_ = std::make_unique<DelayCheck>(options_);
    delays_ = {};
  }

  run::Plan plan() override {
    if (!setting().continues) totals_ = {};
    return {chosen_events()};
  }

  SegmentOptions options_;
  bool write_points_ = false;
  std::int64_t point_bytes_ = 0;
  std::unique_ptr<Device> device_;
  const Arrays* in_ = nullptr;
  Totals totals_{};
  /// Its sample may take several runs to fill.
  std::unique_ptr<DelayCheck> delay_check_;
  DelayCheck::Counts delays_;
  bool has_warned_ = false;
};

}  // namespace

std::unique_ptr<run::Pipeline> algorithm() { return std::make_unique<SegmentPipeline>(); }

}  // namespace dekko::muon
