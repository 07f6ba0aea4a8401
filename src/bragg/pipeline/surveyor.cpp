#include "bragg/pipeline/surveyor.hpp"

#include <cmath>

namespace dekko::bragg {

using run::ItemRange;

Surveyor::Surveyor(const AllOptions& options, const Model& model, Input& input)
    : model_(model), input_(input), shapes_(input.blocks()) {
  if (!input.predicts_sweep()) return;
  for (const int i : input.series().experiments) {
    const Experiment& e = model.geometry.experiments[i];
    const double given = e.crystal.sigma_m;
    if (given == 0 && !options.engine.fit_rocking) {
      core::refuse(model.geometry_path.string(), ": experiment ", i,
                   " has no width of the rocking curve; give sigma-m, or leave fit-rocking on");
    }
    lattices_.push_back({given, starting_width(e), !options.engine.fit_rocking, e.first_frame,
                         e.first_frame + e.frames()});
  }
}

std::optional<Frames> Surveyor::frames_with(ItemRange items, Device& device) {
  if (items.end() + input_.lead() > input_.source().items()) return std::nullopt;
  const int first = input_.frame_of(items.first);
  if (!decoded_ || first < decoded_->first_frame ||
      first + items.count > decoded_->first_frame + decoded_->shape.frames) {
    release_frames();
    stored_ = input_.read_frames(items, model_.series.size() == 1);
    device.turn_to(input_.series());
    run::naming(input_.source().origin(items.first + input_.lead()), [&] {
      device.load_frames(stored_, first);
      decoded_ = device.decode();
    });
  }
  return decoded_->part(first, static_cast<int>(items.count));
}

void Surveyor::release_frames() {
  decoded_.reset();
  stored_ = {};
}

/// The first degree and a half, and then the blocks 0, 1 and 2. Without a width to fall back on,
/// blocks 4, 8 and so on follow. Empty after the last.
ItemRange Surveyor::window(int number) const {
  const Blocks& blocks = input_.blocks();
  const auto block = [&](int i) -> ItemRange {
    if (i >= blocks.count) return {};
    return {blocks.start(i) - blocks.first_frame, blocks.start(i + 1) - blocks.start(i)};
  };
  const Experiment& first = model_.geometry.experiments[input_.series().experiments[0]];
  const auto opening =
      std::max(std::llround(1.5 / std::abs(first.scan.value_or(Scan{}).oscillation)), 4LL);
  if (2 * opening <= block(0).count && number-- == 0) return {0, opening};
  if (number < 3) return block(number);
  const bool lacks_width =
      std::ranges::any_of(lattices_, [](const Lattice& l) { return !l.is_known && l.given == 0; });
  return lacks_width ? block(1 << (number - 1)) : ItemRange{};
}

/// The reflections get more frames than their widths ask for, so that a wider curve shows.
Arrays Surveyor::targets_on(ItemRange items) const {
  const HostTable<Predictions>& all = input_.sweep_rows().predictions();
  auto setups = run::host_table<HostTable<Setups>>(input_.sweep());
  HostTable<Predictions> some;
  for (std::int64_t event = 0; event < all.events(); ++event) {
    const Lattice& lattice = lattices_[event];
    setups.sigma_m[event] = lattice.width;
    const double reach = 3 * lattice.width / std::abs(setups.oscillation[event]);
    const double first = std::max(input_.frame_of(items.first), lattice.first_frame);
    const double last = std::min(input_.frame_of(items.end()), lattice.end_frame);
    for (std::int64_t row = all.offsets[event]; row < all.offsets[event + 1]; ++row) {
      const double half = reach / std::abs(all.zeta[row]) + 0.5;
      const double begin = std::max(std::floor(all.z[row] - half), first);
      const double end = std::min(std::ceil(all.z[row] + half), last);
      if (!(begin < end)) continue;
      some.each_column(
          [row](const ColumnInfo&, auto& to, const auto& from) {
            if (!from.empty()) to.push_back(from[row]);
          },
          some, all);
      some.frame_begin.back() = static_cast<int>(begin);
      some.frame_end.back() = static_cast<int>(end);
    }
    some.offsets.push_back(std::ssize(some.x));
  }
  Arrays targets = input_.panel_centres(items);
  targets.add_table(std::move(some));
  targets.add_table(std::move(setups));
  return targets;
}

void Surveyor::fit_widths(ItemRange items, const Frames& frames, Device& device) {
  constexpr int most_rounds = 4;
  constexpr double widest = 10;  // degree
  const Blocks one{frames.first_frame, static_cast<int>(items.count), 1};
  const bool is_opening = items.count < input_.blocks().frames / input_.blocks().count;
  for (int round = 0; round < most_rounds; ++round) {
    const Arrays targets = targets_on(items);
    device.load_targets(targets);
    device.measure(frames, one, {});
    device.combine();
    const HostTable<Rocking> found = device.rocking();
    const auto oscillation = targets.at("setups/oscillation").span<double>();
    bool goes_on = false;
    for (std::size_t i = 0; i < lattices_.size(); ++i) {
      Lattice& lattice = lattices_[i];
      if (lattice.is_known || found.significance[i] == 0) continue;
      const double ratio = found.sigma_m[i] / lattice.width;
      lattice.width = std::min(found.sigma_m[i], widest);
      if (is_opening && 4 * lattice.width > one.frames * std::abs(oscillation[i])) continue;
      // A curve that no frame resolves comes out ever narrower, and any such width will do.
      const bool is_resolved = 20 * lattice.width > std::abs(oscillation[i]);
      lattice.is_known =
          (ratio < 1.5 && (ratio > 0.25 || !is_resolved)) || round == most_rounds - 1;
      goes_on |= !lattice.is_known;
    }
    if (!goes_on) return;
  }
}

/// The last fit, to the whole sweep, mends a width that is a little off. So a given one stands
/// unless it would cut the curves short, or waste most of the slices.
void Surveyor::adopt_widths() {
  std::vector<double> widths;
  for (const Lattice& lattice : std::exchange(lattices_, {})) {
    const bool stands = lattice.width < 1.15 * lattice.given && 3 * lattice.width > lattice.given;
    widths.push_back(stands ? lattice.given : lattice.width);
  }
  if (widths != input_.widths()) input_.predict_sweep(std::move(widths));
}

bool Surveyor::find_widths(Device& device) {
  if (lattices_.empty()) return true;
  for (; !std::ranges::all_of(lattices_, &Lattice::is_known); ++windows_) {
    const ItemRange items = window(windows_);
    if (items.count == 0) break;
    const std::optional<Frames> frames = frames_with(items, device);
    if (!frames) return false;
    fit_widths(items, *frames, device);
  }
  adopt_widths();
  return true;
}

bool Surveyor::find_shapes(Device& device) {
  while (shapes_.frames() > 0) {
    const ItemRange items{shapes_.first_frame() - input_.blocks().first_frame, shapes_.frames()};
    const std::optional<Frames> frames = frames_with(items, device);
    if (!frames) return false;
    Arrays targets = input_.read_targets(items);
    targets.add(input_.panel_centres(items));
    device.load_targets(targets);
    run::naming(input_.source().origin(items.first + input_.lead()),
                [&] { device.survey(*frames, shapes_); });
  }
  return true;
}

}  // namespace dekko::bragg
