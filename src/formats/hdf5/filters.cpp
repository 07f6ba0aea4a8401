#include "formats/hdf5/filters.hpp"

#include <libdeflate.h>
#include <lz4.h>
#include <zlib.h>
#include <zstd.h>

extern "C" {
#include <lzf.h>
}

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "core/text.hpp"

namespace dekko::io {
namespace {

using Chunk = std::vector<std::byte>;
using Packed = std::span<const std::byte>;

/// Bitshuffle's fifth parameter.
enum class Packer { none = 0, lz4 = 2, zstd = 3 };

unsigned parameter(const Filter& filter, std::size_t index) {
  return index < filter.parameters.size() ? filter.parameters[index] : 0;
}

Packed take_bytes(Packed& rest, std::uint64_t n) {
  if (n > rest.size()) core::refuse("ends early");
  return std::exchange(rest, rest.subspan(n)).first(n);
}

std::uint64_t take_big_endian(Packed& rest, int bytes) {
  std::uint64_t value = 0;
  for (const std::byte b : take_bytes(rest, bytes))
    value = value << 8 | std::to_integer<unsigned>(b);
  return value;
}

Chunk declared_chunk(Packed& rest, std::size_t most) {
  const std::uint64_t size = take_big_endian(rest, 8);
  if (size > most) core::refuse("declares ", size, " bytes, more than a chunk has");
  return Chunk(size);
}

void unpack_block(Packer packer, Packed from, std::span<std::byte> to) {
  const bool is_whole =
      packer == Packer::zstd
          ? ZSTD_decompress(to.data(), to.size(), from.data(), from.size()) == to.size()
          : LZ4_decompress_safe(reinterpret_cast<const char*>(from.data()),
                                reinterpret_cast<char*>(to.data()), static_cast<int>(from.size()),
                                static_cast<int>(to.size())) == std::ssize(to);
  if (!is_whole)
    core::refuse("has a block that is not valid ", packer == Packer::zstd ? "Zstandard" : "LZ4");
}

/// Each bit of the elements has a plane of its own, in which a byte serves eight elements.
void gather_bits(Packed planes, std::span<std::byte> elements, std::size_t width) {
  const std::size_t plane = elements.size() / width / 8;
  for (std::size_t byte = 0; byte < width; ++byte) {
    for (std::size_t octet = 0; octet < plane; ++octet) {
      std::uint64_t bits = 0;
      for (std::size_t bit = 0; bit < 8; ++bit) {
        bits |= std::to_integer<std::uint64_t>(planes[(8 * byte + bit) * plane + octet]) << 8 * bit;
      }
      // Transposes 8 x 8 bits, by swapping the corners of ever larger squares.
      for (const auto& [shift, corners] : {std::pair{7, 0x00AA00AA00AA00AAULL},
                                           {14, 0x0000CCCC0000CCCCULL},
                                           {28, 0x00000000F0F0F0F0ULL}}) {
        const std::uint64_t swapped = (bits ^ bits >> shift) & corners;
        bits ^= swapped ^ swapped << shift;
      }
      for (std::size_t i = 0; i < 8; ++i) {
        elements[(8 * octet + i) * width + byte] = static_cast<std::byte>(bits >> 8 * i);
      }
    }
  }
}

/// Blocks hold multiples of eight elements, and the rest follow as they are.
Chunk undo_bitshuffle(Packed rest, const Filter& filter, std::size_t most) {
  const std::size_t width = parameter(filter, 2);
  const Packer packer{static_cast<int>(parameter(filter, 4))};
  if (width == 0 || width > most) core::refuse("has elements of ", width, " bytes");
  Chunk out = packer == Packer::none ? Chunk(rest.size()) : declared_chunk(rest, most);
  std::size_t block =
      packer == Packer::none ? parameter(filter, 3) : take_big_endian(rest, 4) / width;
  if (block == 0) block = std::max<std::size_t>(8192 / width / 8 * 8, 128);
  if (block % 8 != 0) core::refuse("has blocks of ", block, " elements, which is no multiple of 8");
  const std::size_t shuffled = out.size() / (8 * width) * (8 * width);
  Chunk planes;
  for (std::size_t done = 0; done < shuffled; done += block * width) {
    const std::span<std::byte> elements(out.data() + done,
                                        std::min(block * width, shuffled - done));
    if (packer == Packer::none) {
      gather_bits(take_bytes(rest, elements.size()), elements, width);
      continue;
    }
    planes.resize(elements.size());
    const std::uint64_t stored = take_big_endian(rest, 4);
    unpack_block(packer, take_bytes(rest, stored), planes);
    gather_bits(planes, elements, width);
  }
  std::ranges::copy(take_bytes(rest, out.size() - shuffled), out.data() + shuffled);
  return out;
}

/// A block that packing did not shorten is stored as it is.
Chunk undo_lz4(Packed rest, std::size_t most) {
  Chunk out = declared_chunk(rest, most);
  const std::uint64_t block = take_big_endian(rest, 4);
  if (block == 0) core::refuse("declares blocks of 0 bytes");
  for (std::size_t done = 0; done < out.size(); done += block) {
    const std::span<std::byte> to(out.data() + done,
                                  std::min<std::size_t>(block, out.size() - done));
    const std::uint64_t stored = take_big_endian(rest, 4);
    const Packed from = take_bytes(rest, stored);
    if (stored == to.size()) {
      std::ranges::copy(from, to.begin());
    } else {
      unpack_block(Packer::lz4, from, to);
    }
  }
  return out;
}

Chunk undo_shuffle(Chunk chunk, std::size_t width) {
  if (width < 2 || width > chunk.size()) return chunk;
  Chunk out(chunk.size());
  const std::size_t n = chunk.size() / width;
  // A constant width lets the compiler interleave whole vectors.
  const auto interleave = [n, from = chunk.data(), to = out.data()](auto bytes) {
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t byte = 0; byte < bytes; ++byte) to[i * bytes + byte] = from[byte * n + i];
    }
  };
  if (width == 4) {
    interleave(std::integral_constant<std::size_t, 4>());
  } else if (width == 2) {
    interleave(std::integral_constant<std::size_t, 2>());
  } else {
    interleave(width);
  }
  std::ranges::copy(Packed(chunk).subspan(n * width), out.data() + n * width);
  return out;
}

