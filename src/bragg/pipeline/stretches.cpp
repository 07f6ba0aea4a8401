#include "bragg/pipeline/stretches.hpp"

#include "dekko/core/math.hpp"

namespace dekko::bragg {

using run::counted;
using run::ItemRange;

Stretches::Stretches(const AllOptions& options, Model& model, run::Source& source, bool may_grow) {
  if (may_grow && model.series.size() > 1) {
    core::refuse(model.geometry_path.string(),
                 ": has several sweeps or detectors, so it needs all the frames at once");
  }
  std::int64_t items = 0;
  int blocks = 0, next_experiment = 0, end_frame = 0;
  for (const Series& series : model.series) {
    auto input = std::make_unique<Input>(options, model, series, source, may_grow);
    auto surveyor = std::make_unique<Surveyor>(options, model, *input);
    const Blocks own = input->blocks();
    is_in_order_ &= input->is_sweep() ? model.series.size() == 1 : input->stills_in_order();
    for (const int i : series.experiments) is_in_order_ &= i == next_experiment++;
    all_.push_back({std::move(input), std::move(surveyor), own, items, blocks});
    items += own.frames;
    blocks += own.count;
    end_frame = std::max(end_frame, own.first_frame + own.frames);
    if (items > Blocks::max_frames)
      core::refuse("the input has over ", Blocks::max_frames, " frames, which is the limit");
  }
  for (const Pair<int>& range : model.excluded) {
    if (range[0] >= end_frame && !may_grow)
      core::refuse("exclude-frames names frame ", range[0], ", but the last is ", end_frame - 1);
  }
}

std::size_t Stretches::index_holding(std::int64_t item) const {
  return std::partition_point(all_.begin() + 1, all_.end(),
                              [item](const Stretch& s) { return s.first_item <= item; }) -
         all_.begin() - 1;
}

std::int64_t Stretches::unit_end(std::int64_t item) const {
  const Stretch& s = holding(item);
  return s.item_of(s.input->blocks().holding(s.input->frame_of(item - s.first_item)) + 1);
}

run::Origin Stretches::origin_of(std::int64_t item) const {
  const Stretch& s = holding(item);
  const std::int64_t lead = s.input->lead();
  run::Origin file = s.input->source().origin(item - s.first_item + lead);
  // A batch stays within its series.
  const std::int64_t end = std::min(file.items.end(), lead + s.input->blocks().frames);
  file.items = {file.items.first - lead + s.first_item, end - file.items.first};
  return file;
}

std::int64_t Stretches::experiments_before(std::int64_t item) const {
  const Stretch& s = holding(item);
  if (item == 0 || s.input->series().experiments.empty()) return 0;
  return s.input->series().experiments[0] +
         std::ssize(s.input->experiments_on({0, item - s.first_item}));
}

ItemRange Stretches::chosen(const run::Setting& setting, const FileOptions& files) const {
  const Stretch& last = all_.back();
  if (setting.parts == 1) return {0, last.first_item + last.blocks.frames};
  if (last.input->is_sweep()) {
    core::refuse("part cannot cut a sweep, whose rocking width is fitted to all its frames; ",
                 "share it among MPI ranks");
  }
  if (!is_in_order_) core::refuse("part needs stills in the order of their frames");
  if (!files.refl.empty()) core::refuse("refl needs all the experiments, and not a part");
  const int blocks = last.first_block + last.blocks.count;
  const ItemRange part = setting.part_of({0, blocks});
  if (part.count == 0)
    core::refuse("part: ", counted(blocks, "block"), " make no ", setting.parts, " parts");
  const auto item_of = [this](std::int64_t block) {
    const auto s =
        std::partition_point(all_.begin() + 1, all_.end(),
                             [block](const Stretch& t) { return t.first_block <= block; }) -
        1;
    return s->item_of(static_cast<int>(block) - s->first_block);
  };
  return {item_of(part.first), item_of(part.end()) - item_of(part.first)};
}

std::int64_t Stretches::memory_for_a_block(const run::Setting& setting) const {
  constexpr std::int64_t highest_default = std::int64_t{16} << 30;
  std::int64_t memory = setting.max_memory;
  for (const Stretch& s : all_) {
    const std::int64_t frames = core::ceil_div<std::int64_t>(s.blocks.frames, s.blocks.count);
    const std::int64_t needed =
        frames * (s.input->is_sweep() ? s.item_bytes(s.first_item) : s.input->pixel_bytes());
    const std::int64_t roomy =
        std::min(needed + needed / 4 + (std::int64_t{1} << 29), highest_default);
    memory = std::max(memory, setting.memory_is_given ? 0 : roomy);
    if (needed > memory) {
      throw MemoryLimitError(core::concat(
          origin_of(s.first_item).prefix(), "a block of ", counted(frames, "frame"), " needs ",
          core::mebibytes(needed), frames > 1 ? ", unless block-frames is lower" : ""));
    }
  }
  return memory;
}

}  // namespace dekko::bragg
