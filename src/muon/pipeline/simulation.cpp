#include "dekko/muon/simulate.hpp"
#include "run/event_pipeline.hpp"

namespace dekko::muon {
namespace {

class Crossings final : public run::EventSimulator<SimulationOptions> {
 public:
  Crossings() : EventSimulator("these buckets") {}

  std::string name() const override { return "simulate muon"; }
  std::string description() const override { return "Muons in drift-tube and strip chambers"; }

  Arrays make(run::ItemRange range) const override {
    Events events = simulate(options_, range.first, range.count);
    Arrays made;
    made.add_table(std::move(events.points));
    made.add_table(std::move(events.buckets));
    made.add_table(std::move(events.truth));
    return made;
  }

 private:
  /// A point takes about 500 bytes.
  std::int64_t event_bytes() const override {
    return static_cast<std::int64_t>(100 + 500 * expected_points(options_));
  }
  std::string summary() override {
    return core::concat(run::counted(rows_["space_points"], "point"), " from ",
                        run::counted(rows_["truth"], "muon"), " in ",
                        run::counted(rows_["buckets"], "bucket"));
  }
};

}  // namespace

std::unique_ptr<run::Pipeline> simulation() { return std::make_unique<Crossings>(); }

}  // namespace dekko::muon
