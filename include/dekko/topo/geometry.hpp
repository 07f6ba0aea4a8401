/// A calorimeter's cells, links and noise, in host memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dekko/core/columns.hpp"
#include "dekko/core/option.hpp"

namespace dekko::topo {

/// Bits of a cell's `flags`.
namespace flag {
inline constexpr int presampler = 1;
inline constexpr int forward = 2;
inline constexpr int crosstalk = 4;
inline constexpr int time_unusable = 8;
inline constexpr int electromagnetic = 16;
}  // namespace flag

/// Bits of a link's `kind`.
namespace kind {
inline constexpr int previous_phi = 0x1;
inline constexpr int next_phi = 0x2;
inline constexpr int previous_eta = 0x4;
inline constexpr int next_eta = 0x8;
inline constexpr int corner = 0x10;
inline constexpr int previous_sampling = 0x20;
inline constexpr int next_sampling = 0x40;
inline constexpr int previous_calorimeter = 0x400;
inline constexpr int next_calorimeter = 0x800;
}  // namespace kind

enum class SplitRole { none, primary, secondary };

/// One depth layer of one detector part.
struct Sampling {
  std::string name;
  std::string calorimeter;
  SplitRole split_role = SplitRole::primary;
};

// clang-format off
#define DEKKO_GEOMETRY_CELL_COLUMNS(COLUMN) \
  COLUMN(std::uint64_t, id, optional, "", "Any label, unique; by default the index") \
  COLUMN(std::int32_t, sampling, optional, "", "Row of the samplings; without that table, any number") \
  COLUMN(float, x, required, "mm", "Position") \
  COLUMN(float, y, required, "mm", "Position") \
  COLUMN(float, z, required, "mm", "Position along the beam") \
  COLUMN(float, eta, optional, "", "Pseudorapidity, within 0.1 of the position's, which is the default") \
  COLUMN(float, phi, optional, "rad", "Azimuth, likewise") \
  COLUMN(float, volume, optional, "mm^3", "For the energy density; 0 if unknown") \
  COLUMN(std::uint8_t, flags, optional, "", \
         "Bits: 1 presampler, 2 forward, 4 prone to crosstalk, 8 time unusable, 16 electromagnetic")

#define DEKKO_CELL_SIZE_COLUMNS(COLUMN) \
  COLUMN(float, dx, optional, "mm", "Full width in x, of a cell in a wall across the beam") \
  COLUMN(float, dy, optional, "mm", "The same in y") \
  COLUMN(float, dz, optional, "mm", "Full width along the beam, with dphi") \
  COLUMN(float, deta, optional, "", "Full width in eta, with dphi") \
  COLUMN(float, dtheta, optional, "rad", "Full width in polar angle, with dphi") \
  COLUMN(float, dphi, optional, "rad", "Full width in azimuth")

#define DEKKO_LINK_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, cell, required, "", "Where the link ends; its reverse need not exist") \
  COLUMN(std::uint16_t, kind, optional, "", \
         "Bits for previous and next: 0x1, 0x2 in phi; 0x4, 0x8 in eta; 0x20, 0x40 sampling; " \
         "0x80, 0x100 sub-detector; 0x400, 0x800 calorimeter. Corners: 0x10 in the layer, " \
         "0x200 in depth. If 0 or absent, it follows from the two cells' samplings")

#define DEKKO_NOISE_COLUMNS(COLUMN) \
  COLUMN(float, sigma, required, "MeV", "Width of the noise") \
  COLUMN(float, sigma1, optional, "MeV", "Width of the first of two Gaussians; 0 for one") \
  COLUMN(float, sigma2, optional, "MeV", "Width of the second") \
  COLUMN(float, ratio, optional, "", "Height of the second over that of the first") \
  COLUMN(float, pileup, optional, "MeV", "Added in quadrature to two-Gaussian noise") \
  COLUMN(float, offset, optional, "MeV", "Taken from the energy for the significance alone")

#define DEKKO_FRONT_COLUMNS(COLUMN) \
  COLUMN(float, eta_min, required, "", "The row applies from here") \
  COLUMN(float, eta_max, required, "", "To below here") \
  COLUMN(float, r, required, "mm", "Radius of a cylinder, or 0") \
  COLUMN(float, z, required, "mm", "Position of a plane, where r is 0")

#define DEKKO_BLOCK_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, sampling, required, "", "Row of the samplings") \
  COLUMN(std::int32_t, layer, required, "", "Rises with depth; only the order of the numbers matters") \
  COLUMN(double, eta_min, required, "", "Lower edge") \
  COLUMN(double, eta_max, required, "", "Upper edge") \
  COLUMN(std::int32_t, n_eta, required, "", "Bins in eta") \
  COLUMN(std::int32_t, n_phi, required, "", "Bins round the circle; at least 3") \
  COLUMN(double, r, required, "mm", "Radius of a barrel block, or 0") \
  COLUMN(double, z, required, "mm", "Signed position of an end-cap block, where r is 0") \
  COLUMN(double, thickness, required, "mm", "For the volumes") \
  COLUMN(double, sigma, required, "MeV", "Noise of each cell") \
  COLUMN(std::uint8_t, flags, required, "", "Of each cell")

#define DEKKO_GEOMETRY_OPTIONS(OPTION) \
  OPTION(std::vector<std::string>, noise, {}, "MeV", valid::any, \
         "The noise, in place of the geometry's: one value, one for each sampling, or NAME=VALUE") \
  OPTION(std::optional<double>, reach, {}, "mm", valid::positive, \
         "In place of other links, link cells that are at most this far apart in each of x, y and z") \
  OPTION(double, gap, 0.75, "", valid::between(0, 100), \
         "Cells with sizes touch across a gap of less than this many times the smaller size")
// clang-format on

DEKKO_DECLARE_COLUMNS(GeometryCells, "geometry/cells", one_per_event, DEKKO_GEOMETRY_CELL_COLUMNS);
/// Row for row with GeometryCells.
DEKKO_DECLARE_COLUMNS(CellSizes, "geometry/cells", one_per_event, DEKKO_CELL_SIZE_COLUMNS);
DEKKO_DECLARE_COLUMNS(Links, "geometry/neighbours", many_per_event, DEKKO_LINK_COLUMNS);
DEKKO_DECLARE_COLUMNS(Noise, "geometry/noise", many_per_event, DEKKO_NOISE_COLUMNS);
DEKKO_DECLARE_COLUMNS(Front, "geometry/front", one_per_event, DEKKO_FRONT_COLUMNS);
DEKKO_DECLARE_COLUMNS(Blocks, "geometry/grid", one_per_event, DEKKO_BLOCK_COLUMNS);

/// Columns of equal length, without offsets.
template <template <class> class Columns>
using Vectors = Columns<detail::VectorStorage>;

struct Geometry {
  static constexpr std::int64_t max_cells = std::int64_t{1} << 27;
  /// Most links, and most rows of noise.
  static constexpr std::int64_t max_rows = (std::int64_t{1} << 31) - 1024;

