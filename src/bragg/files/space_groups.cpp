#include "bragg/files/space_groups.hpp"

#include <gemmi/symmetry.hpp>
#include <memory>

#include "bragg/geometry.hpp"
#include "core/text.hpp"

namespace dekko::io {

void set_space_group(bragg::Crystal& crystal, const std::string& hall_symbol) {
  std::shared_ptr<const gemmi::GroupOps> group;
  try {
    // No symbol has a longer number, and gemmi's arithmetic would overflow.
    const auto three_digits =
        std::search_n(hall_symbol.begin(), hall_symbol.end(), 3, 0,
                      [](unsigned char c, int) { return std::isdigit(c) != 0; });
    if (hall_symbol.size() > 100 || three_digits != hall_symbol.end())
      throw std::runtime_error("too long");
    group = std::make_shared<gemmi::GroupOps>(gemmi::symops_from_hall(hall_symbol.c_str()));
  } catch (const std::runtime_error&) {
    core::refuse(core::quote(hall_symbol), " is not a Hall symbol");
  }
  crystal.hall_symbol = hall_symbol;
  crystal.is_absent = [group](const bragg::Miller& hkl) {
    return group->is_systematically_absent(hkl);
  };
}

void set_space_group(bragg::Crystal& crystal, int number) {
  const gemmi::SpaceGroup* group =
      number >= 1 && number <= 230 ? gemmi::find_spacegroup_by_number(number) : nullptr;
  if (group == nullptr) core::refuse("there is no space group ", number);
  // A rhombohedral group has hexagonal axes unless c leans towards a.
  const bragg::Matrix3 cell = bragg::as_eigen(crystal.cell);
  if (group->ext == 'H' &&
      std::abs(cell.row(0).normalized().dot(cell.row(2).normalized())) > 0.02) {
    group = gemmi::find_spacegroup_by_name(core::concat(group->hm, ":R"));
  }
  set_space_group(crystal, group->hall);
}

}  // namespace dekko::io
