// One wave takes a piece: it inflates the LZ4 block into scratch memory, and transposes the bit
// planes from there into the frame.
#include "dekko/bragg/decoder.hpp"

#include <climits>

#include "bragg/kernels/tuning.hpp"
#include "kernel/hardware.hpp"
#include "kernel/kokkos_compat.hpp"
#include "kernel/lanes.hpp"
#include "kernel/scratch.hpp"

namespace dekko::bragg {

using namespace kernel;

using BlockScratch = WaveScratch<tuning::decode_words>;

/// False unless `from` is a valid LZ4 block of exactly `size` bytes.
DEKKO_INLINE bool inflate(Span<const std::uint8_t> from, int stored,
                          const std::uint8_t* readable_end, Span<std::uint8_t> to, int size) {
  int read = 0, written = 0;
  // A length of 15 goes on in the next bytes. One that runs off the block is made too long.
  const auto length_from = [&](int nibble) {
    int length = nibble;
    if (nibble < 15) return length;
    DEKKO_ROLLED
    while (read < stored && length <= size) {
      const int more = from[read++];
      length += more;
      if (more != 255) return length;
    }
    return size + 1;
  };
  DEKKO_ROLLED
  while (read < stored) {
    const int token = from[read++];
    const int literals = length_from(token >> 4);
    if (literals > min(stored - read, size - written)) return false;
    if (!on_gpu || literals > 0) copy_bytes(to + written, from + read, literals, readable_end);
    read += literals;
    written += literals;
    if (stored - read < 2) return read == stored && written == size;
    const int distance = from[read] | from[read + 1] << 8;
    read += 2;
    const int repeated = length_from(token & 15) + 4;
    if (distance == 0 || distance > written || repeated > size - written) return false;
    repeat_bytes(to + written, distance, repeated);
    written += repeated;
  }
  return false;
}

/// Step s trades bit s of a bit's place in its word for a bit of the word's number.
template <int Depth, int Step>
DEKKO_INLINE void trade_bits(Kokkos::Array<Words, 1 << Depth>& words) {
  constexpr int shift = 1 << Step, apart = 1 << Step % Depth;
  constexpr std::uint32_t low = 0xFFFFFFFFU / ((1U << shift) + 1);
  DEKKO_UNROLLED
  for (int i = 0; i < 1 << Depth; ++i) {
    if ((i & apart) != 0) continue;
    const Words differing = ((words[i] >> shift) ^ words[i + apart]) & low;
    words[i] ^= differing << shift;
    words[i + apart] ^= differing;
  }
  if constexpr (Step < 4) trade_bits<Depth, Step + 1>(words);
}

/// For pixels of 2^Depth bits. Each lane turns a word from every plane into 32 pixels.
template <int Depth>
DEKKO_INLINE void join_planes_by_words(Span<const int> planes, int plane_words,
                                       Span<std::uint32_t> to) {
  constexpr int bits = 1 << Depth, turn = (5 - Depth) % Depth;
  DEKKO_ROLLED
  for (int first = 0; first < plane_words; first += wave_width) {
    Kokkos::Array<Words, bits> words;
    DEKKO_UNROLLED
    for (int i = 0; i < bits; ++i)
      words[i] = as_words(load_whole(planes + i * plane_words + first));
    trade_bits<Depth, 0>(words);
    DEKKO_UNROLLED
    for (int group = 0; group < bits; group += 8) {
      Kokkos::Array<Words, 8> eight;
      // The five steps have left the words' numbers rotated.
      DEKKO_UNROLLED
      for (int i = group; i < group + 8; ++i) {
        eight[i - group] = words[(i << turn | i >> (Depth - turn)) % bits];
      }
      store_by_lane(to + first * bits + group, bits, eight);
    }
  }
}

/// For any length: a step transposes one byte of 8 pixels.
DEKKO_INLINE void join_planes_by_bytes(Span<const std::uint8_t> planes, int size, int pixel_bytes,
                                       Span<std::uint8_t> to) {
  const int plane_bytes = size / (8 * pixel_bytes);
  for_each(size / 8, [&](int step) {
    const int octet = step / pixel_bytes, byte = step % pixel_bytes;
    std::uint64_t square = 0;
    for (int i = 0; i < 8; ++i) {
      square |= std::uint64_t{planes[(8 * byte + i) * plane_bytes + octet]} << 8 * i;
    }
    const auto mirror = [&](int shift, std::uint64_t low) {
      const std::uint64_t differing = (square ^ square >> shift) & low;
      square ^= differing | differing << shift;
    };
    mirror(7, 0x00AA00AA00AA00AA);
    mirror(14, 0x0000CCCC0000CCCC);
    mirror(28, 0x00000000F0F0F0F0);
    for (int i = 0; i < 8; ++i) to[(8 * octet + i) * pixel_bytes + byte] = square >> 8 * i;
  });
}

struct DecodeStatus {
  int taken;
  int corrupt_frame;
};

struct DecodeKernel {
  Span<const Piece> pieces;
  int n_pieces;
  Span<const std::uint8_t> stored;
  std::int64_t stored_bytes;
  Span<std::uint8_t> frames;
  std::int64_t stride_bytes;
  int pixel_bytes;
  BlockScratch scratch;
  Span<DecodeStatus> status;

