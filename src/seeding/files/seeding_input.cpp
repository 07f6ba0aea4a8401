#include "dekko/io/seeding_input.hpp"

#include <algorithm>
#include <optional>

#include "formats/event_files.hpp"
#include "formats/hdf5/hdf5_events.hpp"
#include "formats/hdf5/reading_threads.hpp"
#include "seeding/files/seeding_formats.hpp"
#include "seeding/point_checks.hpp"

namespace dekko::io {
namespace {

namespace fs = std::filesystem;
using core::concat;

/// Other programs' names stand in only for the columns that a file lacks.
TableRules point_rules(const Hdf5Reader& file, const SeedingInputOptions& options) {
  const std::vector<std::string> names = file.members("/spacepoints");
  TableRules rules{.renamed = point_columns_among(names, file.path() + ": /spacepoints")};
  for (const std::string& name : names) rules.renamed.erase(name);
  rules.unchecked = {"t", "variance_t"};
  if (options.times == Wanted::no) rules.unread = rules.unchecked;
  if (options.strips == Wanted::no)
    rules.unread.insert(rules.unread.end(), seeding::strip_columns.begin(),
                        seeding::strip_columns.end());
  return rules;
}

class Hdf5Input final : public SeedingInput {
 public:
  Hdf5Input(const fs::path& path, const SeedingInputOptions& options)
      : options_(options),
        file_(path, options.units),
        points_(file_, point_rules(file_, options), options.max_rows),
        lists_numbers_(!points_.index() && file_.has(listed_numbers)) {
    if (options.read_volumes && !points_.columns().has("volume_id")) {
      file_.refuse("/spacepoints/volume_id",
                   "is missing; the option volumes needs that column, as in TrackML input");
    }
    if (options.times == Wanted::yes && !points_.columns().has("t")) {
      file_.refuse("/spacepoints/t", "is missing; the time cuts need that column");
    }
    for (const std::string_view name : seeding::strip_columns) {
      if (options.strips != Wanted::yes || points_.columns().has(name)) continue;
      file_.refuse(points_.columns().dataset(name),
                   "is missing; the option strips needs that column");
    }
    if (lists_numbers_ && file_.length(listed_numbers) != points_.events()) {
      file_.refuse(listed_numbers,
                   concat("has ", file_.length(listed_numbers), " rows, but /spacepoints has ",
                          points_.events(), " events"));
    }
    if (points_.columns().has("particle_id") && file_.has("/particles")) {
      check_particles(particles_.emplace(file_, TableRules{}, options.max_rows));
    }
  }

  std::int64_t events() const override { return points_.events(); }
  bool has_ids() const override { return points_.columns().has("id"); }
  bool has_second_ids() const override { return points_.columns().has("id_2"); }
  bool has_truth() const override { return particles_.has_value(); }
  bool has_numbers() const override { return lists_numbers_ || points_.has_numbers(); }
  std::vector<fs::path> files() const override { return file_.files(); }

  std::vector<std::string> warnings() const override {
    const EventIndex* const index = points_.index();
    std::vector<std::string> all = file_.warnings();
    if (const auto apart = index ? index->warning() : std::nullopt) all.push_back(*apart);
    return all;
  }

  std::int64_t estimated_rows(std::int64_t event) override {
    std::int64_t rows = points_.rows_of(event);
    if (particles_ && !particles_->index()) rows = std::max(rows, particles_->rows_of(event));
    if (rows > options_.max_rows) {
      throw MemoryLimitError(
          concat(file_.path(), ": event ", event, " has more than ", options_.max_rows, " rows"));
    }
    return rows;
  }

  seeding::Events read(std::int64_t first_event, std::int64_t count) override {
    Batch batch = read_batch(first_event, count);
    return {batch.points.copy(), batch.particles.copy(), std::move(batch.numbers)};
  }
  Arrays read_arrays(std::int64_t first_event, std::int64_t count) override {
    return as_arrays(read_batch(first_event, count));
  }

  HostTable<seeding::EventNumbers> numbers(std::int64_t first_event, std::int64_t count) override {
    if (!has_numbers()) return {};
    return numbered(lists_numbers_ ? file_.integers(listed_numbers, first_event, count)
                                   : points_.numbers(first_event, count));
  }

 private:
  static constexpr const char* listed_numbers = "/events/number";

  struct Batch {
    StagedTable<seeding::SpacePoints> points;
    StagedTable<seeding::Particles> particles;
    HostTable<seeding::EventNumbers> numbers;
  };

  Batch read_batch(std::int64_t first_event, std::int64_t count) {
    for (std::int64_t event = first_event; event < first_event + count; ++event)
      estimated_rows(event);
    Batch batch{points_.read(first_event, count), {}, numbers(first_event, count)};
    if (particles_) {
      batch.particles = particles_->index() ? particles_->read(batch.numbers.number)
                                            : particles_->read(first_event, count);
    }
    check_variance("variance_r", batch.points.variance_r, batch, first_event);
    check_variance("variance_z", batch.points.variance_z, batch, first_event);
    if (options_.times == Wanted::yes) check_times(batch, first_event);
    return batch;
  }

