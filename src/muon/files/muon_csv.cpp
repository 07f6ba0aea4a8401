/// The muon CSV files of ACTS, one event to a file: space points, and the older drift circles.
#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "formats/event_files.hpp"
#include "formats/text/csv_reader.hpp"
#include "muon/files/muon_formats.hpp"

namespace dekko::io {
namespace {

using muon::MuonId;
using muon::Technology;
using muon::Vector3;

constexpr std::string_view muon_file_kinds = "SpacePoints|MuonDriftCircle";

/// A row's point, and the values whose change starts a new bucket.
struct MuonRow {
  muon::SpacePoint point;
  std::array<int, 4> bucket;
  bool technology_guessed = false;
  std::optional<int> gap;  ///< `gasGap`, only where the file has lost the sector.
};

class VectorColumns {
 public:
  VectorColumns(const CsvReader& csv, const std::string& stem)
      : x(csv.column(stem + "X")), y_(csv.column(stem + "Y")), z_(csv.column(stem + "Z")) {}

  Vector3 read(CsvReader& csv, bool finite) const {
    return {csv.real(x, finite), csv.real(y_, finite), csv.real(z_, finite)};
  }

  std::size_t x;

 private:
  std::size_t y_, z_;
};

class SpacePointDialect {
 public:
  explicit SpacePointDialect(CsvReader& csv) : csv_(csv) {}

  MuonRow read() const {
    MuonRow row{};
    muon::SpacePoint& point = row.point;
    MuonId& id = point.id;
    id.measures_eta = csv_.flag(measures_eta_);
    id.measures_phi = csv_.flag(measures_phi_);
    const bool in_use = id.measures_eta || id.measures_phi;
    point.position = position_.read(csv_, in_use);
    point.direction = direction_.read(csv_, in_use);
    point.to_next = across_.read(csv_, in_use);
    if (has_normal_) point.to_next = cross(point.to_next, point.direction);
    point.variances = {csv_.real(phi_, in_use), csv_.real(eta_, in_use),
                       time_ ? csv_.real(*time_, in_use) : 0};
    if (has_matrix_) project_matrix(point, in_use);
    point.drift_radius = csv_.real(radius_, in_use);

    const auto sector_id = static_cast<std::uint32_t>(csv_.int32(sector_));
    const auto byte = [sector_id](int i) { return static_cast<int>(sector_id >> 8 * i & 0xFF); };
    id.station = static_cast<muon::Station>(byte(0) & 0xF);
    id.side = byte(1) == 1 ? 1 : -1;
    id.sector = byte(2);
    id.technology = static_cast<Technology>(byte(3));
    row.technology_guessed = byte(3) == 0xFF;
    if (row.technology_guessed) {
      id.technology = guess_technology(point);
    } else if (in_use && byte(3) > 7) {
      csv_.refuse_field(sector_, core::concat("has technology ", byte(3), ", which is undefined"));
    }
    id.layer = csv_.int32(layer_);
    if (byte(2) == 0xFF) row.gap = id.layer;
    id.channel = csv_.int32(channel_);
    id = MuonId::unpack(id.pack_wrapping());
    row.bucket = {static_cast<int>(id.station), id.side, id.sector, csv_.int32(bucket_)};
    return row;
  }

  /// The field that stands for a column of the tables.
  std::size_t field_of(std::string_view column) const {
    if (column == "end") return bucket_;
    if (column == "direction_x") return direction_.x;
    if (column == "to_next_x") return across_.x;
    if (column == "variance_eta") return eta_;
    return column == "variance_phi" ? phi_ : sector_;
  }

 private:
  /// Precision strips are good to a fraction of a millimetre, and trigger strips to several.
  static Technology guess_technology(const muon::SpacePoint& point) {
    if (point.drift_radius != 0) return Technology::mdt;
    return point.id.measures_eta && point.variances.eta < 1 ? Technology::mm : Technology::rpc;
  }

  /// A matrix that is not diagonal is that of the chamber's x and y, and a slanted sensor's
  /// variances lie along and across it.
  void project_matrix(muon::SpacePoint& point, bool in_use) const {
    const double mixed = double{csv_.real(xy_, in_use)} + csv_.real(yx_, in_use);
    if (mixed == 0 || !in_use) return;
    const muon::Variances given = point.variances;
    const auto along = [&](const Vector3& direction) {
      const Vector3 u = normalised(direction);
      return given.phi * u.x * u.x + mixed * u.x * u.y + given.eta * u.y * u.y;
    };
    const Vector3 e = point.direction, n = point.to_next;
    point.variances.eta = along(point.id.measures_eta ? Vector3{-e.y, e.x, 0} : e);
    point.variances.phi = along(point.id.measures_eta ? e : n);
  }

