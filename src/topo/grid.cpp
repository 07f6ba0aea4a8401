/// Expands layered blocks of eta-phi bins into cells and links.
#include <algorithm>
#include <map>

#include "core/special_functions.hpp"
#include "topo/geometry_checks.hpp"
#include "topo/grid_blocks.hpp"

namespace dekko::topo {
namespace {

enum class Contact { below, overlap, above };

struct Neighbour {
  int bin;
  Contact contact;
};
using Neighbours = std::vector<Neighbour>;

/// The eta bins of a near block that overlap or touch a bin of `from`.
Neighbours eta_neighbours(const Block& from, int bin, const NearBlock& near, double tolerance) {
  const Block& to = *near.block;
  const double low = from.eta_at(bin);
  const double high = from.eta_at(bin + 1);
  const auto bin_at = [&](double eta, int shift) {
    return static_cast<int>(
        std::clamp(std::floor((eta - to.eta_min) / to.width()) + shift, 0., to.n_eta - 1.));
  };
  Neighbours found;
  for (int other = bin_at(low, -2); other <= bin_at(high, 1); ++other) {
    const double other_low = to.eta_at(other);
    const double other_high = to.eta_at(other + 1);
    const auto overlaps_in = [&](EtaRange range) {
      return std::min({high, other_high, range.high}) - std::max({low, other_low, range.low}) >
             tolerance;
    };
    if (from.layer != to.layer) {
      if (std::any_of(near.open.begin(), near.open.end(), overlaps_in)) {
        found.push_back({other, Contact::overlap});
      }
    } else if (&from == &to && other == bin) {
      found.push_back({other, Contact::overlap});
    } else if (std::abs(other_high - low) < widest_crack(from, to)) {
      found.push_back({other, Contact::below});
    } else if (std::abs(other_low - high) < widest_crack(from, to)) {
      found.push_back({other, Contact::above});
    }
  }
  return found;
}

/// The same in phi, counting in steps of which both kinds of bin have a whole number.
Neighbours phi_neighbours(std::int64_t from_bins, std::int64_t bin, std::int64_t to_bins) {
  const std::int64_t low = bin * to_bins;
  const std::int64_t high = low + to_bins;
  Neighbours found;
  for (std::int64_t other = low / from_bins - 1; other <= high / from_bins; ++other) {
    const std::int64_t other_low = other * from_bins;
    const std::int64_t other_high = other_low + from_bins;
    if (other_high < low) continue;
    found.push_back(
        {static_cast<int>((other + to_bins) % to_bins), other_high == low   ? Contact::below
                                                        : other_low == high ? Contact::above
                                                                            : Contact::overlap});
  }
  return found;
}

/// 0 for no link.
int link_kind(const Block& from, const Block& to, Contact eta, Contact phi) {
  if (from.layer != to.layer) {
    if (eta != Contact::overlap || phi != Contact::overlap) return 0;
    const bool deeper = to.layer > from.layer;
    if (*from.calorimeter == *to.calorimeter) {
      return deeper ? kind::next_sampling : kind::previous_sampling;
    }
    return deeper ? kind::next_calorimeter : kind::previous_calorimeter;
  }
  if (eta == Contact::overlap) {
    if (phi == Contact::overlap) return 0;
    return phi == Contact::below ? kind::previous_phi : kind::next_phi;
  }
  if (phi != Contact::overlap) return kind::corner;
  return eta == Contact::below ? kind::previous_eta : kind::next_eta;
}

void check_block(const Vectors<Blocks>& grid, std::int64_t row) {
  const double low = grid.eta_min[row];
  const double high = grid.eta_max[row];
  if (grid.n_eta[row] < 1) refuse_row(grid, "n_eta", row, "must be at least 1");
  if (grid.n_phi[row] < 3) refuse_row(grid, "n_phi", row, "must be at least 3");
  if ((high - low) / grid.n_eta[row] <= 1e-8) {
    refuse_row(grid, "eta_max", row, "must lie above eta_min, by over 1e-8 for each bin");
  }
  if (std::max(-low, high) > 50) refuse_row(grid, "", row, "eta must lie in [-50, 50]");
  if (grid.r[row] < 0) refuse_row(grid, "r", row, "is negative");
  if (grid.thickness[row] < 0) refuse_row(grid, "thickness", row, "is negative");
  if (grid.r[row] > 0) return;
  if (low <= 0 && high >= 0) refuse_row(grid, "", row, "an end-cap block must not reach eta = 0");
  if (!(grid.z[row] * low > 0)) {
    refuse_row(grid, "z", row, "an end-cap block's z must have the sign of its eta");
  }
}

void add_cells(const Vectors<Blocks>& grid, std::int64_t row, const Block& block, Geometry& out) {
  const double step = 2 * core::pi / block.n_phi;
  const double r = grid.r[row];
  const double z = grid.z[row];
  Vectors<GeometryCells>& cells = out.cells;
  for (int bin = 0; bin < block.n_eta; ++bin) {
    const double eta = block.eta_at(bin + 0.5);
    const double low = core::sinh(block.eta_at(bin));
    const double high = core::sinh(block.eta_at(bin + 1));
    const double radius = r > 0 ? r : z / core::sinh(eta);
    const double area = r > 0 ? step * r * r * (high - low)
                              : step / 2 * z * z * std::abs(1 / (low * low) - 1 / (high * high));
    const double along = r > 0 ? r * core::sinh(eta) : z;
    for (int i = 0; i < block.n_phi; ++i) {
      const double phi = -core::pi + (i + 0.5) * step;
      const core::SinCos direction = core::sincos(phi);
      cells.id.push_back(cells.id.size());
      cells.sampling.push_back(grid.sampling[row]);
      cells.x.push_back(static_cast<float>(radius * direction.cos));
      cells.y.push_back(static_cast<float>(radius * direction.sin));
      cells.z.push_back(static_cast<float>(along));
      cells.eta.push_back(static_cast<float>(eta));
      cells.phi.push_back(static_cast<float>(phi));
      cells.volume.push_back(static_cast<float>(grid.thickness[row] * area));
      cells.flags.push_back(grid.flags[row]);
      out.noise.sigma.push_back(static_cast<float>(grid.sigma[row]));
    }
  }
}

/// Calls link(to, kind) for the links of each cell of `from`, and end_cell() after them.
template <class Link, class EndCell>
void visit_links(const Block& from, const std::vector<NearBlock>& near, double tolerance,
                 const Link& link, const EndCell& end_cell) {
  std::map<int, std::vector<Neighbours>> in_phi;  // By the other block's n_phi.
  for (const NearBlock& other : near) {
    const Block* const to = other.block;
    std::vector<Neighbours>& lists = in_phi[to->n_phi];
    while (std::ssize(lists) < from.n_phi) {
      lists.push_back(phi_neighbours(from.n_phi, std::ssize(lists), to->n_phi));
    }
  }
  struct Reach {
    const Block* to;
    Neighbours in_eta;
    const std::vector<Neighbours>* in_phi;
  };
  for (int eta_bin = 0; eta_bin < from.n_eta; ++eta_bin) {
    std::vector<Reach> reaches;
    for (const NearBlock& other : near) {
      const Block* const to = other.block;
      Neighbours in_eta = eta_neighbours(from, eta_bin, other, tolerance);
      if (!in_eta.empty()) reaches.push_back({to, std::move(in_eta), &in_phi[to->n_phi]});
    }
    for (int phi_bin = 0; phi_bin < from.n_phi; ++phi_bin) {
      for (const Reach& reach : reaches) {
        for (const Neighbour& eta : reach.in_eta) {
          for (const Neighbour& phi : (*reach.in_phi)[phi_bin]) {
            const int kind = link_kind(from, *reach.to, eta.contact, phi.contact);
            if (kind != 0) link(reach.to->first_cell + eta.bin * reach.to->n_phi + phi.bin, kind);
          }
        }
      }
      end_cell();
    }
  }
}

}  // namespace

Geometry expand_grid(const std::vector<Sampling>& samplings, const Vectors<Blocks>& grid,
                     std::int64_t memory_limit) {
  const std::int64_t rows = std::ssize(grid.sampling);
  check_lengths(grid, rows);
  check_finite(grid);
  check_samplings_of(grid, std::ssize(samplings));
  if (rows == 0) core::refuse("/", grid.group, ": has no blocks");

  std::vector<Block> blocks;
  std::int64_t cells = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    check_block(grid, row);
    blocks.push_back({grid.layer[row], grid.eta_min[row], grid.eta_max[row], grid.n_eta[row],
                      grid.n_phi[row], static_cast<int>(cells),
                      &samplings[grid.sampling[row]].calorimeter});
    cells += std::int64_t{grid.n_eta[row]} * grid.n_phi[row];
    if (cells > Geometry::max_cells) {
      refuse_row(grid, "", row, "makes more than ", Geometry::max_cells, " cells");
    }
  }
  const double tolerance = eta_tolerance(blocks);
  const auto near = near_blocks(blocks, tolerance);

