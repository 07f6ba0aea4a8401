/// Space points in CSV files, under the column names of dekko, TrackML or ACTS.
#include <algorithm>
#include <regex>
#include <unordered_map>
#include <utility>

#include "formats/event_files.hpp"
#include "formats/text/csv_events.hpp"
#include "seeding/files/csv_strips.hpp"
#include "seeding/files/seeding_formats.hpp"
#include "seeding/point_checks.hpp"

namespace dekko::io {
namespace {

namespace fs = std::filesystem;
using seeding::Particles;
using seeding::SpacePoints;

constexpr std::string_view point_kinds = "spacepoints?|spacepoints_pixel";
constexpr std::string_view strip_kind = "spacepoints_strip";
constexpr std::string_view all_kinds = "hits|spacepoints?|spacepoints_pixel";

CsvReader open_points(const fs::path& path) {
  return {path, {"x", "y", "z", "hit_id", "sp_x", "sp_y", "sp_z", "tx", "ty"}};
}

/// ACTS calls these -hits.csv, as TrackML does its measured points.
bool holds_simulated_hits(const CsvReader& csv) {
  return csv.find("tx") && !csv.find("x") && !csv.find("sp_x");
}

/// The columns that are read, which all files of a directory must share.
struct Layout {
  std::map<std::string_view, std::string> names;
  bool has_particle_id;
  bool has_event_column;
  bool has_strips;

  bool has_hit_id() const { return names.contains("id") && names.at("id") == "hit_id"; }
  bool operator==(const Layout&) const = default;
};

Layout layout_of(const CsvReader& csv) {
  if (holds_simulated_hits(csv)) {
    core::refuse(csv.path(),
                 ": holds simulated hits (tx, ty, tz), not space points; ACTS writes space "
                 "points to -spacepoint.csv, with CsvSpacePointWriter");
  }
  Layout layout{point_columns_among(csv.names(), csv.path()), csv.find("particle_id").has_value(),
                !EventColumns::among(csv.names(), csv.path()).event.empty(),
                CsvStrips::are_in(csv)};
  // ACTS's names come in sets, so a gap in one is a mistake.
  for (const std::vector<std::string_view>& set :
       {std::vector<std::string_view>{"sp_x", "sp_y", "sp_z"},
        {"var_r", "var_z"},
        {"sp_covr", "sp_covz"}}) {
    if (std::none_of(set.begin(), set.end(), [&](auto name) { return csv.find(name); })) continue;
    for (const std::string_view name : set) csv.column(name);
  }
  for (const std::string_view axis : {"x", "y", "z"}) {
    if (!layout.names.contains(axis)) csv.column(axis);
  }
  return layout;
}

struct EventFiles {
  fs::path points;
  std::optional<std::int64_t> number;  ///< In the name.
  fs::path truth = {};                 ///< Both are empty unless they exist and are of use.
  fs::path particles = {};
};

void find_truth(EventFiles& files, const Layout& layout) {
  static const std::regex points_name(R"((.*)(hits|spacepoints?)\.csv(\.gz)?)", std::regex::icase);
  std::smatch match;
  const std::string name = files.points.filename().string();
  if (!std::regex_match(name, match, points_name)) return;
  const auto beside = [&](const std::string& kind) {
    for (const std::string& ending : {match[3].str(), std::string(), std::string(".gz")}) {
      fs::path path =
          files.points.parent_path() / core::concat(match[1].str(), kind, ".csv", ending);
      if (fs::is_regular_file(path)) return path;
    }
    return fs::path();
  };
  if (layout.has_hit_id()) files.truth = beside("truth");
  if (layout.has_hit_id() || layout.has_particle_id) files.particles = beside("particles");
}

std::vector<EventFiles> list_files(const fs::path& path, bool of_strips) {
  if (!fs::is_directory(path)) return {{path, event_number(path, ".*")}};
  const std::map<std::int64_t, fs::path> hits = find_event_files(path, "hits");
  const bool pass_over_hits = !hits.empty() && !find_event_files(path, point_kinds).empty() &&
                              holds_simulated_hits(open_points(hits.begin()->second));
  std::string_view kinds = pass_over_hits ? point_kinds : all_kinds;
  if (of_strips && !find_event_files(path, strip_kind).empty()) kinds = strip_kind;
  std::vector<EventFiles> files;
  for (const auto& [number, file] : list_event_files(
           path, kinds, "event000000001-hits.csv, -spacepoint.csv or -spacepoints_pixel.csv")) {
    files.push_back({file, number});
  }
  return files;
}

/// One file of points, with the truth beside it.
class OpenFiles {
 public:
  OpenFiles(CsvReader points, const EventFiles& files, bool with_truth,
            const SeedingInputOptions& options)
      : layout_(layout_of(points)),
        options_(options),
        points_(std::move(points), options.max_rows) {
    if (options.read_volumes && !points_.csv().find("volume_id")) {
      core::refuse(files.points.string(),
                   ": the header has no column volume_id; the option volumes needs it, as in "
                   "TrackML input");
    }
    if (options.times == Wanted::yes && !layout_.names.contains("t")) {
      core::refuse(files.points.string(), ": the header has no column t; the time cuts need it");
    }
    if (options.strips == Wanted::yes ||
        (options.strips == Wanted::if_present && CsvStrips::are_in(points_.csv()))) {
      strips_.emplace(points_.csv());
    }
    if (!with_truth) return;
    if (!files.truth.empty()) {
      check_events(truth_.emplace(CsvReader(files.truth, {"hit_id", "particle_id", "tx", "weight"}),
                                  options.max_rows));
    }
    check_events(particles_.emplace(CsvReader(files.particles, {"particle_id", "px", "py", "pz"}),
                                    options.max_rows));
  }

