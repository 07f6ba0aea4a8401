#include "topo/links.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "core/text.hpp"
#include "topo/link_kinds.hpp"

namespace dekko::topo {
namespace {

constexpr int layer_kinds = 0x1F;
constexpr int all_followed_kinds = 0xDFF;

/// The geometry's links, each with a kind.
struct KnownLinks {
  std::span<const std::int64_t> offsets;
  std::span<const std::int32_t> cell;
  std::span<const std::uint16_t> kind;
};

std::int64_t count_of_kinds(const KnownLinks& links, int kinds) {
  return std::count_if(links.kind.begin(), links.kind.end(),
                       [kinds](int kind) { return (kind & kinds) != 0; });
}

HostLinks of_kinds(const KnownLinks& links, int kinds) {
  HostLinks kept{{0}, {}};
  kept.offsets.reserve(links.offsets.size());
  kept.targets.reserve(count_of_kinds(links, kinds));
  for (std::int64_t cell = 0; cell + 1 < std::ssize(links.offsets); ++cell) {
    for (std::int64_t row = links.offsets[cell]; row < links.offsets[cell + 1]; ++row) {
      if ((links.kind[row] & kinds) != 0) kept.targets.push_back(links.cell[row]);
    }
    kept.offsets.push_back(static_cast<int>(kept.targets.size()));
  }
  return kept;
}

std::span<const int> list_of(const HostLinks& links, int cell) {
  return {links.targets.data() + links.offsets[cell],
          links.targets.data() + links.offsets[cell + 1]};
}

/// The reverse of the links targets_of(cell). Each cell's list comes out in rising order.
template <class TargetsOf>
HostLinks reversed(int cells, const TargetsOf& targets_of) {
  HostLinks back{std::vector<int>(cells + 1), {}};
  for (int cell = 0; cell < cells; ++cell) {
    for (const int target : targets_of(cell)) ++back.offsets[target];
  }
  std::partial_sum(back.offsets.begin(), back.offsets.end(), back.offsets.begin());
  back.targets.resize(back.offsets.back());
  for (int cell = cells - 1; cell >= 0; --cell) {
    for (const int target : targets_of(cell)) back.targets[--back.offsets[target]] = cell;
  }
  return back;
}

/// Whether each cell has the same list in both, in any order. No list repeats a cell.
template <class TargetsOf>
bool same_links(const HostLinks& links, const TargetsOf& targets_of) {
  std::vector<int> listed_by(links.offsets.size() - 1, -1);
  for (int cell = 0; cell < std::ssize(listed_by); ++cell) {
    if (list_of(links, cell).size() != targets_of(cell).size()) return false;
    for (const int target : list_of(links, cell)) listed_by[target] = cell;
    for (const int target : targets_of(cell)) {
      if (listed_by[target] != cell) return false;
    }
  }
  return true;
}

/// `sorted` is scratch.
void list_runs(std::span<const int> targets, int cell, const std::vector<int>& sampling,
               std::vector<int>& sorted, std::vector<LinkRuns>& list) {
  sorted.assign(targets.begin(), targets.end());
  // The cell itself joins the runs on its two sides.
  if (std::ranges::count_if(sorted, [&](int target) { return std::abs(target - cell) == 1; }) == 2)
    sorted.push_back(cell);
  std::ranges::sort(sorted, {}, [&](int target) { return std::pair(sampling[target], target); });
  list.assign(1, {});
  int runs = 0;
  for (auto first = sorted.begin(), end = first; first != sorted.end(); first = end) {
    const int tail = 2 * sampling[*first];
    while (end != sorted.end() && end - first < LinkRuns::longest && *end - *first == end - first &&
           sampling[*end] == sampling[*first]) {
      ++end;
    }
    if (runs == LinkRuns::runs || (runs > 0 && list.back().tail != tail)) {
      ++list.back().tail;
      list.emplace_back();
      runs = 0;
    }
    list.back().words[runs++] =
        (*first - cell) * (1 << LinkRuns::length_bits) + static_cast<int>(end - first);
    list.back().tail = tail;
  }
}

HostSteps as_steps(const HostLinks& links, const std::vector<int>& sampling) {
  // The last list with each hash. One that is forgotten is only stored again.
  constexpr int hash_bits = 16;
  std::vector<int> known(1 << hash_bits);
  HostSteps out;
  out.starts.reserve(sampling.size());
  std::vector<int> scratch;
  std::vector<LinkRuns> list;
  for (int cell = 0; cell < std::ssize(sampling); ++cell) {
    list_runs(list_of(links, cell), cell, sampling, scratch, list);
    std::uint64_t sum = 0;
    for (const LinkRuns& runs : list) {
      for (const int word : runs.words) sum = sum * 65599 + word + runs.tail;
    }
    int& start = known[id_hash(sum, hash_bits)];
    // Lists of different lengths differ where the shorter ends.
    if (!std::equal(list.begin(), list.end(), out.steps.begin() + start)) {
      start = static_cast<int>(out.steps.size());
      out.steps.insert(out.steps.end(), list.begin(), list.end());
    }
    out.starts.push_back(start);
  }
  return out;
}

void select_spans(const Geometry& geometry, const KnownLinks& links, const ClusterOptions& o,
                  int mask, Prepared& out) {
  const int deeper = mask & kind::next_sampling;
  const int grow_restricted =
      (o.restrict_presampler ? flag::presampler : 0) | (o.restrict_forward ? flag::forward : 0);
  const int split_restricted = o.split_restrict_forward ? flag::forward : 0;
  out.spans.reserve(geometry.size());
  out.targets.reserve(count_of_kinds(links, mask));
  for (std::int64_t cell = 0; cell < geometry.size(); ++cell) {
    const auto add_links = [&](bool to_next_sampling) {
      for (std::int64_t row = links.offsets[cell]; row < links.offsets[cell + 1]; ++row) {
        if ((links.kind[row] & mask) != 0 &&
            ((links.kind[row] & deeper) != 0) == to_next_sampling) {
          out.targets.push_back(links.cell[row]);
        }
      }
      return static_cast<int>(out.targets.size());
    };
    const auto begin = static_cast<int>(out.targets.size());
    const int middle = add_links(true);
    const int end = add_links(false);
    const int flags = deeper != 0 ? geometry.cells.flags[cell] : 0;
    out.spans.push_back({begin, (flags & grow_restricted) != 0 ? middle : end,
                         (flags & split_restricted) != 0 ? middle : end, end});
  }
}

bool splits_both_ways(const Prepared& out) {
  const auto cells = static_cast<int>(out.spans.size());
  const auto up_to = [&](int LinkSpan::*end) {
    return [&out, end](int cell) {
      return std::span(out.targets.data() + out.spans[cell].begin,
                       out.targets.data() + out.spans[cell].*end);
    };
  };
  return same_links(reversed(cells, up_to(&LinkSpan::split_end)), up_to(&LinkSpan::end));
}

void list_layers(const Geometry& geometry, const KnownLinks& links, Prepared& out) {
  // Isolation would count only the cells that the survey has met.
  if (geometry.surveyed_hits > 0) {
    out.in_layer = {std::vector<int>(geometry.size())};
    return;
  }
  const HostLinks forth = of_kinds(links, layer_kinds);
  const auto targets_of = [&](int cell) { return list_of(forth, cell); };
  const HostLinks back = reversed(static_cast<int>(geometry.size()), targets_of);
  out.in_layer = as_steps(forth, geometry.cells.sampling);
  if (!same_links(back, targets_of)) out.into_cell = as_steps(back, geometry.cells.sampling);
}

void judge_followed_links(const KnownLinks& links, const ClusterOptions& o, Prepared& out) {
  out.findings.followed_links = std::ssize(out.targets);
  if (out.targets.empty() && out.spans.size() > 1) {
    if (!links.cell.empty() && count_of_kinds(links, all_followed_kinds) == 0) {
      core::refuse("/geometry/neighbours/kind: all links are corners in depth (0x200), which are ",
                   "never followed; leave the column out if the kinds are not known");
    }
    out.findings.warnings.push_back(
        core::concat(links.cell.empty() ? "the geometry has no links"
                                        : "the option neighbours selects no kind of link there is",
                     ", so each cluster is one cell"));
  }
  if (o.time_cut && o.crosstalk && out.in_phi.targets.empty()) {
    out.findings.warnings.emplace_back("crosstalk has no effect, as no link has kind 0x1 or 0x2");
  }
}

}  // namespace

void select_links(const Geometry& geometry, const ClusterOptions& o, Prepared& out) {
  const std::vector<std::uint16_t> completed = completed_kinds(geometry);
  const KnownLinks links{geometry.links.offsets, geometry.links.cell,
                         completed.empty() ? geometry.links.kind : completed};
  const int mask =
      std::array{layer_kinds, 0x1FF, all_followed_kinds}.at(static_cast<int>(o.neighbours));
  if (o.moments) list_layers(geometry, links, out);
  select_spans(geometry, links, o, mask, out);
  if (o.time_cut && o.crosstalk) out.in_phi = of_kinds(links, kind::previous_phi | kind::next_phi);
  judge_followed_links(links, o, out);
  if (o.split) {
    out.splits_both_ways = splits_both_ways(out);
    out.inward = of_kinds(links, mask & (kind::previous_sampling | kind::previous_calorimeter));
    out.outward = of_kinds(links, mask & (kind::next_sampling | kind::next_calorimeter));
  }
}

}  // namespace dekko::topo
