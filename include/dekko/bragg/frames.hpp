/// A detector, and its frames as files hold them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "dekko/core/device.hpp"
#include "dekko/core/shape.hpp"

namespace dekko::bragg {

/// An integer of 1, 2 or 4 bytes.
struct PixelType {
  int bytes = 4;
  bool is_signed = true;

  template <class T>
  static constexpr PixelType of() {
    static_assert(std::is_integral_v<T> && sizeof(T) <= 4, "pixels are integers of up to 32 bits");
    return {sizeof(T), std::is_signed_v<T>};
  }
  std::int64_t lowest() const { return is_signed ? -highest() - 1 : 0; }
  std::int64_t highest() const {
    return (std::int64_t{1} << (8 * bytes - (is_signed ? 1 : 0))) - 1;
  }
  bool operator==(const PixelType&) const = default;
};

struct Detector {
  static constexpr std::int64_t max_side = 1 << 16;
  static constexpr std::int64_t max_pixels = 1 << 28;

  int rows = 0;
  int columns = 0;
  std::vector<std::uint8_t> mask = {};  ///< Empty, or row by row, and non-zero for a bad pixel.
  /// Below the range a pixel is bad, and above it overloaded. So is a type's highest value.
  std::int64_t min_valid = 0;
  std::int64_t max_valid = std::numeric_limits<std::int64_t>::max();
  double gain = 1;  ///< Counts for each photon.
};

/// Throws InputError for another width of pixel, or frames past the limits above.
void check_format(const PixelType& type, const Shape& shape);

/// Cuts consecutive frames into blocks, each of which learns its own spot shapes.
struct Blocks {
  static constexpr int max_frames = 100'000'000;

  int first_frame = 0;
  int frames = 1;
  int count = 1;

  /// As many blocks as there is room for, and at least one.
  static Blocks of_length(int first_frame, int frames, int length) {
    return {first_frame, frames, frames > length ? frames / length : 1};
  }
  DEKKO_INLINE int start(int block) const {
    return first_frame + static_cast<int>(std::int64_t{block} * frames / count);
  }
  DEKKO_INLINE int holding(int frame) const {
    return static_cast<int>(((frame - first_frame + std::int64_t{1}) * count - 1) / frames);
  }
};

/// Throws InputError for no frames or blocks, or more blocks than frames.
void check_blocks(const Blocks& blocks);

/// A run of pixels in one frame, and where its bytes are stored.
struct Piece {
  std::int64_t source;
  std::int32_t source_bytes;
  std::int32_t frame;   ///< Among the stored ones.
  std::int32_t target;  ///< Bytes into the frame.
  std::int32_t target_bytes;
  std::int64_t is_packed;  ///< 1 for bit planes in an LZ4 block, 0 for the pixels themselves.
};

/// Consecutive frames in host memory.
struct StoredFrames {
  PixelType type;
  Shape shape;
  int first_frame = 0;
  /// The frames one after another, or, if `in_pieces`, what the pieces point to. May be longer.
  std::vector<std::byte> bytes;
  bool in_pieces = false;
  /// A frame without pieces stays undefined.
  std::vector<Piece> pieces;

  std::int64_t frame_bytes() const { return shape.sites() * type.bytes; }
};

/// The same, in memory that someone else owns.
struct StoredView {
  StoredView() = default;
  StoredView(const StoredFrames& frames)  // NOLINT(google-explicit-constructor)
      : type(frames.type),
        shape(frames.shape),
        first_frame(frames.first_frame),
        bytes(frames.bytes),
        in_pieces(frames.in_pieces),
        pieces(frames.pieces) {}

  std::int64_t frame_bytes() const { return shape.sites() * type.bytes; }

  /// The pieces of a bitshuffle-LZ4 chunk (HDF5 filter 32008) that lies at `place` in `bytes`.
  /// Throws InputError unless all of its lengths add up.
  std::vector<Piece> pieces_of_chunk(int frame, std::int64_t place, std::int64_t size) const;
  /// Those of a frame whose pixels lie there as they are.
  std::vector<Piece> pieces_of_plain(int frame, std::int64_t place) const;

  PixelType type;
  Shape shape;
  int first_frame = 0;
  std::span<const std::byte> bytes;
  bool in_pieces = false;
  std::span<const Piece> pieces;
  const std::byte* resident = nullptr;  ///< A copy of `bytes` on the device, if there is one.
};

}  // namespace dekko::bragg
