#include "dekko/bragg/options.hpp"

#include "core/text.hpp"

namespace dekko::bragg {

void validate(IntegrateOptions options) {
  for (const Option& option : options.describe()) option.check();
  if (!(options.r1 <= options.r2 && options.r2 < options.r3)) {
    core::refuse("the radii must satisfy r1 <= r2 < r3, got ", options.r1, ", ", options.r2, ", ",
                 options.r3);
  }
  if (options.max_radius < options.r1) {
    core::refuse("max-radius must be at least r1 = ", options.r1, ", got ", options.max_radius);
  }
}

void validate(PredictOptions options) {
  for (const Option& option : options.describe()) option.check();
  if (options.d_max > 0 && options.d_min >= options.d_max) {
    core::refuse("d-min must be below d-max = ", options.d_max, ", got ", options.d_min);
  }
}

void validate(ModelOptions options) {
  for (const Option& option : options.describe()) option.check();
  const std::vector<double>& normal = options.polarization_normal;
  if (!normal.empty() && (normal.size() != 3 || normal == std::vector<double>(3))) {
    core::refuse("polarization-normal must be 3 numbers, not all 0, got ", core::join(normal, ","));
  }
}

}  // namespace dekko::bragg
