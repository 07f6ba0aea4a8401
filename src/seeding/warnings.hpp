/// What a user is told whose cuts defeat their purpose.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "dekko/seeding/columns.hpp"
#include "dekko/seeding/options.hpp"

namespace dekko::seeding {

/// Storage that holds each column's sum.
struct Totals {
  template <class T>
  using Array = T;
};

/// If the funnel runs dry before any triplet can be tested.
std::optional<std::string> funnel_warning(const Funnel<Totals>& funnel);

/// If another limit overrides a max-seeds-per-spm that is among the `given` options.
std::optional<std::string> limit_warning(const SeedOptions& options,
                                         const std::set<std::string>& given);

}  // namespace dekko::seeding
