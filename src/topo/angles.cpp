#include "topo/angles.hpp"

#include "topo/geometry_checks.hpp"

namespace dekko::topo {
namespace {

/// Nominal angles differ from those of a cell's centre: by up to 0.03 in ATLAS.
constexpr double angle_tolerance = 0.1;

/// Squared distances of a cell.
struct Distances {
  Distances(const Vectors<GeometryCells>& cells, std::int64_t cell)
      : from_axis(double{cells.x[cell]} * cells.x[cell] + double{cells.y[cell]} * cells.y[cell]),
        from_origin(from_axis + double{cells.z[cell]} * cells.z[cell]) {}

  bool is_on_axis() const { return from_axis <= 1e-12 * from_origin; }

  double from_axis;
  double from_origin;
};

[[noreturn]] void refuse_angle(const Vectors<GeometryCells>& cells, std::string_view column,
                               std::int64_t row, float given, double wanted) {
  refuse_row(cells, column, row, "is ", given, ", but x, y and z give ",
             std::round(1000 * wanted) / 1000, "; correct it, or leave the column out");
}

void check_eta(const Geometry& geometry) {
  const Vectors<GeometryCells>& cells = geometry.cells;
  const double most = std::exp(angle_tolerance);
  for (std::int64_t row = 0; row < std::ssize(cells.eta); ++row) {
    const float eta = cells.eta[row];
    const Distances squared(cells, row);
    if (squared.is_on_axis()) {
      // Programs write infinity, a large number or 0 here. Any other eta shows a false position.
      if (eta == 0 || !(std::abs(eta) < 3)) continue;
    } else {
      const double z = cells.z[row];
      const double factor = std::exp(z < 0 ? -eta : eta) * std::sqrt(squared.from_axis) /
                            (std::sqrt(squared.from_origin) + std::abs(z));
      if ((factor < most && factor * most > 1) || is_near_axis(geometry, row)) continue;
    }
    refuse_angle(cells, "eta", row, eta, pseudorapidity(cells.x[row], cells.y[row], cells.z[row]));
  }
}

void check_phi(const Geometry& geometry) {
  const Vectors<GeometryCells>& cells = geometry.cells;
  const double least = std::cos(angle_tolerance);
  for (std::int64_t row = 0; row < std::ssize(cells.phi); ++row) {
    const float phi = cells.phi[row];
    const double x = cells.x[row];
    const double y = cells.y[row];
    if (x * std::cos(phi) + y * std::sin(phi) > least * std::sqrt(x * x + y * y) ||
        is_near_axis(geometry, row)) {
      continue;
    }
    refuse_angle(cells, "phi", row, phi, core::atan2(y, x));
  }
}

}  // namespace

bool is_near_axis(const Geometry& geometry, std::int64_t cell) {
  // Some linked cell is 1.8 times as far from the axis, in distance and in angle. In a wall of
  // crystals that holds for those at the axis; ATLAS's innermost cells reach 1.5.
  constexpr double factor = 1.8 * 1.8;
  const Distances own(geometry.cells, cell);
  if (own.is_on_axis()) return true;
  if (factor * own.from_axis > own.from_origin) return false;
  const HostTable<Links>& links = geometry.links;
  for (std::int64_t row = links.offsets[cell]; row < links.offsets[cell + 1]; ++row) {
    const Distances other(geometry.cells, links.cell[row]);
    if (other.from_axis >= factor * own.from_axis &&
        other.from_axis * own.from_origin >= factor * own.from_axis * other.from_origin) {
      return true;
    }
  }
  return false;
}

void check_angles(const Geometry& geometry) {
  check_eta(geometry);
  check_phi(geometry);
}

}  // namespace dekko::topo
