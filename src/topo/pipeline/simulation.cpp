#include "dekko/topo/simulate.hpp"
#include "run/event_pipeline.hpp"
#include "topo/files/geometry_arrays.hpp"

namespace dekko::topo {
namespace {

class Showers final : public run::EventSimulator<SimulationOptions> {
 public:
  Showers() : EventSimulator("this n-phi") {}

  std::string name() const override { return "simulate topo"; }
  std::string description() const override { return "Showers, jets and pile-up in a calorimeter"; }

  Arrays make(run::ItemRange range) const override {
    Events events = simulator_->events(range.first, range.count);
    Arrays made;
    made.add_table(std::move(events.cells));
    made.add_table(std::move(events.truth));
    return made;
  }

  /// A file gets the grid, which is small, and memory the cells, which a user can look at.
  Arrays finish() override {
    if (setting().output.empty()) return geometry_arrays(simulator_->geometry());
    Arrays grid = layout_arrays(simulator_->samplings(), simulator_->front());
    grid.add_table(simulator_->grid());
    return grid;
  }

 private:
  void set_up() override { simulator_ = std::make_unique<topo::Simulator>(options_); }
  /// A cell takes about 80 bytes.
  std::int64_t event_bytes() const override { return 80 * simulator_->cells(); }
  std::string summary() override {
    return run::counted(rows_["cells"], "reading") + " of " +
           run::counted(simulator_->cells(), "cell");
  }

  std::unique_ptr<topo::Simulator> simulator_;
};

}  // namespace

std::unique_ptr<run::Pipeline> simulation() { return std::make_unique<Showers>(); }

}  // namespace dekko::topo
