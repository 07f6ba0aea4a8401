#include "bragg/kernels/spreader.hpp"

#include <algorithm>

#include "bragg/kernels/batch.hpp"
#include "kernel/kokkos_compat.hpp"

namespace dekko::bragg {

using namespace kernel;

/// A wave takes one row of one cell. Gutters are masked, but are written too, so that no kernel
/// loads memory that was never set.
template <class Pixel>
struct SpreadKernel {
  Span<const Pixel> from;
  Span<int> to;
  Span<const Tile> tiles;
  Span<const int> is_excluded;
  std::int64_t stride;
  int frame_columns, n_tiles, across, cell_columns, cell_rows, rows;

  DEKKO_INLINE void operator()(int wave) const {
    const int line = wave / across, frame = line / rows, row = line % rows % cell_rows;
    const int cell = line % rows / cell_rows * across + wave % across;
    const Tile tile = tiles[cell < n_tiles ? cell : 0];
    const int used =
        cell < n_tiles && row < tile.rows && is_excluded[frame] == 0 ? tile.columns : 0;
    const std::int64_t source =
        frame * stride + std::int64_t{tile.top + row} * frame_columns + tile.left;
    const std::int64_t target = std::int64_t{wave} * cell_columns;
    const Span<const Pixel> in = from;
    const Span<int> out = to;
    for_each(cell_columns, [&](int column) {
      int count = INT_MIN;
      if (column < used) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): a count, and no character.
        const std::int64_t value = in[source + column];
        if (value >= tile.min_valid)
          count = value > tile.max_valid ? INT_MAX : static_cast<int>(value - tile.pedestal);
      }
      out[target + column] = count;
    });
  }
};

struct Spreader::State {
  explicit State(std::int64_t limit) : workspace(limit) {}

  template <class Pixel>
  void launch(const ExecutionSpace& exec, const Frames& frames, const Mosaic& mosaic) {
    const std::int64_t size = (frames.shape.frames - 1) * frames.stride + frames.shape.sites();
    launch_waves("dekko::integrate::spread", exec,
                 static_cast<int>(frames.shape.frames) * mosaic.rows * mosaic.across,
                 SpreadKernel<Pixel>{
                     span_cast<const Pixel>(make_span(frames.pixels, size * frames.type.bytes)),
                     pixels.span(), tiles.span(), is_excluded.span(), frames.stride,
                     static_cast<int>(frames.shape.columns), static_cast<int>(mosaic.tiles.size()),
                     mosaic.across, mosaic.cell_columns, mosaic.cell_rows, mosaic.rows});
  }

  Workspace workspace;
  Buffer<int> pixels{workspace, "dekko::spread::pixels"};
  Buffer<Tile> tiles{workspace, "dekko::spread::tiles"};
  Buffer<int> is_excluded{workspace, "dekko::spread::is_excluded"};
};

Spreader::Spreader(std::int64_t memory_limit) : state_(std::make_unique<State>(memory_limit)) {}
Spreader::~Spreader() = default;

Frames Spreader::run(const ExecutionSpace& exec, const Frames& frames, const Mosaic& mosaic) {
  State& s = *state_;
  const Shape shape{frames.shape.frames, mosaic.rows, mosaic.columns};
  if (shape.frames * shape.rows * mosaic.across > INT_MAX / 2)
    throw MemoryLimitError("has too many rows of pixels");
  // What is left after the pedestal must stay clear of the two markers.
  std::vector<Tile> tiles = mosaic.tiles;
  for (Tile& tile : tiles) {
    tile.min_valid = std::max<std::int64_t>(tile.min_valid, tile.pedestal + INT_MIN + 1);
    tile.max_valid = std::min<std::int64_t>(
        {tile.max_valid, frames.type.highest() - 1, tile.pedestal + INT_MAX - 1});
  }
  std::vector<int> is_excluded(shape.frames);
  for (const Pair<int>& range : mosaic.excluded) {
    const std::int64_t end = std::min<std::int64_t>(range[1] - frames.first_frame, shape.frames);
    for (int i = std::max(range[0] - frames.first_frame, 0); i < end; ++i) is_excluded[i] = 1;
  }
  upload(exec, s.tiles, tiles);
  upload(exec, s.is_excluded, is_excluded);
  const Span<int> pixels = s.pixels.reserve(exec, shape.size());
  const PixelType type = frames.type;
  if (type == PixelType::of<std::int8_t>()) s.launch<std::int8_t>(exec, frames, mosaic);
  if (type == PixelType::of<std::uint8_t>()) s.launch<std::uint8_t>(exec, frames, mosaic);
  if (type == PixelType::of<std::int16_t>()) s.launch<std::int16_t>(exec, frames, mosaic);
  if (type == PixelType::of<std::uint16_t>()) s.launch<std::uint16_t>(exec, frames, mosaic);
  if (type == PixelType::of<std::int32_t>()) s.launch<std::int32_t>(exec, frames, mosaic);
  if (type == PixelType::of<std::uint32_t>()) s.launch<std::uint32_t>(exec, frames, mosaic);
  return {reinterpret_cast<const std::byte*>(address_of(pixels)), PixelType::of<std::int32_t>(),
          shape, shape.sites(), frames.first_frame};
}

}  // namespace dekko::bragg