  DEKKO_INLINE static int words_for(int bytes) { return ceil_div(bytes + copy_padding, 4); }

  DEKKO_INLINE void decode(const Piece& piece, int wave) const {
    const Span<const std::uint8_t> from = stored + piece.source;
    const Span<std::uint8_t> to =
        subspan(frames + piece.frame * stride_bytes, piece.target, piece.target_bytes);
    const int size = piece.target_bytes;
    if (piece.is_packed == 0) return for_each_independent(0, size, [&](int i) { to[i] = from[i]; });

    prefetch_bytes(span_cast<const std::byte>(from), piece.source_bytes);
    // Apart, so that a GPU's compiler knows which memory it addresses.
    if (on_gpu && words_for(size) <= BlockScratch::on_chip)
      return unpack(piece, on_chip_words<BlockScratch::on_chip>(), to);
    unpack(piece, scratch.of(wave, words_for(size)), to);
  }

  DEKKO_INLINE void unpack(const Piece& piece, Span<int> planes, Span<std::uint8_t> to) const {
    const Span<const std::uint8_t> from = stored + piece.source;
    const int size = piece.target_bytes;
    const auto plane_bytes = span_cast<std::uint8_t>(planes);
    const int pixels = size / pixel_bytes;
    const auto words = span_cast<std::uint32_t>(to);
    if (!inflate(from, piece.source_bytes, address_of(stored + stored_bytes), plane_bytes, size)) {
      once([&] { Kokkos::atomic_fetch_min(&status->corrupt_frame, piece.frame); });
    } else if (pixels % (32 * wave_width) != 0 || piece.target % 16 != 0) {
      join_planes_by_bytes(plane_bytes, size, pixel_bytes, to);
    } else if (pixel_bytes == 4) {
      join_planes_by_words<5>(planes, pixels / 32, words);
    } else if (pixel_bytes == 2) {
      join_planes_by_words<4>(planes, pixels / 32, words);
    } else {
      join_planes_by_words<3>(planes, pixels / 32, words);
    }
    sync_wave();
  }

  DEKKO_INLINE void operator()(int wave) const {
    for_each_queued(&status->taken, n_pieces, tuning::pieces_per_chunk,
                    [&](int piece) { decode(pieces[piece], wave); });
  }
};

struct FrameDecoder::State {
  explicit State(std::int64_t limit) : workspace(limit) {}

