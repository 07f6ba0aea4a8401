#include "cli/event_simulation.hpp"
#include "dekko/io/topo_files.hpp"
#include "dekko/topo/simulate.hpp"

namespace dekko::cli {
namespace {

class Showers {
 public:
  using Options = topo::SimulationOptions;
  using Events = topo::Events;
  static constexpr const char* name = "topo";
  static constexpr const char* description = "Showers, jets and pile-up in a calorimeter";
  static constexpr const char* size_option = "this n-phi";

  explicit Showers(const Options& options) : simulator_(options) {}

  /// A cell takes about 80 bytes.
  std::int64_t event_bytes() const { return 80 * simulator_.cells(); }
  Events events(std::int64_t first, std::int64_t count) const {
    return simulator_.events(first, count);
  }
  static auto tables(auto& made) { return std::tie(made.cells, made.truth); }

  void finish(io::Hdf5Writer& output) const {
    io::write_grid(output, simulator_.samplings(), simulator_.grid(), simulator_.front());
  }

  void count(const Events& made) { rows_ += made.cells.rows(); }
  std::string summary(std::int64_t /*events*/) const {
    return counted(rows_, "reading") + " of " + counted(simulator_.cells(), "cell");
  }

 private:
  topo::Simulator simulator_;
  std::int64_t rows_ = 0;
};

}  // namespace

std::unique_ptr<Command> simulate_topo_command() {
  return std::make_unique<EventSimulation<Showers>>();
}

}  // namespace dekko::cli
