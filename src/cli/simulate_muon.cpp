#include "cli/event_simulation.hpp"
#include "dekko/muon/simulate.hpp"

namespace dekko::cli {
namespace {

class Crossings {
 public:
  using Options = muon::SimulationOptions;
  using Events = muon::Events;
  static constexpr const char* name = "muon";
  static constexpr const char* description = "Muons in drift-tube and strip chambers";
  static constexpr const char* size_option = "these buckets";

  explicit Crossings(const Options& options) : options_(options) {}

  /// A point takes about 500 bytes.
  std::int64_t event_bytes() const {
    return static_cast<std::int64_t>(100 + 500 * muon::expected_points(options_));
  }
  Events events(std::int64_t first, std::int64_t count) const {
    return muon::simulate(options_, first, count);
  }
  static auto tables(auto& made) { return std::tie(made.points, made.buckets, made.truth); }

  void count(const Events& made) {
    points_ += made.points.rows();
    muons_ += made.truth.rows();
  }
  std::string summary(std::int64_t events) const {
    return core::concat(counted(points_, "point"), " from ", counted(muons_, "muon"), " in ",
                        counted(events * options_.buckets, "bucket"));
  }

 private:
  Options options_;
  std::int64_t points_ = 0;
  std::int64_t muons_ = 0;
};

}  // namespace

std::unique_ptr<Command> simulate_muon_command() {
  return std::make_unique<EventSimulation<Crossings>>();
}

}  // namespace dekko::cli