  Workspace workspace;
  Buffer<std::byte> stored{workspace, "dekko::decode::stored"};
  Buffer<Piece> pieces{workspace, "dekko::decode::pieces"};
  Buffer<std::byte> pixels{workspace, "dekko::decode::pixels"};
  Buffer<int> scratch{workspace, "dekko::decode::scratch"};
  Buffer<DecodeStatus> status{workspace, "dekko::decode::status"};
  Frames frames;
  DecodeKernel kernel{};
};

FrameDecoder::FrameDecoder(std::int64_t memory_limit)
    : state_(std::make_unique<State>(memory_limit)) {}
FrameDecoder::FrameDecoder(FrameDecoder&&) noexcept = default;
FrameDecoder& FrameDecoder::operator=(FrameDecoder&&) noexcept = default;
FrameDecoder::~FrameDecoder() = default;

void FrameDecoder::upload(const ExecutionSpace& exec, const StoredView& stored) {
  State& s = *state_;
  s.frames = {};
  s.kernel = {};
  check_format(stored.type, stored.shape);
  Frames frames{nullptr, stored.type, stored.shape, stored.shape.sites(), stored.first_frame};
  const int pixel_bytes = stored.type.bytes;
  const auto resident = [&](std::int64_t bytes) {
    return stored.resident != nullptr ? make_span(stored.resident, bytes)
                                      : mirror(exec, s.stored, stored.bytes.data(), bytes);
  };
  if (!stored.in_pieces) {
    const std::int64_t bytes = stored.shape.size() * pixel_bytes;
    if (std::ssize(stored.bytes) < bytes) refuse("frames: fewer bytes than the shape needs");
    frames.pixels = address_of(resident(bytes));
    s.frames = frames;
    return;
  }

  if (stored.pieces.size() > INT_MAX / 2) throw MemoryLimitError("has too many compressed blocks");
  std::int64_t used = 0;
  int longest = 0;
  for (const Piece& p : stored.pieces) {
    const bool fits = p.source >= 0 && p.source_bytes >= 0 &&
                      p.source <= std::ssize(stored.bytes) - p.source_bytes && p.frame >= 0 &&
                      p.frame < stored.shape.frames && p.target >= 0 && p.target_bytes >= 0 &&
                      p.target <= stored.frame_bytes() - p.target_bytes;
    if (!fits || (p.is_packed != 0 ? p.target_bytes % (8 * pixel_bytes) != 0
                                   : p.target_bytes != p.source_bytes)) {
      refuse("frames: piece ", &p - stored.pieces.data(), " does not fit its bytes or its frame");
    }
    used = max(used, p.source + p.source_bytes);
    if (p.is_packed != 0) longest = max(longest, p.target_bytes);
  }
  frames.stride = ceil_div<std::int64_t>(frames.stride, 128) * 128;
  const std::int64_t bytes = frames.stride * pixel_bytes * stored.shape.frames;
  const Span<std::byte> pixels = s.pixels.reserve(exec, bytes);
  frames.pixels = address_of(pixels);

  constexpr Occupancy decoding{tuning::resident_threads, BlockScratch::on_chip};
  const auto n = static_cast<int>(stored.pieces.size());
  s.kernel = {mirror(exec, s.pieces, stored.pieces.data(), n),
              n,
              span_cast<const std::uint8_t>(resident(used)),
              used,
              span_cast<std::uint8_t>(pixels),
              frames.stride * pixel_bytes,
              pixel_bytes,
              BlockScratch::reserve(exec, s.scratch, DecodeKernel::words_for(longest),
                                    resident_waves(exec, decoding)),
              s.status.reserve(exec, 1)};
  s.frames = frames;
}

Frames FrameDecoder::run(const ExecutionSpace& exec) {
  const DecodeKernel& kernel = state_->kernel;
  if (kernel.n_pieces == 0) {
    exec.fence();
    return state_->frames;
  }
  const ScopedRegion region("dekko::integrate::decode");
  fill("dekko::decode::reset", exec, kernel.status, 1, DecodeStatus{0, INT_MAX});
  launch_waves("dekko::decode::blocks", exec, kernel.scratch.waves, kernel);
  if (const int frame = read_back(exec, kernel.status).corrupt_frame; frame != INT_MAX) {
    refuse("frame ", state_->frames.first_frame + frame,
           " is corrupt: its chunk has a block that is not valid LZ4");
  }
  return state_->frames;
}

}  // namespace dekko::bragg
