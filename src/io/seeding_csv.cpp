/// The CSV files of TrackML and ACTS: one event to a file.
#include <algorithm>
#include <map>
#include <regex>
#include <unordered_map>

#include "io/csv_reader.hpp"
#include "io/event_files.hpp"
#include "io/seeding_formats.hpp"

namespace dekko::io {
namespace {

namespace fs = std::filesystem;
using seeding::Particles;
using seeding::SpacePoints;

/// Column names; empty where the dialect has none.
struct Dialect {
  std::string_view x, y, z, id, variance_r, variance_z;
  bool operator==(const Dialect&) const = default;
};

constexpr Dialect trackml{"x", "y", "z", "hit_id", "", ""};
constexpr Dialect written_by_acts{"x", "y", "z", "measurement_id_1", "var_r", "var_z"};
constexpr Dialect written_by_older_acts{"x", "y", "z", "measurement_id", "var_r", "var_z"};
constexpr Dialect read_by_acts{"sp_x", "sp_y", "sp_z", "measurement_id", "sp_covr", "sp_covz"};
constexpr Dialect bare{"x", "y", "z", "", "", ""};

CsvReader open_points(const fs::path& path) {
  return {path, {"x", "y", "z", "hit_id", "sp_x", "sp_y", "sp_z"}};
}

/// Any column peculiar to a dialect chooses it, so that a missing one is named.
Dialect dialect_of(const CsvReader& csv) {
  if (csv.find("sp_x") || csv.find("sp_y")) return read_by_acts;
  if (csv.find("measurement_id")) return written_by_older_acts;
  if (csv.find("measurement_id_1") || csv.find("var_r") || csv.find("var_z"))
    return written_by_acts;
  return csv.find("hit_id") || csv.find("volume_id") ? trackml : bare;
}

struct EventFiles {
  fs::path points;
  fs::path truth = {};  ///< Both are empty unless they exist.
  fs::path particles = {};

  bool has_truth() const { return !truth.empty() && !particles.empty(); }
};

EventFiles with_truth(const fs::path& points) {
  static const std::regex hits_name(R"((.*)hits\.csv(\.gz)?)", std::regex::icase);
  std::smatch match;
  const std::string name = points.filename().string();
  if (!std::regex_match(name, match, hits_name)) return {points};
  const auto beside = [&](const std::string& kind) {
    for (const std::string& ending : {match[2].str(), std::string(), std::string(".gz")}) {
      fs::path path = points.parent_path() / core::concat(match[1].str(), kind, ".csv", ending);
      if (fs::is_regular_file(path)) return path;
    }
    return fs::path();
  };
  return {points, beside("truth"), beside("particles")};
}

std::vector<EventFiles> list_events(const fs::path& directory) {
  const std::map<std::int64_t, fs::path> by_number =
      list_event_files(directory, "hits|spacepoints?|spacepoints_pixel",
                       "event000000001-hits.csv, -spacepoint.csv or -spacepoints_pixel.csv");
  std::vector<EventFiles> events;
  events.reserve(by_number.size());
  for (const auto& [number, path] : by_number) events.push_back(with_truth(path));
  return events;
}

class CsvInput final : public SeedingInput {
 public:
  CsvInput(std::vector<EventFiles> events, const SeedingInputOptions& options)
      : events_(std::move(events)),
        options_(options),
        dialect_(dialect_of(open_points(events_[0].points))),
        has_truth_(dialect_ == trackml &&
                   std::all_of(events_.begin(), events_.end(),
                               [](const EventFiles& event) { return event.has_truth(); })) {}

  std::int64_t events() const override { return std::ssize(events_); }
  bool has_ids() const override { return !dialect_.id.empty(); }
  bool has_truth() const override { return has_truth_; }

  std::vector<fs::path> files() const override {
    std::vector<fs::path> paths;
    for (const EventFiles& event : events_) {
      for (const fs::path& path : {event.points, event.truth, event.particles}) {
        if (!path.empty()) paths.push_back(path);
      }
    }
    return paths;
  }

  std::vector<std::string> warnings() const override {
    const auto lacking = std::find_if(events_.begin(), events_.end(),
                                      [](const EventFiles& event) { return !event.has_truth(); });
    if (lacking == events_.end() || files().size() == events_.size()) return {};
    return {core::concat("no quality is measured, as ", lacking->points.string(), " has no -",
                         lacking->truth.empty() ? "truth" : "particles", ".csv beside it")};
  }