/// Two running sums of big-endian 16-bit words, modulo 65535, follow the data.
Chunk undo_fletcher32(Chunk chunk) {
  if (chunk.size() < 4) core::refuse("ends early");
  const std::size_t n = chunk.size() - 4;
  const auto at = [&](std::size_t i) { return std::to_integer<std::uint64_t>(chunk[i]); };
  std::uint64_t sum = 0, sum_of_sums = 0;
  for (std::size_t i = 0; i < n; i += 2) {
    sum += at(i) << 8 | (i + 1 < n ? at(i + 1) : 0);
    sum_of_sums += sum;
    if (i % (1 << 20) != 0) continue;
    sum %= 65535;
    sum_of_sums %= 65535;
  }
  if (sum % 65535 != (at(n) | at(n + 1) << 8) % 65535 ||
      sum_of_sums % 65535 != (at(n + 2) | at(n + 3) << 8) % 65535) {
    core::refuse("fails its checksum");
  }
  chunk.resize(n);
  return chunk;
}

/// For the formats that hold one stream.
Chunk undo_stream(int id, Packed from, std::size_t most) {
  Chunk out(most);
  std::size_t size = 0;
  if (id == Filter::deflate) {
    const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> state(
        libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    if (!state) throw std::bad_alloc();
    if (libdeflate_zlib_decompress(state.get(), from.data(), from.size(), out.data(), most,
                                   &size) != LIBDEFLATE_SUCCESS) {
      size = 0;
    }
  } else if (id == Filter::zstd) {
    size = ZSTD_decompress(out.data(), most, from.data(), from.size());
  } else if (!from.empty()) {
    size = lzf_decompress(from.data(), from.size(), out.data(), most);
  }
  if (size == 0 || size > most) {
    core::refuse("is not valid ",
                 id == Filter::deflate ? "gzip"
                 : id == Filter::zstd  ? "Zstandard"
                                       : "LZF",
                 " of a chunk's size");
  }
  out.resize(size);
  return out;
}

}  // namespace

bool Filter::is_built_in() const {
  if (id != bitshuffle)
    return (id >= deflate && id <= fletcher32) || id == lzf || id == lz4 || id == zstd;
  const Packer packer{static_cast<int>(parameter(*this, 4))};
  return packer == Packer::none || packer == Packer::lz4 || packer == Packer::zstd;
}

Chunk unfiltered(Chunk chunk, const std::vector<Filter>& filters, unsigned skipped,
                 std::size_t size) {
  for (std::size_t i = filters.size(); i-- > 0;) {
    const Filter& filter = filters[i];
    if ((skipped >> i & 1) != 0) continue;
    // An earlier filter may have made the data longer.
    const bool is_first_to_pack = std::ranges::all_of(
        std::span(filters).first(i), [](const Filter& f) { return f.id == Filter::shuffle; });
    const std::size_t most = is_first_to_pack ? size : 2 * size + 1024;
    switch (filter.id) {
      case Filter::shuffle:
        chunk = undo_shuffle(std::move(chunk), parameter(filter, 0));
        break;
      case Filter::fletcher32:
        chunk = undo_fletcher32(std::move(chunk));
        break;
      case Filter::bitshuffle:
        chunk = undo_bitshuffle(chunk, filter, most);
        break;
      case Filter::lz4:
        chunk = undo_lz4(chunk, most);
        break;
      default:
        chunk = undo_stream(filter.id, chunk, most);
    }
  }
  if (chunk.size() != size) core::refuse("has ", chunk.size(), " bytes in place of ", size);
  return chunk;
}

Chunk deflated(Packed chunk, std::size_t width) {
  Chunk shuffled(chunk.size());
  const std::size_t n = chunk.size() / width;
  for (std::size_t byte = 0; byte < width; ++byte) {
    for (std::size_t i = 0; i < n; ++i) shuffled[byte * n + i] = chunk[i * width + byte];
  }
  // Matches further back than the last byte gain little in shuffled numbers, and cost most of the
  // time.
  z_stream stream{};
  if (deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS, 8, Z_RLE) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, deflateEnd);
  Chunk packed(deflateBound(&stream, shuffled.size()));
  stream.next_in = reinterpret_cast<Bytef*>(shuffled.data());
  stream.avail_in = shuffled.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  if (::deflate(&stream, Z_FINISH) != Z_STREAM_END)
    throw std::runtime_error("a chunk cannot be compressed");
  packed.resize(stream.total_out);
  return packed;
}

}  // namespace dekko::io