  const EventIndex* index() const { return points_.index(); }

  /// Adds the events with these numbers. A file without an event column is its only event.
  void read(const std::vector<std::int64_t>& numbers, seeding::Events& batch) {
    std::vector<HostTable<SpacePoints>> points = read_points(numbers);
    if (truth_) read_truth(*truth_, numbers, points);
    for (HostTable<SpacePoints>& event : points) {
      event.offsets.push_back(std::ssize(event.x));
      batch.points.append(std::exchange(event, {}));
    }
    if (particles_) read_particles(*particles_, numbers, batch.particles);
  }

 private:
  void check_events(CsvEvents& other) {
    const auto is_many = [](const EventIndex* events) {
      return events && events->events().size() > 1;
    };
    if (!other.index() && is_many(index())) refuse_one_event(other, points_);
    if (!index() && is_many(other.index())) refuse_one_event(points_, other);
  }

  [[noreturn]] static void refuse_one_event(CsvEvents& lacking, CsvEvents& many) {
    core::refuse(lacking.csv().path(), ": has no event column, but ", many.csv().path(),
                 " holds several events");
  }

  void each_row(CsvEvents& file, const std::vector<std::int64_t>& numbers,
                const CsvEvents::ReadRow& read_row) const {
    if (file.index() && index()) {
      file.read(numbers, read_row);
    } else {
      file.read_all(read_row);
    }
  }

  std::vector<HostTable<SpacePoints>> read_points(const std::vector<std::int64_t>& numbers) {
    CsvReader& csv = points_.csv();
    using Field = std::optional<std::size_t>;
    const auto field = [&](std::string_view column) {
      return layout_.names.contains(column) ? csv.find(layout_.names.at(column)) : Field();
    };
    const auto required = [&](std::string_view column) {
      return csv.column(layout_.names.at(column));
    };
    const std::size_t x = required("x"), y = required("y"), z = required("z");
    const Field id = field("id"), variance_r = field("variance_r"),
                variance_z = field("variance_z");
    const Field id_2 = field("id_2"), t = options_.times == Wanted::no ? Field() : field("t");
    const Field variance_t = t ? field("variance_t") : Field();
    const Field volume = options_.read_volumes ? csv.find("volume_id") : Field();
    const Field particle = particles_ && !truth_ ? csv.find("particle_id") : Field();
    const auto variance = [&](std::size_t column) {
      const float value = csv.real(column);
      if (value < 0) csv.refuse_field(column, "is negative");
      return value;
    };
    std::vector<HostTable<SpacePoints>> events(numbers.size());
    each_row(points_, numbers, [&](std::size_t place) {
      HostTable<SpacePoints>& points = events[place];
      points.x.push_back(csv.real(x));
      points.y.push_back(csv.real(y));
      points.z.push_back(csv.real(z));
      if (id) points.id.push_back(csv.id(*id));
      if (volume) points.volume_id.push_back(csv.int32(*volume));
      if (particle) points.particle_id.push_back(csv.id(*particle));
      if (variance_r) points.variance_r.push_back(variance(*variance_r));
      if (variance_z) points.variance_z.push_back(variance(*variance_z));
      if (id_2) points.id_2.push_back(csv.id(*id_2));
      if (t) read_time(*t, variance_t, points);
      if (strips_) strips_->read_row(csv, points);
    });
    return events;
  }