  const std::int64_t room = (memory_limit - cells * cell_bytes) / link_bytes;
  std::int64_t links = 0;
  const auto check_room = [&](std::int64_t wanted) {
    if (wanted > Geometry::max_rows) {
      core::refuse("/", grid.group, ": makes more than ", Geometry::max_rows, " links");
    }
    if (wanted <= room) return;
    throw MemoryLimitError(core::concat("/", grid.group, ": its ", cells,
                                        " cells and their links need more than ",
                                        core::mebibytes(memory_limit)));
  };
  check_room(2 * cells);
  for (std::int64_t row = 0; row < rows; ++row) {
    visit_links(
        blocks[row], near[row], tolerance, [&](int, int) { check_room(++links); }, [] {});
  }

  Geometry out;
  out.samplings = samplings;
  out.cells.each_column([&](const ColumnInfo&, auto& column) { column.reserve(cells); }, out.cells);
  out.links.each_column([&](const ColumnInfo&, auto& column) { column.reserve(links); }, out.links);
  out.links.offsets.reserve(cells + 1);
  out.noise.offsets.push_back(cells);
  for (std::int64_t row = 0; row < rows; ++row) {
    add_cells(grid, row, blocks[row], out);
    visit_links(
        blocks[row], near[row], tolerance,
        [&](int to, int kind) {
          out.links.cell.push_back(to);
          out.links.kind.push_back(static_cast<std::uint16_t>(kind));
        },
        [&] { out.links.offsets.push_back(std::ssize(out.links.cell)); });
  }
  return out;
}

}  // namespace dekko::topo
