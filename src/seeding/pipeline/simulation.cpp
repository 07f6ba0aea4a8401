#include "dekko/seeding/simulate.hpp"
#include "run/event_pipeline.hpp"

namespace dekko::seeding {
namespace {

class Collisions final : public run::EventSimulator<SimulationOptions> {
 public:
  Collisions() : EventSimulator("this pile-up") {}

  std::string name() const override { return "simulate seeding"; }
  std::string description() const override {
    return "Collisions in a detector of pixels and strips";
  }

  Arrays make(run::ItemRange range) const override {
    Events events = simulate(options_, range.first, range.count);
    Arrays made;
    made.add_table(std::move(events.points));
    made.add_table(std::move(events.particles));
    return made;
  }

 private:
  /// A particle leaves about six points, and three more in the strips.
  std::int64_t event_bytes() const override {
    const double particles = 1. * options_.pile_up * options_.particles_per_collision;
    const double particle_bytes = options_.strips ? 3000 : 900;
    return static_cast<std::int64_t>(100 +
                                     particle_bytes * particles * (1 + options_.noise_fraction));
  }
  std::string summary() override {
    return run::counted(rows_["spacepoints"], "point") + " from " +
           run::counted(rows_["particles"], "particle");
  }
};

}  // namespace

std::unique_ptr<run::Pipeline> simulation() { return std::make_unique<Collisions>(); }

}  // namespace dekko::seeding
