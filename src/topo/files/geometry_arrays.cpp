#include "topo/files/geometry_arrays.hpp"

#include "core/text.hpp"

namespace dekko::topo {

std::vector<Sampling> samplings_of(const std::vector<std::string>& names,
                                   const std::optional<std::vector<std::string>>& calorimeters,
                                   const std::optional<std::vector<std::uint8_t>>& roles) {
  const auto parts = calorimeters.value_or(std::vector<std::string>(names.size(), "calorimeter"));
  if (parts.size() != names.size() || (roles && roles->size() != names.size())) {
    core::refuse("/geometry/samplings/",
                 parts.size() != names.size() ? "calorimeter" : "split_role",
                 ": must have as many rows as name, which has ", names.size());
  }
  std::vector<Sampling> samplings;
  for (std::size_t row = 0; row < names.size(); ++row) {
    const int role = roles ? (*roles)[row] : 1;
    if (role > 2) core::refuse("/geometry/samplings/split_role, row ", row, ": must be 0, 1 or 2");
    samplings.push_back({names[row], parts[row], SplitRole{role}});
  }
  return samplings;
}

Arrays layout_arrays(const std::vector<Sampling>& samplings, const Vectors<Front>& front) {
  std::vector<std::string> names, calorimeters;
  Vectors<SplitRoles> roles;
  for (const Sampling& sampling : samplings) {
    names.push_back(sampling.name);
    calorimeters.push_back(sampling.calorimeter);
    roles.split_role.push_back(static_cast<std::uint8_t>(sampling.split_role));
  }
  Arrays arrays{Array::of_texts("geometry/samplings/name", names),
                Array::of_texts("geometry/samplings/calorimeter", calorimeters)};
  arrays.add_table(std::move(roles));
  if (!front.r.empty()) arrays.add_table(front);
  return arrays;
}

Arrays geometry_arrays(Geometry geometry) {
  Arrays arrays = layout_arrays(geometry.samplings, geometry.front);
  if (geometry.samplings.empty()) arrays.take("geometry/samplings");
  if (geometry.surveyed_hits > 0) arrays.add_table(Vectors<SurveySize>{{geometry.surveyed_hits}});
  arrays.add_table(std::move(geometry.cells));
  arrays.add_table(std::move(geometry.sizes));
  if (geometry.links.events() > 0) arrays.add_table(std::move(geometry.links));
  if (geometry.noise.events() > 0) arrays.add_table(std::move(geometry.noise));
  return arrays;
}

}  // namespace dekko::topo
