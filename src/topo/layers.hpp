/// Cells with sizes, as layers of rectangles.
#pragma once

#include "dekko/topo/geometry.hpp"
#include "topo/box_tree.hpp"

namespace dekko::topo {

/// The coordinates in which a cell is a rectangle. Axis 1 is phi, or y.
enum class Coordinates { eta_phi, theta_phi, z_phi, x_y };

struct CellLayer {
  Coordinates coordinates;
  std::vector<Box> boxes;
  double pitch = 0;  ///< A usual cell's width, in mm.

  bool is_projective() const { return coordinates < Coordinates::z_phi; }
};

/// Whether the cells have sizes both round the beam and in x and y.
bool has_two_kinds_of_size(const Vectors<CellSizes>& sizes);

/// The distance between two boxes' edges on one axis, in the smaller one's size: 0 if they touch,
/// and -1 or less if one covers the other.
inline double gap_between(const Box& a, const Box& b, int axis, double shift = 0) {
  const double distance = std::abs(a.centre[axis] - (b.centre[axis] + shift));
  return (distance - (double{a.size[axis]} + b.size[axis]) / 2) /
         std::min(a.size[axis], b.size[axis]);
}

/// A sampling whose cells lie behind one another makes several layers, and samplings that share a
/// plane or a cylinder make one. Throws InputError for a cell without a size.
std::vector<CellLayer> layers_of(const Geometry& geometry);

}  // namespace dekko::topo
