#include "dekko/bragg/decoder.hpp"

#include <gmock/gmock.h>
#include <lz4.h>

#include "dekko/core/random.hpp"
#include "dekko/io/bragg_frames.hpp"

namespace dekko::bragg {
namespace {

/// Runs, periods and noise, which between them take every path of LZ4.
std::vector<std::int32_t> patterned_pixels(core::RandomStream& random, int n) {
  std::vector<std::int32_t> pixels;
  while (std::ssize(pixels) < n) {
    const std::size_t period = 8 * random.below(2) * random.below(45);
    const int shift = random.below(33);
    for (int i = random.below(3000); i >= 0 && std::ssize(pixels) < n; --i) {
      const auto noise = static_cast<std::int32_t>(std::uint64_t{random.word()} >> shift);
      pixels.push_back(period > 0 && pixels.size() >= period ? pixels[pixels.size() - period]
                                                             : noise);
    }
  }
  return pixels;
}

StoredFrames packed_frame(const std::vector<std::int32_t>& pixels, PixelType type,
                          int block_bytes) {
  return {type, {1, 1, std::ssize(pixels)}, 7, io::pack_chunk(pixels, type, block_bytes), true, {}};
}

std::vector<std::byte> decoded(FrameDecoder& decoder, StoredFrames& stored) {
  const ExecutionSpace exec;
  stored.pieces = StoredView(stored).pieces_of_chunk(0, 0, std::ssize(stored.bytes));
  decoder.upload(exec, stored);
  std::vector<std::byte> bytes;
  detail::copy_out(exec, bytes,
                   View<const std::byte>(decoder.run(exec).pixels, stored.frame_bytes()));
  exec.fence();
  return bytes;
}

/// By liblz4, and bit by bit. Nothing if a block is not valid.
std::optional<std::vector<std::byte>> decoded_plainly(const StoredFrames& stored) {
  std::vector<std::byte> bytes(stored.frame_bytes());
  for (const Piece& piece : stored.pieces) {
    const std::byte* const from = &stored.bytes[piece.source];
    if (piece.is_packed == 0) {
      std::copy_n(from, piece.source_bytes, &bytes[piece.target]);
      continue;
    }
    std::vector<char> planes(piece.target_bytes);
    if (LZ4_decompress_safe(reinterpret_cast<const char*>(from), planes.data(), piece.source_bytes,
                            piece.target_bytes) != piece.target_bytes) {
      return std::nullopt;
    }
    const int depth = 8 * stored.type.bytes, n = piece.target_bytes / stored.type.bytes;
    for (int bit = 0; bit < n * depth; ++bit) {
      const int place = bit % depth * n + bit / depth;
      bytes[piece.target + bit / 8] |=
          static_cast<std::byte>((planes[place / 8] >> place % 8 & 1) << bit % 8);
    }
  }
  return bytes;
}

TEST(FrameDecoder, UnpacksEveryWidthAndBlockSize) {
  FrameDecoder decoder;
  for (int seed = 0; seed < 120; ++seed) {
    core::RandomStream random(7, seed);
    const PixelType type{1 << seed % 3, true};
    const int block =
        seed % 2 == 0 ? 8192 << random.below(3) : 8 * type.bytes * (1 + random.below(600));
    const std::vector<std::int32_t> pixels =
        patterned_pixels(random, 1 + random.below(seed % 10 == 9 ? 20 : 40'000));
    StoredFrames stored = packed_frame(pixels, type, block);
    std::vector<std::byte> wanted(stored.frame_bytes());
    for (std::size_t i = 0; i < pixels.size(); ++i)
      std::memcpy(&wanted[i * type.bytes], &pixels[i], type.bytes);
    ASSERT_TRUE(decoded(decoder, stored) == wanted) << seed;
  }
}

TEST(FrameDecoder, DamagedChunksAreRefusedOrReadAsLiblz4Does) {
  FrameDecoder decoder;
  int refused = 0, accepted = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    core::RandomStream random(8, seed);
    StoredFrames stored = packed_frame(patterned_pixels(random, 1 + random.below(2500)),
                                       {1 << seed % 3, false}, 2048);
    for (int changes = 1 + random.below(4); changes > 0; --changes) {
      const int at = random.below(static_cast<int>(stored.bytes.size()));
      const std::array values{0, 255, 0xF0, 0x0F, random.below(256)};
      stored.bytes[random.below(8) == 0 ? at % 20 : at] =
          static_cast<std::byte>(values[random.below(5)]);
    }
    if (seed % 50 == 0) stored.bytes.resize(random.below(static_cast<int>(stored.bytes.size())));
    stored.bytes.shrink_to_fit();
    try {
      const std::vector<std::byte> found = decoded(decoder, stored);
      const auto wanted = decoded_plainly(stored);
      ASSERT_TRUE(found == wanted) << seed;
      ++accepted;
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), testing::StartsWith("frame 7 is corrupt"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 300);
  EXPECT_GT(accepted, 300);
}

TEST(FrameDecoder, RefusesPiecesOutsideTheirArrays) {
  FrameDecoder decoder;
  StoredFrames stored = packed_frame(std::vector<std::int32_t>(64), {2, true}, 8192);
  for (const Piece& piece :
       {Piece{0, 9999, 0, 0, 128, 1}, Piece{0, 4, 1, 0, 128, 1}, Piece{0, 4, 0, 16, 128, 1},
        Piece{0, 4, 0, 0, 100, 1}, Piece{0, 4, 0, 0, 8, 0}, Piece{-1, 4, 0, 0, 4, 0}}) {
    stored.pieces = {piece};
    EXPECT_THROW(decoder.upload(ExecutionSpace(), stored), InputError);
  }
}

}  // namespace
}  // namespace dekko::bragg
