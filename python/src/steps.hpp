/// Everything that Python can call: each area's algorithm, reader and simulator.
#pragma once

#include <filesystem>
#include <set>

#include "arrays.hpp"

namespace dekko::python {

/// Lists a call's arrays when asked, and keeps them alive.
using Result = std::function<Arrays()>;

inline Result result_of(Arrays arrays) {
  return [held = std::make_shared<Arrays>(std::move(arrays))] { return *held; };
}

/// Its options are set first. All else runs within `with_kokkos`.
class Step {
 public:
  virtual ~Step() = default;

  virtual std::vector<Option> options() = 0;
  virtual Schema schema() const { return {}; }
  /// Once, with what does not change from call to call, such as a geometry.
  virtual void set_up(const Arrays& /*fixed*/) {}
  /// The number of the next call's first frame, for a step that counts its frames.
  virtual void set_next_frame(std::int64_t /*number*/) {}
  /// The options with which a new step would go on as this one does.
  virtual std::map<std::string, OptionScalar> state() const { return {}; }
  /// Has finished on the device when it returns.
  virtual Result run(const Arrays& input) = 0;

  std::filesystem::path path;   ///< For a reader.
  std::set<std::string> given;  ///< The options that the user set.
  std::vector<std::string> warnings;
  /// Options whose values the step has chosen for its latest call.
  std::map<std::string, OptionScalar> chosen;
};

/// Null for an unknown name.
std::unique_ptr<Step> algorithm_named(std::string_view name);
std::unique_ptr<Step> source_named(std::string_view name);

}  // namespace dekko::python