  /// Particles go with the points of their number or, under offsets, of their place.
  void check_particles(const Hdf5Events<seeding::Particles>& particles) const {
    const EventIndex* const index = points_.index();
    if (particles.index()) {
      if (index) return;
      file_.refuse("/particles/offsets", "is missing, but /spacepoints has offsets");
    }
    if (particles.events() != points_.events()) {
      file_.refuse(
          "/particles/offsets",
          concat("has ", particles.events(), " events, but /spacepoints has ", points_.events()));
    }
    if (index &&
        !std::is_sorted(index->events().begin(), index->events().end(),
                        [](const auto& a, const auto& b) { return a.number < b.number; })) {
      file_.refuse("/particles",
                   "needs an event column in place of offsets, as the events of /spacepoints are "
                   "out of order");
    }
  }

  void check_variance(std::string_view name, const Staged<float>& column, const Batch& batch,
                      std::int64_t first_event) const {
    const std::int64_t row = first_bad_row(
        std::ssize(column), [all = column.data()](std::int64_t i) { return all[i] < 0; });
    if (row == std::ssize(column)) return;
    refuse_row(name, row, batch, first_event, concat(column[row], " is negative"));
  }

  void check_times(const Batch& batch, std::int64_t first_event) const {
    const StagedTable<seeding::SpacePoints>& points = batch.points;
    const auto variance = [&](std::int64_t row) {
      return points.variance_t.empty() ? 1 : points.variance_t[row];
    };
    const auto fault_in = [&](std::int64_t row) {
      return seeding::time_fault(points.t[row], variance(row), options_.allow_missing_times);
    };
    const std::int64_t row = first_bad_row(
        points.rows(), [&](std::int64_t i) { return fault_in(i) != seeding::TimeFault::none; });
    if (row == points.rows()) return;
    const bool of_variance = fault_in(row) == seeding::TimeFault::bad_variance;
    refuse_row(of_variance ? "variance_t" : "t", row, batch, first_event,
               concat(of_variance ? variance(row) : points.t[row], " ", cause_of(fault_in(row))));
  }

  [[noreturn]] void refuse_row(std::string_view name, std::int64_t row, const Batch& batch,
                               std::int64_t first_event, const std::string& cause) const {
    const std::vector<std::int64_t>& offsets = batch.points.offsets;
    const std::int64_t e =
        std::upper_bound(offsets.begin(), offsets.end(), row) - offsets.begin() - 1;
    file_.refuse(concat(points_.columns().dataset(name), ", event ",
                        points_.index() ? batch.numbers.number[e] : first_event + e, ", row ",
                        row - offsets[e]),
                 cause);
  }

  SeedingInputOptions options_;
  Hdf5Reader file_;
  Hdf5Events<seeding::SpacePoints> points_;
  bool lists_numbers_;
  std::optional<Hdf5Events<seeding::Particles>> particles_;
};

}  // namespace

std::map<std::string_view, std::string> point_columns_among(const std::vector<std::string>& names,
                                                            const std::string& table) {
  // The first name that a file has is taken.
  static const std::map<std::string_view, std::vector<std::string_view>> spellings{
      {"x", {"sp_x", "x"}},
      {"y", {"sp_y", "y"}},
      {"z", {"sp_z", "z"}},
      {"id", {"measurement_id", "measurement_id_1", "hit_id", "id"}},
      {"id_2", {"measurement_id_2", "id_2"}},
      {"t", {"t", "time"}},
      {"variance_t", {"var_t", "variance_t"}},
      {"variance_r", {"sp_covr", "var_r", "variance_r"}},
      {"variance_z", {"sp_covz", "var_z", "variance_z"}}};
  std::map<std::string_view, std::string> found;
  for (const auto& [column, choices] : spellings) {
    for (const std::string_view name : choices) {
      if (std::find(names.begin(), names.end(), name) == names.end()) continue;
      const auto [taken, is_first] = found.emplace(column, name);
      if (is_first || !column.starts_with("variance")) continue;
      core::refuse(table, ": has both ", taken->second, " and ", name, "; remove one");
    }
  }
  return found;
}

HostTable<seeding::EventNumbers> numbered(std::vector<std::int64_t> numbers) {
  HostTable<seeding::EventNumbers> table;
  table.number = std::move(numbers);
  while (table.rows() < std::ssize(table.number)) table.offsets.push_back(table.rows() + 1);
  return table;
}

std::unique_ptr<SeedingInput> SeedingInput::open(const fs::path& path,
                                                 const SeedingInputOptions& options) {
  if (is_hdf5_input(path)) return std::make_unique<Hdf5Input>(path, options);
  return open_seeding_csv(path, options);
}

}  // namespace dekko::io
