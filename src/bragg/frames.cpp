// A bitshuffle-LZ4 chunk holds, big-endian, its unpacked bytes (u64) and those of a block (u32),
// then each block's packed length (u32) and bytes. The last block is cut to a multiple of 8 pixels,
// and the rest follow as they are.
#include <algorithm>

#include "core/text.hpp"
#include "dekko/bragg/frames.hpp"

namespace dekko::bragg {

void check_format(const PixelType& type, const Shape& shape) {
  if (type.bytes != 1 && type.bytes != 2 && type.bytes != 4) {
    core::refuse("pixels must be integers of 8, 16 or 32 bits, not of ",
                 8 * std::int64_t{type.bytes});
  }
  if (std::min(shape.rows, shape.columns) < 1 ||
      std::max(shape.rows, shape.columns) > Detector::max_side ||
      shape.sites() > Detector::max_pixels) {
    core::refuse("frames have ", shape.rows, " rows of ", shape.columns,
                 " pixels; the limits are 1 to ", Detector::max_side, " a side and ",
                 Detector::max_pixels, " in all");
  }
  if (shape.frames < 0 || shape.frames > Blocks::max_frames) {
    core::refuse("there are ", shape.frames, " frames; the limit is ", Blocks::max_frames);
  }
}

void check_blocks(const Blocks& blocks) {
  if (blocks.first_frame < 0 || blocks.first_frame > Blocks::max_frames || blocks.count < 1 ||
      blocks.count > blocks.frames || blocks.frames > Blocks::max_frames) {
    core::refuse("blocks: ", blocks.frames, " frames from ", blocks.first_frame, " cannot form ",
                 blocks.count, " blocks");
  }
}

std::vector<Piece> StoredView::pieces_of_plain(int frame, std::int64_t place) const {
  std::vector<Piece> all;
  for (std::int32_t done = 0; done < frame_bytes(); done += 1 << 16) {
    const auto size =
        static_cast<std::int32_t>(std::min<std::int64_t>(1 << 16, frame_bytes() - done));
    all.push_back({place + done, size, frame, done, size, 0});
  }
  return all;
}

std::vector<Piece> StoredView::pieces_of_chunk(int frame, std::int64_t place,
                                               std::int64_t size) const {
  check_format(type, shape);
  const auto corrupt = [&](const auto&... cause) {
    core::refuse("frame ", first_frame + frame, " is corrupt: its chunk ", cause...);
  };
  if (place < 0 || size < 0 || size > std::ssize(bytes) - place) corrupt("lies outside the bytes");
  const std::int64_t end = place + size;
  const auto take = [&](std::int64_t n) {
    if (n > end - place) corrupt("ends early");
    place += n;
    return place - n;
  };
  const auto number = [&](int width) {
    std::uint64_t value = 0;
    for (std::int64_t at = take(width); at < place; ++at) {
      value = value << 8 | std::to_integer<unsigned>(bytes[at]);
    }
    return value;
  };

  const auto total = static_cast<std::int32_t>(frame_bytes());
  if (const std::uint64_t declared = number(8); declared != static_cast<std::uint64_t>(total)) {
    corrupt("declares ", declared, " bytes, but a frame has ", total);
  }
  const int octet = 8 * type.bytes;
  auto block = static_cast<std::int64_t>(number(4));
  if (block == 0) block = 8192;  // Bitshuffle's default.
  if (block % octet != 0) {
    corrupt("declares blocks of ", block, " bytes, which is no multiple of 8 pixels");
  }
  std::vector<Piece> found;
  const std::int32_t packed = total - total % octet;
  for (std::int32_t done = 0; done < packed;) {
    const auto length = static_cast<std::int32_t>(std::min<std::int64_t>(block, packed - done));
    const auto stored = static_cast<std::int64_t>(number(4));
    // LZ4 never grows its input by more.
    if (stored > length + length / 255 + 16) corrupt("has a block of ", stored, " packed bytes");
    found.push_back({take(stored), static_cast<std::int32_t>(stored), frame, done, length, 1});
    done += length;
  }
  if (const std::int32_t rest = total - packed; rest > 0) {
    found.push_back({take(rest), rest, frame, packed, rest, 0});
  }
  return found;
}

}  // namespace dekko::bragg
