#include "dekko/bragg/survey.hpp"

#include <algorithm>

namespace dekko::bragg {
namespace {

constexpr int first_frames = 8, most_filled_frames = 64, most_blocks = 3;
/// Frames that arrive one by one are held until the survey ends, even if they are blank.
constexpr int most_frames = 1024;

}  // namespace

Survey::Survey(const Blocks& blocks) : blocks_(blocks), first_frame_(blocks.first_frame) {
  check_blocks(blocks);
  if (blocks.count > 1) frames_ = std::min(first_frames, blocks.start(1) - first_frame_);
}

void Survey::advance(bool had_slices, bool knows_enough) {
  filled_frames_ += had_slices ? frames_ : 0;
  first_frame_ += frames_;
  const int block = blocks_.holding(first_frame_);
  // Each still has a crystal of its own, so many of them should not go by one.
  const bool has_variety = filled_frames_ >= first_frames || blocks_.frames < most_filled_frames;
  const bool is_long =
      filled_frames_ >= most_filled_frames || first_frame_ - blocks_.first_frame >= most_frames;
  const bool ends =
      block == blocks_.count || (knows_enough && has_variety) || (is_long && block >= most_blocks);
  frames_ = ends ? 0 : blocks_.start(block + 1) - first_frame_;
}

}  // namespace dekko::bragg
