#include <lz4.h>

#include <algorithm>

#include "core/text.hpp"
#include "dekko/io/bragg_frames.hpp"

namespace dekko::io {

std::vector<std::byte> pack_chunk(const std::vector<std::int32_t>& pixels, bragg::PixelType type,
                                  int block_bytes) {
  const int bits = 8 * type.bytes;
  if (block_bytes <= 0 || block_bytes % bits != 0)
    core::refuse("a block must be a multiple of 8 pixels");
  std::vector<std::byte> chunk;
  const auto put_number = [&](std::uint64_t value, int width) {
    for (int i = width - 1; i >= 0; --i) chunk.push_back(static_cast<std::byte>(value >> 8 * i));
  };
  put_number(pixels.size() * type.bytes, 8);
  put_number(block_bytes, 4);

  std::vector<char> planes, packed(LZ4_compressBound(block_bytes));
  std::size_t done = 0;
  while (const int octets = static_cast<int>(
             std::min<std::size_t>(block_bytes / bits, (pixels.size() - done) / 8))) {
    planes.assign(static_cast<std::size_t>(octets) * bits, 0);
    for (int i = 0; i < 8 * octets; ++i) {
      // Most counts have few bits set.
      for (std::uint32_t rest = pixels[done++] & (~0U >> (32 - bits)); rest != 0;
           rest &= rest - 1) {
        planes[__builtin_ctz(rest) * octets + i / 8] |= static_cast<char>(1 << i % 8);
      }
    }
    const int size = LZ4_compress_default(planes.data(), packed.data(), octets * bits,
                                          static_cast<int>(packed.size()));
    put_number(size, 4);
    const auto* const first = reinterpret_cast<const std::byte*>(packed.data());
    chunk.insert(chunk.end(), first, first + size);
  }
  for (; done < pixels.size(); ++done) {
    for (int shift = 0; shift < bits; shift += 8)
      chunk.push_back(static_cast<std::byte>(pixels[done] >> shift));
  }
  return chunk;
}

}  // namespace dekko::io
