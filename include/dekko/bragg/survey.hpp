#pragma once

#include <cstddef>
#include <vector>

#include "dekko/bragg/frames.hpp"

namespace dekko::bragg {

/// The shapes of the spots on the first frames of a sweep or of some stills. Every block starts
/// from them, and keeps them as far as its own spots say too little. Strong data need 8 frames.
/// Weak data take up to 3 blocks or 64 frames with predictions, whichever is more, and a lone block
/// none.
///
///     Survey survey(blocks);
///     while (survey.frames() > 0) integrator.survey(exec, /* those frames */, targets, survey);
class Survey {
 public:
  /// Knows nothing, and asks for nothing.
  Survey() = default;
  /// Throws InputError for bad blocks.
  explicit Survey(const Blocks& blocks);

  /// The frames that it needs next, which lie in one block. None once it is done.
  int first_frame() const { return first_frame_; }
  int frames() const { return frames_; }

 private:
  friend class Integrator;

  void advance(bool had_slices, bool knows_enough);

  Blocks blocks_;
  int first_frame_ = 0, frames_ = 0;
  int filled_frames_ = 0;
  /// As the kernels hold them. Empty until some frames had slices.
  std::vector<std::byte> shapes_;
  std::vector<float> tables_;
};

}  // namespace dekko::bragg
