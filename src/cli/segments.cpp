#include "cli/job.hpp"
#include "cli/report.hpp"
#include "cli/table_reference.hpp"
#include "core/text.hpp"
#include "dekko/muon/delay_check.hpp"
#include "dekko/muon/segment_finder.hpp"
#include "dekko/muon/space_point.hpp"
#include "muon/cuts.hpp"
#include "muon/files/muon_input.hpp"

namespace dekko::cli {
namespace {

/// A point's share of the workspace and of the tables in flight: usually, at the least, and more
/// for each t0 hypothesis. A bucket's is mostly that of its segment.
constexpr std::int64_t usual_muon_point_bytes = 1500;
constexpr std::int64_t least_muon_point_bytes = 1000;
constexpr std::int64_t hypothesis_bytes = 250;
constexpr std::int64_t bucket_bytes = 1000;
/// A row of the output on the device, and on the host in this batch and the one being written.
constexpr std::int64_t segment_bytes = 3 * 220;
constexpr std::int64_t segment_hit_bytes = 3 * 21;

struct MuonDevice {
  MuonDevice(const muon::SegmentOptions& options, std::int64_t max_memory)
      : finder(options, max_memory / 2) {}

  ExecutionSpace exec;
  muon::SegmentFinder finder;
  Table<muon::SpacePoints> points;
  Table<muon::Buckets> buckets;
  Table<muon::Segments> segments;
  Table<muon::SegmentHits> hits;
};

struct MuonCounts {
  std::int64_t points = 0;
  std::int64_t buckets = 0;
  std::int64_t segments = 0;
  std::int64_t ambiguous = 0;
  std::int64_t failed_fits = 0;
  muon::DelayCheck::Counts delays;
};

class SegmentJob final : public Job {
 public:
  SegmentJob(const muon::SegmentOptions& options, bool write_points, const JobContext& context)
      : options_(options),
        delay_check_(options),
        write_points_(write_points),
        max_memory_(context.max_memory),
        point_bytes_(usual_muon_point_bytes +
                     (muon::make_cuts(options).hypotheses - 1) * hypothesis_bytes),
        input_(io::MuonInput::open(context.input, options, max_memory_ / least_muon_point_bytes)) {
    release_memory();
  }

  std::int64_t items() const override { return input_->events(); }
  std::vector<std::filesystem::path> inputs() const override { return input_->files(); }
  std::string method() const override { return "segments with their ambiguities"; }
  std::int64_t item_bytes(std::int64_t event) override {
    const io::MuonInput::Size size = input_->estimated_size(event);
    return size.points * point_bytes_ + (size.buckets + 1) * bucket_bytes;
  }
  std::unique_ptr<Batch> batch(ItemRange events) override;

  void release_memory() override {
    device_.reset();
    device_ = std::make_unique<MuonDevice>(options_, max_memory_);
  }

  std::string summary() const override {
    return summary_line("found",
                        core::concat(counted(counts_.segments, "segment"), " in ",
                                     counted(counts_.buckets, "bucket"), " of ",
                                     counted(counts_.points, "point"), "; ", counts_.ambiguous,
                                     " ambiguous, ", counted(counts_.failed_fits, "failed fit")));
  }

  std::vector<std::string> warnings() const override {
    std::vector<std::string> all = input_->warnings();
    if (!warning_.empty()) all.push_back(warning_);
    for (const std::string& line : counts_.delays.warnings()) all.push_back(line);
    return all;
  }

 private:
  friend class SegmentBatch;

  muon::SegmentOptions options_;
  muon::DelayCheck delay_check_;
  bool write_points_;
  std::int64_t max_memory_;
  std::int64_t point_bytes_;
  std::unique_ptr<io::MuonInput> input_;
  std::unique_ptr<MuonDevice> device_;
  MuonCounts counts_;
  std::string warning_;
};

class SegmentBatch final : public Batch {
 public:
  SegmentBatch(SegmentJob& job, ItemRange range) : job_(job), range_(range) {}

  void read() override {
    io::MuonInput::Part part = job_.input_->read(range_.first, range_.count);
    warning_ = std::move(part.warning);
    numbers_ = std::move(part.events.numbers);
    points_ = std::move(part.events.points);
    buckets_ = std::move(part.events.buckets);
    // No kernel reads these.
    geometry_ids_ = std::exchange(points_.geometry_id, {});
  }

