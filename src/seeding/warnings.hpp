/// What the program and Python tell a user whose cuts defeat their purpose.
#pragma once

#include <numeric>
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

template <template <class> class Columns>
void add_up(Columns<Totals>& totals, const HostTable<Columns>& table) {
  totals.each_column(
      [](const ColumnInfo&, auto& total, const auto& column) {
        total = std::accumulate(column.begin(), column.end(), total);
      },
      totals, table);
}

/// If the funnel runs dry before any triplet can be tested.
std::optional<std::string> funnel_warning(const Funnel<Totals>& funnel);

/// If another limit overrides a max-seeds-per-spm that is among the `given` options.
std::optional<std::string> limit_warning(const SeedOptions& options,
                                         const std::set<std::string>& given);

}  // namespace dekko::seeding