  CsvReader& csv_;
  bool has_matrix_ = csv_.find("covXX") && !csv_.find("covX");
  bool has_normal_ = csv_.find("locPlaneNormX") && !csv_.find("locToNextSensorX");
  std::size_t sector_ = csv_.column("sectorId"), bucket_ = csv_.column("bucketId");
  VectorColumns position_{csv_, "locPosition"}, direction_{csv_, "locSensorDir"};
  VectorColumns across_{csv_, has_normal_ ? "locPlaneNorm" : "locToNextSensor"};
  std::size_t phi_ = csv_.column(has_matrix_ ? "covXX" : "covX");
  std::size_t eta_ = csv_.column(has_matrix_ ? "covYY" : "covY");
  std::size_t xy_ = has_matrix_ ? csv_.column("covXY") : 0,
              yx_ = has_matrix_ ? csv_.column("covYX") : 0;
  std::optional<std::size_t> time_ = csv_.find("covT");
  std::size_t radius_ = csv_.column("driftR");
  std::size_t layer_ = csv_.column("gasGap"), channel_ = csv_.column("primaryCh");
  std::size_t measures_eta_ = csv_.column("measuresEta");
  std::size_t measures_phi_ = csv_.column("measuresPhi");
};

class DriftCircleDialect {
 public:
  explicit DriftCircleDialect(CsvReader& csv) : csv_(csv) {}

  MuonRow read() const {
    MuonRow row{};
    row.point.position = position_.read(csv_, true);
    row.point.drift_radius = csv_.real(radius_);
    row.bucket = {csv_.int32(name_), csv_.int32(eta_), csv_.int32(phi_), 0};
    const MuonId id{.side = row.bucket[1] >= 0 ? 1 : -1,
                    .sector = row.bucket[2],
                    .measures_eta = true,
                    .layer = 4 * (count(multilayer_) - 1) + count(layer_),
                    .channel = csv_.int32(tube_)};
    row.point.id = MuonId::unpack(id.pack_wrapping());
    return row;
  }

  std::size_t field_of(std::string_view column) const { return column == "end" ? name_ : radius_; }

 private:
  int count(std::size_t field) const {
    const int value = csv_.int32(field);
    if (value < 1 || value > 4) csv_.refuse_field(field, "is not from 1 to 4");
    return value;
  }

  CsvReader& csv_;
  std::size_t radius_ = csv_.column("driftRadius");
  VectorColumns position_{csv_, "tubePosition"};
  std::size_t name_ = csv_.column("stationName"), eta_ = csv_.column("stationEta");
  std::size_t phi_ = csv_.column("stationPhi"), multilayer_ = csv_.column("multilayer");
  std::size_t layer_ = csv_.column("tubelayer"), tube_ = csv_.column("tube");
};

/// Without their sectors, neighbouring buckets of one `bucketId` look like one. Where `gasGap`
/// counts through each bucket's layers from 0, it tells them apart. Cuts up the last bucket, whose
/// rows these are.
void split_lost_sectors(const std::vector<MuonRow>& rows, HostTable<muon::Buckets>& buckets) {
  if (rows.empty() || rows[0].gap != 0) return;
  std::vector<std::int64_t> restarts;
  for (std::int64_t i = 1; i < std::ssize(rows); ++i) {
    const std::int64_t step = std::int64_t{rows[i].gap.value_or(0)} - rows[i - 1].gap.value_or(0);
    if (step == 0 || step == 1) continue;
    if (rows[i].gap != 0) return;
    if (rows[i].point.id.technology == rows[0].point.id.technology)
      restarts.push_back(buckets.start.back() + i);
  }
  buckets.start.insert(buckets.start.end(), restarts.begin(), restarts.end());
  buckets.end.insert(buckets.end.end() - 1, restarts.begin(), restarts.end());
}

class MuonCsv final : public MuonInput {
 public:
  MuonCsv(const std::map<std::int64_t, std::filesystem::path>& files, const MuonRules& rules)
      : rules_(rules) {
    for (const auto& [number, path] : files) {
      numbers_.push_back(number);
      files_.push_back(path);
    }
  }

