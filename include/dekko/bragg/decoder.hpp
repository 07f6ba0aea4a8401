#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "dekko/bragg/frames.hpp"
#include "dekko/core/error.hpp"
#include "dekko/core/option.hpp"
#include "dekko/core/table.hpp"

namespace dekko::bragg {

/// Consecutive frames on the device, which someone else owns.
struct Frames {
  const std::byte* pixels = nullptr;
  PixelType type;
  Shape shape;
  std::int64_t stride = 0;  ///< Pixels from one frame to the next; at least a frame's.
  int first_frame = 0;

  /// A View of [frame, row, column] without gaps. Throws InputError if its size is not `shape`'s.
  template <class T>
  static Frames of(const View<T>& pixels, const Shape& shape, int first_frame = 0) {
    if (static_cast<std::int64_t>(pixels.size()) != shape.size()) {
      throw InputError("frames: the number of pixels is not that of the shape");
    }
    return {reinterpret_cast<const std::byte*>(pixels.data()), PixelType::of<T>(), shape,
            shape.sites(), first_frame};
  }

  /// `count` of them, from the one with the number `first`.
  Frames part(int first, int count) const {
    return {pixels + (first - first_frame) * stride * type.bytes,
            type,
            {count, shape.rows, shape.columns},
            stride,
            first};
  }
};

/// Brings stored frames to the device as they are, and unpacks them there.
class FrameDecoder {
 public:
  explicit FrameDecoder(std::int64_t memory_limit = unlimited_memory);
  FrameDecoder(FrameDecoder&& other) noexcept;
  FrameDecoder& operator=(FrameDecoder&& other) noexcept;
  ~FrameDecoder();

  /// `stored` must not change while its frames are in use: a CPU backend makes no copy of it.
  void upload(const ExecutionSpace& exec, const StoredView& stored);

  /// The frames of the last upload, valid until the next. Fences `exec`. Throws InputError, naming
  /// the frame, for a corrupt block.
  Frames run(const ExecutionSpace& exec);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dekko::bragg
