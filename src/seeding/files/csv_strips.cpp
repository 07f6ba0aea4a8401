#include "seeding/files/csv_strips.hpp"

#include "seeding/point_checks.hpp"

namespace dekko::io {
namespace {

/// In the order of strip_columns, and in lower case as the reader has them.
constexpr std::array<std::string_view, 4> acts_vectors{
    "sp_topstripcenterposition_", "sp_topstripdirection_", "sp_bottomstripdirection_",
    "sp_stripcenterdistance_"};

bool has_names_of_acts(const CsvReader& csv) {
  return csv.find("sp_topstripdirection_0").has_value();
}

}  // namespace

bool CsvStrips::are_in(const CsvReader& csv) {
  return has_names_of_acts(csv) || csv.find("outer_strip_x");
}

CsvStrips::CsvStrips(const CsvReader& csv) {
  if (!are_in(csv)) {
    core::refuse(csv.path(),
                 ": the header has no column outer_strip_x or sp_topStripDirection_0; "
                 "the option strips needs the strips of each point");
  }
  const bool of_acts = has_names_of_acts(csv);
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    fields_[i] = of_acts ? csv.column(core::concat(acts_vectors[i / 3], i % 3))
                         : csv.column(seeding::strip_columns[i]);
  }
  if (!of_acts) return;
  outer_length_ = csv.column("sp_tophalfstriplength");
  inner_length_ = csv.column("sp_bottomhalfstriplength");
}

void CsvStrips::read_row(CsvReader& csv, HostTable<seeding::SpacePoints>& points) const {
  const auto read = [&](std::size_t first, std::optional<std::size_t> length, auto& x, auto& y,
                        auto& z) {
    const float scale = length ? csv.real(*length) : 1;
    if (scale < 0) csv.refuse_field(*length, "is negative");
    x.push_back(csv.real(fields_[first]) * scale);
    y.push_back(csv.real(fields_[first + 1]) * scale);
    z.push_back(csv.real(fields_[first + 2]) * scale);
  };
  read(0, {}, points.strip_center_x, points.strip_center_y, points.strip_center_z);
  read(3, outer_length_, points.outer_strip_x, points.outer_strip_y, points.outer_strip_z);
  read(6, inner_length_, points.inner_strip_x, points.inner_strip_y, points.inner_strip_z);
  read(9, {}, points.strip_separation_x, points.strip_separation_y, points.strip_separation_z);
}

}  // namespace dekko::io