  std::int64_t estimated_rows(std::int64_t event) override {
    return std::min(guess_rows(events_.at(event).points, 30), options_.max_rows);
  }

  seeding::Events read(std::int64_t first_event, std::int64_t count) override {
    seeding::Events batch;
    for (std::int64_t event = first_event; event < first_event + count; ++event) {
      const EventFiles& files = events_.at(event);
      read_points(files.points, batch.points);
      if (!has_truth_) continue;
      read_truth(files.truth, batch.points);
      read_particles(files.particles, batch.particles);
    }
    return batch;
  }

 private:
  template <class ReadRow>
  std::int64_t each_row(const fs::path& path, CsvReader& csv, const ReadRow& read_row) const {
    std::int64_t rows = 0;
    while (csv.next_row()) {
      if (++rows > options_.max_rows) refuse_rows(path.string(), options_);
      read_row();
    }
    return rows;
  }

  void read_points(const fs::path& path, HostTable<SpacePoints>& points) const {
    CsvReader csv = open_points(path);
    const Dialect d = dialect_of(csv);
    const auto column = [&](std::string_view name) { return name.empty() ? 0 : csv.column(name); };
    const std::size_t x = column(d.x), y = column(d.y), z = column(d.z), id = column(d.id);
    const std::size_t variance_r = column(d.variance_r), variance_z = column(d.variance_z);
    if (d != dialect_) {
      core::refuse(path.string(), ": has other columns than ", events_[0].points.string());
    }
    if (options_.read_volumes && !csv.find("volume_id")) {
      core::refuse(path.string(),
                   ": the header has no column volume_id; the option volumes is for "
                   "TrackML input");
    }
    const std::size_t volume = column(options_.read_volumes ? "volume_id" : "");
    const auto variance = [&](std::size_t field) {
      const float value = csv.real(field);
      if (value < 0) csv.refuse_field(field, "is negative");
      return value;
    };
    const std::int64_t rows = each_row(path, csv, [&] {
      points.x.push_back(csv.real(x));
      points.y.push_back(csv.real(y));
      points.z.push_back(csv.real(z));
      if (has_ids()) points.id.push_back(csv.id(id));
      if (options_.read_volumes) points.volume_id.push_back(csv.int32(volume));
      if (d.variance_r.empty()) return;
      points.variance_r.push_back(variance(variance_r));
      points.variance_z.push_back(variance(variance_z));
    });
    points.offsets.push_back(points.rows() + rows);
  }

  /// Joins by hit id to the points that have no particle yet. A hit without a truth row is noise.
  void read_truth(const fs::path& path, HostTable<SpacePoints>& points) const {
    CsvReader csv(path, {"hit_id", "particle_id", "tx", "weight"});
    const std::size_t hit = csv.column("hit_id"), particle = csv.column("particle_id");
    std::unordered_map<std::int64_t, std::int64_t> particle_of;
    particle_of.reserve(points.id.size() - points.particle_id.size());
    each_row(path, csv, [&] {
      const std::int64_t id = csv.id(particle);
      if (particle_of.emplace(csv.id(hit), id).first->second != id) {
        csv.refuse_field(hit, "has another particle on an earlier line");
      }
    });
    for (std::size_t row = points.particle_id.size(); row < points.id.size(); ++row) {
      const auto found = particle_of.find(points.id[row]);
      points.particle_id.push_back(found == particle_of.end() ? 0 : found->second);
    }
  }

  void read_particles(const fs::path& path, HostTable<Particles>& particles) const {
    CsvReader csv(path, {"particle_id", "px", "py", "pz"});
    const std::size_t id = csv.column("particle_id");
    const std::size_t px = csv.column("px"), py = csv.column("py"), pz = csv.column("pz");
    const std::int64_t rows = each_row(path, csv, [&] {
      particles.particle_id.push_back(csv.id(id));
      particles.px.push_back(csv.real(px));
      particles.py.push_back(csv.real(py));
      particles.pz.push_back(csv.real(pz));
    });
    particles.offsets.push_back(particles.rows() + rows);
  }

  std::vector<EventFiles> events_;
  SeedingInputOptions options_;
  Dialect dialect_;
  bool has_truth_;
};

}  // namespace

std::unique_ptr<SeedingInput> open_seeding_csv(const fs::path& path,
                                               const SeedingInputOptions& options) {
  return std::make_unique<CsvInput>(
      fs::is_directory(path) ? list_events(path) : std::vector{with_truth(path)}, options);
}

}  // namespace dekko::io
