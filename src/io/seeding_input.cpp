#include "dekko/io/seeding_input.hpp"

#include <algorithm>
#include <optional>

#include "dekko/io/hdf5_reader.hpp"
#include "io/event_files.hpp"
#include "io/seeding_formats.hpp"

namespace dekko::io {
namespace {

namespace fs = std::filesystem;

class Hdf5Input final : public SeedingInput {
 public:
  Hdf5Input(const fs::path& path, const SeedingInputOptions& options)
      : path_(path), options_(options), file_(path), points_(file_) {
    if (options.read_volumes && !points_.has("volume_id")) {
      file_.refuse("/spacepoints/volume_id",
                   "is missing; the option volumes is for TrackML input, which has that column");
    }
    if (!points_.has("particle_id") || !file_.has("/particles")) return;
    particles_.emplace(file_);
    if (particles_->events() != points_.events()) {
      file_.refuse("/particles/offsets", core::concat("has ", particles_->events(),
                                                      " events, but /spacepoints has ", events()));
    }
  }

  std::int64_t events() const override { return points_.events(); }
  bool has_ids() const override { return points_.has("id"); }
  bool has_truth() const override { return particles_.has_value(); }
  std::vector<fs::path> files() const override { return file_.files(); }

  std::int64_t estimated_rows(std::int64_t event) override {
    const std::int64_t rows =
        std::max(points_.rows_of(event), particles_ ? particles_->rows_of(event) : 0);
    if (rows > options_.max_rows)
      refuse_rows(core::concat(path_.string(), ": event ", event), options_);
    return rows;
  }

  seeding::Events read(std::int64_t first_event, std::int64_t count) override {
    for (std::int64_t event = first_event; event < first_event + count; ++event)
      estimated_rows(event);
    seeding::Events batch{points_.read(first_event, count), {}};
    if (particles_) batch.particles = particles_->read(first_event, count);
    for (const auto& [name, column] : {std::pair{"variance_r", &batch.points.variance_r},
                                       std::pair{"variance_z", &batch.points.variance_z}}) {
      const auto bad = std::find_if(column->begin(), column->end(), [](float v) { return v < 0; });
      if (bad == column->end()) continue;
      points_.refuse(name, first_event, bad - column->begin(), core::concat(*bad, " is negative"));
    }
    return batch;
  }

 private:
  fs::path path_;
  SeedingInputOptions options_;
  Hdf5Reader file_;
  TableReader<seeding::SpacePoints> points_;
  std::optional<TableReader<seeding::Particles>> particles_;
};

}  // namespace

std::unique_ptr<SeedingInput> SeedingInput::open(const fs::path& path,
                                                 const SeedingInputOptions& options) {
  if (is_hdf5_input(path)) return std::make_unique<Hdf5Input>(path, options);
  return open_seeding_csv(path, options);
}

}  // namespace dekko::io