  std::int64_t events() const override { return std::ssize(files_); }
  std::vector<std::filesystem::path> files() const override { return files_; }

  Size estimated_size(std::int64_t event) override {
    const std::int64_t rows = std::min(guess_rows(files_.at(event), 36), rules_.max_rows);
    return {rows, rows / 4};
  }

  Arrays read(std::int64_t first_event, std::int64_t count) override {
    Part part;
    for (std::int64_t event = first_event; event < first_event + count; ++event) {
      const std::filesystem::path& path = files_.at(event);
      CsvReader csv(path, {"sectorid", "bucketid", "locpositionx", "driftr", "driftradius",
                           "tubepositionx", "tubelayer"});
      if (csv.find("driftRadius") || csv.find("tubePositionx")) {
        read_event(path, csv, DriftCircleDialect(csv), part);
      } else {
        read_event(path, csv, SpacePointDialect(csv), part);
      }
      HostTable<muon::EventNumbers>& numbers = part.events.numbers;
      numbers.number.push_back(numbers_[event]);
      numbers.offsets.push_back(numbers.rows() + 1);
    }
    Arrays in;
    in.add_table(std::move(part.events.points));
    in.add_table(std::move(part.events.buckets));
    in.add_table(std::move(part.events.numbers));
    if (!part.warning.empty()) in.add(Array::of_texts("notes/warning", {part.warning}));
    return in;
  }

 private:
  struct Part {
    muon::Events events;
    std::string warning;
  };

  template <class Dialect>
  void read_event(const std::filesystem::path& path, CsvReader& csv, const Dialect& dialect,
                  Part& part) const {
    HostTable<muon::SpacePoints>& points = part.events.points;
    HostTable<muon::Buckets>& buckets = part.events.buckets;
    std::array<int, 4> bucket{};
    std::vector<MuonRow> without_sector;
    std::int64_t rows = 0;
    while (csv.next_row()) {
      if (rows == rules_.max_rows) rules_.refuse_rows(path.string());
      const MuonRow row = dialect.read();
      if (rows == 0 || row.bucket != bucket) {
        split_lost_sectors(std::exchange(without_sector, {}), buckets);
        buckets.start.push_back(rows);
        buckets.end.emplace_back();
      }
      bucket = row.bucket;
      if (row.gap) without_sector.push_back(row);
      push_back(points, row.point);
      auto bad = check_point(points, points.rows() + rows, rules_.cuts);
      buckets.end.back() = ++rows;
      if (!bad) bad = check_bucket(buckets.start.back(), rows, rows, rules_.cuts);
      if (bad) csv.refuse_column(dialect.field_of(bad->column), bad->cause);
      if (row.technology_guessed && part.warning.empty()) {
        part.warning =
            path.string() +
            ": technology 255 is taken as MDT where driftR is not 0, as Micromegas for an eta "
            "strip that is good to under 1 mm, and else as RPC";
      }
    }
    split_lost_sectors(without_sector, buckets);
    points.offsets.push_back(points.rows() + rows);
    buckets.offsets.push_back(std::ssize(buckets.start));
  }

  MuonRules rules_;
  std::vector<std::int64_t> numbers_;
  std::vector<std::filesystem::path> files_;
};

/// Drift circles are the events only of a directory without space points.
std::map<std::int64_t, std::filesystem::path> list_events(const std::filesystem::path& directory) {
  std::error_code unreadable;  // The listing will report it.
  const bool has_points = std::ranges::any_of(
      std::filesystem::directory_iterator(directory, unreadable),
      [](const auto& entry) { return event_number(entry.path(), "SpacePoints").has_value(); });
  return list_event_files(directory, has_points ? "SpacePoints" : "MuonDriftCircle",
                          "event000000001-SpacePoints.csv");
}

}  // namespace

std::unique_ptr<MuonInput> open_muon_csv(const std::filesystem::path& path,
                                         const MuonRules& rules) {
  return std::make_unique<MuonCsv>(
      is_directory(path)
          ? list_events(path)
          : std::map{std::pair{event_number(path, muon_file_kinds).value_or(0), path}},
      rules);
}

}  // namespace dekko::io
