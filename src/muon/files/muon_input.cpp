#include "muon/files/muon_input.hpp"

#include "dekko/io/hdf5_reader.hpp"
#include "formats/event_files.hpp"
#include "formats/hdf5/reading_threads.hpp"
#include "muon/files/muon_formats.hpp"

namespace dekko::io {
namespace {

class MuonHdf5 final : public MuonInput {
 public:
  MuonHdf5(const std::filesystem::path& path, const MuonRules& rules, const Units& units)
      : path_(path),
        rules_(rules),
        file_(path, units),
        // A masked point may hold anything, so check_point judges the values.
        points_(file_, {.finite = false, .unread = {"normal_x", "normal_y", "normal_z"}}),
        buckets_(file_) {
    if (buckets_.events() == points_.events()) return;
    file_.refuse("/buckets/offsets", core::concat("has ", buckets_.events(),
                                                  " events, but /space_points has ", events()));
  }

  std::int64_t events() const override { return points_.events(); }
  std::vector<std::filesystem::path> files() const override { return file_.files(); }
  std::vector<std::string> warnings() const override { return file_.warnings(); }

  Size estimated_size(std::int64_t event) override {
    const Size size{points_.rows_of(event), buckets_.rows_of(event)};
    if (std::max(size.points, size.buckets) > rules_.max_rows) {
      rules_.refuse_rows(core::concat(path_.string(), ": event ", event));
    }
    return size;
  }

  Arrays read(std::int64_t first_event, std::int64_t count) override {
    for (std::int64_t e = 0; e < count; ++e) estimated_size(first_event + e);
    const auto buckets = buckets_.read(first_event, count);
    for (std::int64_t e = 0; e < count; ++e) {
      const std::int64_t size = points_.rows_of(first_event + e);
      for (std::int64_t row = buckets.offsets[e]; row < buckets.offsets[e + 1]; ++row) {
        const auto bad = check_bucket(buckets.start[row], buckets.end[row], size, rules_.cuts);
        if (bad) buckets_.refuse(bad->column, first_event, row, bad->cause);
      }
    }
    const auto points = points_.read(first_event, count);
    const auto fault_in = [&](std::int64_t row) { return check_point(points, row, rules_.cuts); };
    const std::int64_t row =
        first_bad_row(points.rows(), [&](std::int64_t i) { return fault_in(i).has_value(); });
    if (const auto bad = row < points.rows() ? fault_in(row) : std::nullopt)
      points_.refuse(bad->column, first_event, row, bad->cause);
    Arrays in;
    in.add_table(points);
    in.add_table(buckets);
    return in;
  }

 private:
  std::filesystem::path path_;
  MuonRules rules_;
  Hdf5Reader file_;
  TableReader<muon::SpacePoints> points_;
  TableReader<muon::Buckets> buckets_;
};

}  // namespace

std::unique_ptr<MuonInput> MuonInput::open(const std::filesystem::path& path,
                                           const muon::SegmentOptions& options,
                                           std::int64_t max_rows, const Units& units) {
  MuonRules rules{muon::make_cuts(options), max_rows};
  rules.cuts.rt = {};
  if (is_hdf5_input(path)) return std::make_unique<MuonHdf5>(path, rules, units);
  return open_muon_csv(path, rules);
}

}  // namespace dekko::io