  void replicate(std::int64_t copies) override {
    const HostTable<muon::SpacePoints> points = points_;
    const HostTable<muon::Buckets> buckets = buckets_;
    for (std::int64_t copy = 1; copy < copies; ++copy) {
      points_.append(points);
      buckets_.append(buckets);
    }
  }

  void upload() override {
    MuonDevice& d = *job_.device_;
    d.points.upload(d.exec, points_);
    d.buckets.upload(d.exec, buckets_);
  }

  void run() override {
    MuonDevice& d = *job_.device_;
    d.finder.run(d.exec, d.points, d.buckets, d.segments, d.hits);
  }

  void download() override {
    MuonDevice& d = *job_.device_;
    const std::int64_t bytes =
        d.segments.rows() * segment_bytes + d.hits.rows() * segment_hit_bytes;
    if (bytes > job_.max_memory_ / 2) {
      throw MemoryLimitError(core::concat("has ", counted(d.segments.rows(), "segment"),
                                          ", which need ", core::mebibytes(bytes)));
    }
    segments_ = d.segments.download(d.exec);
    hits_ = d.hits.download(d.exec);
    counts_ = {
        points_.rows(),         buckets_.rows(),
        segments_.rows(),       segments_.rows() - std::ranges::count(segments_.ambiguous, 0),
        d.finder.failed_fits(), job_.delay_check_.run(d.exec, d.points, d.buckets)};
    if (job_.write_points_) {
      points_.geometry_id = std::move(geometry_ids_);
      muon::complete(points_);
    } else {
      points_ = {};
      buckets_ = {};
    }
  }

  void list_results(Archive& archive) override {
    archive(segments_, hits_, points_, buckets_, numbers_, counts_, warning_);
  }

  void write(io::Hdf5Writer& output) const override {
    output.append(segments_);
    output.append(hits_);
    if (numbers_.events() > 0) output.append(numbers_);
    if (!job_.write_points_) return;
    output.append(points_);
    output.append(buckets_);
  }

  void merge() override {
    MuonCounts& total = job_.counts_;
    total.points += counts_.points;
    total.buckets += counts_.buckets;
    total.segments += counts_.segments;
    total.ambiguous += counts_.ambiguous;
    total.delays += counts_.delays;
    total.failed_fits += counts_.failed_fits;
    if (job_.warning_.empty()) job_.warning_ = warning_;
  }

 private:
  SegmentJob& job_;
  ItemRange range_;
  HostTable<muon::SpacePoints> points_;
  HostTable<muon::Buckets> buckets_;
  std::vector<std::uint64_t> geometry_ids_;
  HostTable<muon::EventNumbers> numbers_;
  HostTable<muon::Segments> segments_;
  HostTable<muon::SegmentHits> hits_;
  MuonCounts counts_;
  std::string warning_;
};

std::unique_ptr<Batch> SegmentJob::batch(ItemRange events) {
  return std::make_unique<SegmentBatch>(*this, events);
}

class SegmentsCommand final : public Command {
 public:
  std::string name() const override { return "segments"; }
  std::string description() const override {
    return "Find and fit muon segments in drift circles and strips";
  }

  std::vector<Option> options() override {
    std::vector<Option> all = options_.describe();
    detail::add_option(all, write_points_, "write_points", "", valid::any,
                       "Also write the input tables, with normals (driver only)");
    return all;
  }

  std::string table_reference() const override {
    return cli::table_reference<muon::SpacePoints>("Input") +
           cli::table_reference<muon::Buckets>("Input") +
           cli::table_reference<muon::Segments>("Output") +
           cli::table_reference<muon::SegmentHits>("Output", "`offsets` delimits the segments.") +
           cli::table_reference<muon::EventNumbers>("Output, from CSV");
  }

  std::unique_ptr<Job> open(const JobContext& context) override {
    return std::make_unique<SegmentJob>(options_, write_points_, context);
  }

 private:
  muon::SegmentOptions options_;
  bool write_points_ = false;
};

}  // namespace

std::unique_ptr<Command> segments_command() { return std::make_unique<SegmentsCommand>(); }

}  // namespace dekko::cli
