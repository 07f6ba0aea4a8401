#include "formats/hdf5/chunk_packer.hpp"

#include <stdexcept>

#include "core/host_threads.hpp"
#include "formats/hdf5/filters.hpp"

namespace dekko::io {

std::int64_t ChunkPacker::image_rows(std::int64_t band_rows, const Shape& whole, int value_bytes) {
  std::int64_t rows =
      std::clamp<std::int64_t>((1 << 20) / (whole.columns * value_bytes), 1, band_rows);
  while (band_rows < whole.rows && band_rows % rows != 0) --rows;
  return rows;
}

void ChunkPacker::set_filters(hid_t creation) {
  H5Pset_shuffle(creation);
  H5Pset_deflate(creation, 1);
}

void ChunkPacker::add_rows(Target& column, hsize_t first, std::span<const std::byte> values) {
  const std::size_t whole = column.rows * column.width;
  while (!values.empty()) {
    const std::size_t n = std::min(whole - column.rest.size(), values.size());
    column.rest.insert(column.rest.end(), values.begin(), values.begin() + n);
    values = values.subspan(n);
    first += n / column.width;
    if (column.rest.size() == whole) add_rest(column, first);
  }
}

void ChunkPacker::add_rest(Target& column, hsize_t length) {
  if (column.rest.empty()) return;
  const hsize_t corner = length - column.rest.size() / column.width;
  Chunk& chunk =
      waiting_.emplace_back(Chunk{&column, {corner}, {}, std::exchange(column.rest, {})});
  chunk.values = chunk.own;
}

bool ChunkPacker::add_slab(const Target& stack, const Slab& slab, std::int64_t whole_rows,
                           std::span<const std::byte> values) {
  const Shape& band = slab.shape;
  if (stack.rows == 0 || slab.first_row % stack.rows != 0 ||
      (band.rows % stack.rows != 0 && slab.first_row + band.rows != whole_rows)) {
    return false;
  }
  const std::size_t row_bytes = band.columns * stack.width;
  for (std::int64_t frame = 0; frame < band.frames; ++frame) {
    for (std::int64_t row = 0; row < band.rows; row += stack.rows) {
      waiting_.push_back({&stack,
                          {static_cast<hsize_t>(slab.first_frame + frame),
                           static_cast<hsize_t>(slab.first_row + row), 0},
                          values.subspan((frame * band.rows + row) * row_bytes,
                                         std::min(stack.rows, band.rows - row) * row_bytes)});
    }
  }
  return true;
}

void ChunkPacker::write(int threads) {
  std::vector<Chunk> chunks = std::exchange(waiting_, {});
  core::on_threads(std::ssize(chunks), threads, [&](std::int64_t i) {
    Chunk& chunk = chunks[i];
    const Target& target = *chunk.target;
    const std::size_t whole = target.rows * target.columns * target.width;
    std::vector<std::byte> padded;
    if (chunk.values.size() < whole) {
      padded.resize(whole);
      std::ranges::copy(chunk.values, padded.begin());
    }
    chunk.own = deflated(padded.empty() ? chunk.values : padded, target.width);
  });
  // In order, so that equal results are equal files.
  const Hdf5Lock lock;
  for (const Chunk& chunk : chunks) {
    if (H5Dwrite_chunk(chunk.target->dataset, H5P_DEFAULT, 0, chunk.corner.data(), chunk.own.size(),
                       chunk.own.data()) < 0) {
      throw std::runtime_error(hdf5_cause());
    }
  }
}

}  // namespace dekko::io