  void read_time(std::size_t t, std::optional<std::size_t> variance,
                 HostTable<SpacePoints>& points) {
    CsvReader& csv = points_.csv();
    points.t.push_back(csv.real(t, false));
    if (variance) points.variance_t.push_back(csv.real(*variance, false));
    const seeding::TimeFault fault = seeding::time_fault(
        points.t.back(), variance ? points.variance_t.back() : 1, options_.allow_missing_times);
    if (fault == seeding::TimeFault::none || options_.times != Wanted::yes) return;
    csv.refuse_field(fault == seeding::TimeFault::bad_variance ? *variance : t, cause_of(fault));
  }

  /// Joins by hit id. A hit without a truth row is noise.
  void read_truth(CsvEvents& file, const std::vector<std::int64_t>& numbers,
                  std::vector<HostTable<SpacePoints>>& events) const {
    const CsvReader& csv = file.csv();
    const std::size_t hit = csv.column("hit_id"), particle = csv.column("particle_id");
    std::vector<std::unordered_map<std::int64_t, std::int64_t>> particle_of(events.size());
    for (std::size_t e = 0; e < events.size(); ++e) particle_of[e].reserve(events[e].id.size());
    each_row(file, numbers, [&](std::size_t place) {
      const std::int64_t id = csv.id(particle);
      if (particle_of[place].emplace(csv.id(hit), id).first->second != id) {
        csv.refuse_field(hit, "has another particle on an earlier line");
      }
    });
    for (std::size_t e = 0; e < events.size(); ++e) {
      for (const std::int64_t id : events[e].id) {
        const auto found = particle_of[e].find(id);
        events[e].particle_id.push_back(found == particle_of[e].end() ? 0 : found->second);
      }
    }
  }

  void read_particles(CsvEvents& file, const std::vector<std::int64_t>& numbers,
                      HostTable<Particles>& batch) const {
    CsvReader& csv = file.csv();
    const std::size_t id = csv.column("particle_id");
    const std::size_t px = csv.column("px"), py = csv.column("py"), pz = csv.column("pz");
    std::vector<HostTable<Particles>> events(numbers.size());
    each_row(file, numbers, [&](std::size_t place) {
      HostTable<Particles>& particles = events[place];
      particles.particle_id.push_back(csv.id(id));
      particles.px.push_back(csv.real(px));
      particles.py.push_back(csv.real(py));
      particles.pz.push_back(csv.real(pz));
    });
    for (HostTable<Particles>& event : events) {
      event.offsets.push_back(std::ssize(event.px));
      batch.append(event);
    }
  }

  Layout layout_;
  SeedingInputOptions options_;
  CsvEvents points_;
  std::optional<CsvStrips> strips_;
  std::optional<CsvEvents> truth_;
  std::optional<CsvEvents> particles_;
};

class CsvInput final : public SeedingInput {
 public:
  CsvInput(std::vector<EventFiles> files, const SeedingInputOptions& options)
      : files_(std::move(files)),
        options_(options),
        layout_(layout_of(open_points(files_[0].points))) {
    for (EventFiles& each : files_) find_truth(each, layout_);
    check_truth();
    for (std::size_t file = 0; file < files_.size(); ++file) list_events(file);
  }

