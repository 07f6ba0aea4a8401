#include "seeding/point_checks.hpp"

#include "core/text.hpp"

namespace dekko::seeding {

std::string_view cause_of(TimeFault fault) {
  if (fault == TimeFault::missing)
    return "is no time; set allow-missing-times if some points have none";
  return fault == TimeFault::infinite ? "is not finite" : "is not a finite number > 0";
}

void check_absent_column(const SeedOptions& options, std::string_view name) {
  if (name == "volume_id" && !options.volumes.empty()) {
    core::refuse("the option volumes needs the column volume_id, as in TrackML input");
  }
  if (is_strip_column(name) && options.strips)
    core::refuse("the option strips needs the column ", name);
  if (!has_time_cuts(options)) return;
  if (name == "t") core::refuse("the time cuts need the column t");
  if (name == "variance_t" && !options.variance_t) {
    core::refuse("the time cuts need the column variance_t or the option variance-t");
  }
}

}  // namespace dekko::seeding
