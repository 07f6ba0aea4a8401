#include "dekko/topo/geometry.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "topo/angles.hpp"
#include "topo/geometry_checks.hpp"

namespace dekko::topo {
namespace {

using core::refuse;

void check_samplings(const std::vector<Sampling>& samplings) {
  std::set<std::string> names;
  for (std::size_t row = 0; row < samplings.size(); ++row) {
    if (!names.insert(samplings[row].name).second) {
      refuse("/geometry/samplings/name, row ", row, ": ", core::quote(samplings[row].name),
             " is repeated");
    }
  }
}

void check_ids(const Vectors<GeometryCells>& cells) {
  const std::vector<std::uint64_t>& id = cells.id;
  if (std::adjacent_find(id.begin(), id.end(), std::greater_equal<>()) == id.end()) return;
  std::vector<int> order(id.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return id[a] < id[b]; });
  const auto same =
      std::adjacent_find(order.begin(), order.end(), [&](int a, int b) { return id[a] == id[b]; });
  if (same != order.end()) refuse_row(cells, "id", same[1], id[*same], " repeats row ", *same);
}

void check_links(const HostTable<Links>& links, std::int64_t cells) {
  if (links.events() == 0) {
    refuse("/", links.group, ": is missing; give the cells sizes, or give the option reach");
  }
  if (links.events() != cells) {
    refuse("/", links.group, "/offsets: has ", links.offsets.size(), " entries, but ", cells,
           " cells need ", cells + 1);
  }
  const std::int64_t rows = std::ssize(links.cell);
  if (rows > Geometry::max_rows) {
    refuse("/", links.group, ": has ", rows, " links; the limit is ", Geometry::max_rows);
  }
  check_lengths(links, rows);
  if (links.offsets[0] != 0 || links.rows() != rows ||
      !std::is_sorted(links.offsets.begin(), links.offsets.end())) {
    refuse("/", links.group, "/offsets: must rise from 0 to the ", rows, " rows");
  }
  std::vector<int> last_source(cells, -1);
  for (int from = 0; from < cells; ++from) {
    for (std::int64_t row = links.offsets[from]; row < links.offsets[from + 1]; ++row) {
      const int to = links.cell[row];
      if (to < 0 || to >= cells) {
        refuse_row(links, "cell", row, to, " is out of range; there are ", cells, " cells");
      }
      if (to == from) refuse_row(links, "cell", row, "cell ", from, " links to itself");
      if (last_source[to] == from) {
        refuse_row(links, "cell", row, "the link from cell ", from, " to ", to, " is repeated");
      }
      last_source[to] = from;
    }
  }
}

void check_noise(const HostTable<Noise>& noise, std::int64_t cells) {
  const std::int64_t gains = noise.events();
  if (gains < 1)
    refuse("/", noise.group, ": is missing or has no gain; the option noise stands in for it");
  for (std::int64_t gain = 0; gain <= gains; ++gain) {
    if (noise.offsets[gain] != gain * cells) {
      refuse_row(noise, "offsets", gain, "is ", noise.offsets[gain], ", but each gain has the ",
                 cells, " cells");
    }
  }
  if (noise.rows() > Geometry::max_rows) {
    refuse("/", noise.group, ": has ", noise.rows(), " rows; the limit is ", Geometry::max_rows);
  }
  check_lengths(noise, noise.rows());
  check_finite(noise, "offset", noise.offset);
}

}  // namespace

void check_cells(const Geometry& geometry) {
  const std::int64_t cells = geometry.size();
  check_lengths(geometry.cells, cells);
  check_lengths(geometry.sizes, cells);
  if (cells < 1 || cells > Geometry::max_cells) {
    refuse("/geometry/cells: must have from 1 to ", Geometry::max_cells, " rows, but has ", cells);
  }
  check_finite(geometry.cells);
  check_finite(geometry.cells, "volume", geometry.cells.volume);
}

void validate(const Geometry& geometry) {
  const std::int64_t cells = geometry.size();
  check_samplings(geometry.samplings);
  check_cells(geometry);
  const Vectors<GeometryCells>& own = geometry.cells;
  if (own.id.empty() || own.sampling.empty() || own.volume.empty() || own.flags.empty()) {
    refuse("/geometry/cells: lacks id, sampling, volume or flags; topo::complete fills them in");
  }
  check_samplings_of(geometry.cells, std::ssize(geometry.samplings));
  check_ids(geometry.cells);
  check_links(geometry.links, cells);
  check_angles(geometry);
  check_noise(geometry.noise, cells);
  check_lengths(geometry.front, std::ssize(geometry.front.r));
  const Vectors<Front>& front = geometry.front;
  for (std::int64_t row = 0; row < std::ssize(front.r); ++row) {
    // An infinite range of eta is a fair way to say "all the rest".
    if (!std::isfinite(front.r[row]) || !std::isfinite(front.z[row]) ||
        std::isnan(front.eta_min[row]) || std::isnan(front.eta_max[row])) {
      refuse_row(front, "", row, "is not finite");
    }
  }
}

}  // namespace dekko::topo