  std::vector<Sampling> samplings;
  Vectors<GeometryCells> cells;
  HostTable<Links> links;         ///< `offsets` delimits each cell's outgoing links.
  HostTable<Noise> noise;         ///< `offsets` delimits the gains, each with a row for every cell.
  Vectors<Front> front;           ///< May be empty.
  Vectors<CellSizes> sizes = {};  ///< For `complete`.
  /// Unless 0, the cells are only those of this many hits, and so isolation is left at 0.
  std::int64_t surveyed_hits = 0;

  std::int64_t size() const { return static_cast<std::int64_t>(cells.x.size()); }
};

struct GeometryOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_GEOMETRY_OPTIONS)
};

/// Fills in the optional columns of the cells and the samplings. It makes the noise and the links
/// that the options ask for, and links from the sizes if there are no others. Throws InputError,
/// and MemoryLimitError if the tables would take more than `memory_limit` bytes.
void complete(Geometry& geometry, const GeometryOptions& options = {},
              std::int64_t memory_limit = unlimited_memory);

/// Throws InputError, naming the table and the row, unless the geometry is complete and sound.
void validate(const Geometry& geometry);
void validate(const GeometryOptions& options);

/// The cells, links and noise of layered blocks of uniform eta-phi bins. Throws InputError for bad
/// blocks, and MemoryLimitError if the tables would take more than `memory_limit` bytes.
Geometry expand_grid(const std::vector<Sampling>& samplings, const Vectors<Blocks>& grid,
                     std::int64_t memory_limit = unlimited_memory);

}  // namespace dekko::topo
