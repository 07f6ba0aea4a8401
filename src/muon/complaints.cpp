#include <cmath>

#include "core/text.hpp"
#include "dekko/core/staged.hpp"
#include "muon/hit.hpp"

namespace dekko::muon {

template <class Points>
std::optional<Complaint> check_point(const Points& points, std::int64_t row, const Cuts& cuts) {
  using core::concat;
  const SpacePoint point = point_at(points, row, !points.time.empty());
  const auto not_positive = [](double variance) {
    return concat("the variance must be positive, got ", variance);
  };
  Measurement unused;
  switch (measure(point, cuts, unused)) {
    case Fault::none:
      return std::nullopt;
    case Fault::technology:
      return Complaint{
          "muon_id", concat("technology ", static_cast<int>(point.id.technology), " is undefined")};
    case Fault::direction:
      return Complaint{"direction_x", "the direction has no length"};
    case Fault::to_next:
      return Complaint{"to_next_x", "the direction to the next sensor has no length"};
    case Fault::parallel:
      return Complaint{"to_next_x", "the direction to the next sensor is parallel to the sensor"};
    case Fault::frame:
      return Complaint{"direction_x", "a wire must run along x; is this the chamber's frame?"};
    case Fault::variance_eta:
      return Complaint{"variance_eta", not_positive(point.variances.eta) +
                                           (point.id.is_straw() ? "; set extra-sigma" : "")};
    case Fault::variance_phi:
      return Complaint{"variance_phi", not_positive(point.variances.phi)};
    case Fault::variance_time:
      return Complaint{"variance_time", not_positive(point.variances.time)};
    case Fault::not_finite:
      break;
  }
  std::optional<Complaint> first;
  points.each_column(
      [&](const ColumnInfo& info, const auto& column) {
        if (first || column.empty() || std::isfinite(column[row])) return;
        if (!info.name.starts_with("normal")) first = Complaint{info.name, "is not finite"};
      },
      points);
  return first;
}

template std::optional<Complaint> check_point(const HostTable<SpacePoints>&, std::int64_t,
                                              const Cuts&);
template std::optional<Complaint> check_point(const StagedTable<SpacePoints>&, std::int64_t,
                                              const Cuts&);

std::optional<Complaint> check_bucket(std::int64_t start, std::int64_t end, std::int64_t points,
                                      const Cuts& cuts) {
  using core::concat;
  if (start < 0) return Complaint{"start", concat(start, " is negative")};
  if (start > end) return Complaint{"start", concat(start, " lies after the end, ", end)};
  if (end > points) {
    return Complaint{"end", concat(end, " lies beyond the event's ", points, " points")};
  }
  if (end - start <= cuts.max_bucket_size) return std::nullopt;
  return Complaint{"end",
                   concat("the bucket has ", end - start, " points, more than max-bucket-size (",
                          cuts.max_bucket_size, ")")};
}

}  // namespace dekko::muon
