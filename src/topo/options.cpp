#include "dekko/topo/options.hpp"

#include "core/text.hpp"

namespace dekko::topo {

void validate(const ClusterOptions& options) {
  ClusterOptions copy = options;
  for (const Option& option : copy.describe()) option.check();
  if (options.seed_threshold < options.grow_threshold ||
      options.grow_threshold < options.terminal_threshold) {
    core::refuse("seed-threshold, grow-threshold and terminal-threshold must not rise, got ",
                 options.seed_threshold, ", ", options.grow_threshold, " and ",
                 options.terminal_threshold);
  }
}

}  // namespace dekko::topo