  std::int64_t events() const override { return std::ssize(events_); }
  bool has_ids() const override { return layout_.names.contains("id"); }
  bool has_second_ids() const override { return layout_.names.contains("id_2"); }
  bool has_truth() const override { return has_truth_; }
  bool has_numbers() const override { return layout_.has_event_column || files_[0].number; }
  std::vector<std::string> warnings() const override { return warnings_; }

  std::vector<fs::path> files() const override {
    std::vector<fs::path> paths;
    for (const EventFiles& each : files_) {
      for (const fs::path& path : {each.points, each.truth, each.particles}) {
        if (!path.empty()) paths.push_back(path);
      }
    }
    return paths;
  }

  std::int64_t estimated_rows(std::int64_t event) override {
    const Event& found = events_.at(event);
    if (layout_.has_event_column) return found.rows;
    return std::min(guess_rows(files_[found.file].points, 30), options_.max_rows);
  }

  seeding::Events read(std::int64_t first_event, std::int64_t count) override {
    seeding::Events batch;
    for (std::int64_t event = first_event, end = first_event + count; event < end;) {
      const std::size_t file = events_.at(event).file;
      std::vector<std::int64_t> in_file;
      for (; event < end && events_.at(event).file == file; ++event) {
        in_file.push_back(events_[event].number);
      }
      open(file).read(in_file, batch);
    }
    batch.numbers = numbers(first_event, count);
    return batch;
  }

  HostTable<seeding::EventNumbers> numbers(std::int64_t first_event, std::int64_t count) override {
    if (!has_numbers()) return {};
    std::vector<std::int64_t> list(count);
    for (std::int64_t e = 0; e < count; ++e) list[e] = events_.at(first_event + e).number;
    return numbered(std::move(list));
  }

 private:
  struct Event {
    std::size_t file;
    std::int64_t number;
    std::int64_t rows = 0;  ///< Known from an event column only.
  };

  void check_truth() {
    const auto lacks_truth = [&](const EventFiles& each) {
      return each.truth.empty() && !layout_.has_particle_id;
    };
    const auto lacking = std::find_if(files_.begin(), files_.end(), [&](const EventFiles& each) {
      return lacks_truth(each) || each.particles.empty();
    });
    has_truth_ = lacking == files_.end();
    if (has_truth_ || CsvInput::files().size() == files_.size()) return;
    warnings_.push_back(core::concat("no quality is measured, as ", lacking->points.string(),
                                     " has no -", lacks_truth(*lacking) ? "truth" : "particles",
                                     ".csv beside it"));
  }

  void list_events(std::size_t file) {
    const std::size_t before = events_.size();
    if (layout_.has_event_column) {
      const EventIndex& index = *open(file).index();
      for (const EventIndex::Event& event : index.events()) {
        events_.push_back({file, event.number, event.rows});
      }
      const std::optional<std::string> apart = index.warning();
      if (apart && !std::exchange(has_rows_apart_, true)) warnings_.push_back(*apart);
    }
    // A file whose name gives its event holds that one even without rows.
    if (events_.size() == before && (!layout_.has_event_column || files_[file].number)) {
      events_.push_back({file, files_[file].number.value_or(0)});
    }
  }

  /// Keeps the last file open, so that the next batch goes on where this one ends.
  OpenFiles& open(std::size_t file) {
    if (open_ && open_file_ == file) return *open_;
    open_.reset();
    CsvReader csv = open_points(files_[file].points);
    if (layout_of(csv) != layout_) {
      core::refuse(csv.path(), ": has other columns than ", files_[0].points.string());
    }
    open_file_ = file;
    return open_.emplace(std::move(csv), files_[file], has_truth_, options_);
  }

  std::vector<EventFiles> files_;
  SeedingInputOptions options_;
  Layout layout_;
  bool has_truth_ = false;
  bool has_rows_apart_ = false;
  std::vector<std::string> warnings_;
  std::vector<Event> events_;
  std::optional<OpenFiles> open_;
  std::size_t open_file_ = 0;
};

}  // namespace

std::unique_ptr<SeedingInput> open_seeding_csv(const fs::path& path,
                                               const SeedingInputOptions& options) {
  return std::make_unique<CsvInput>(list_files(path, options.strips == Wanted::yes), options);
}

}  // namespace dekko::io
