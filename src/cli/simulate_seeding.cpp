#include "cli/event_simulation.hpp"
#include "dekko/seeding/simulate.hpp"

namespace dekko::cli {
namespace {

class Collisions {
 public:
  using Options = seeding::SimulationOptions;
  using Events = seeding::Events;
  static constexpr const char* name = "seeding";
  static constexpr const char* description = "Collisions in a pixel detector";
  static constexpr const char* size_option = "this pile-up";

  explicit Collisions(const Options& options) : options_(options) {}

  /// A particle leaves about six points, of 150 bytes each.
  std::int64_t event_bytes() const {
    const double particles = 1. * options_.pile_up * options_.particles_per_collision;
    return static_cast<std::int64_t>(100 + 900 * particles * (1 + options_.noise_fraction));
  }
  Events events(std::int64_t first, std::int64_t count) const {
    return seeding::simulate(options_, first, count);
  }
  static auto tables(auto& made) { return std::tie(made.points, made.particles); }

  void count(const Events& made) {
    points_ += made.points.rows();
    particles_ += made.particles.rows();
  }
  std::string summary(std::int64_t /*events*/) const {
    return counted(points_, "point") + " from " + counted(particles_, "particle");
  }

 private:
  Options options_;
  std::int64_t points_ = 0;
  std::int64_t particles_ = 0;
};

}  // namespace

std::unique_ptr<Command> simulate_seeding_command() {
  return std::make_unique<EventSimulation<Collisions>>();
}

}  // namespace dekko::cli
