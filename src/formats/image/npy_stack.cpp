/// NumPy's .npy files, versions 1 to 3.
#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <regex>

#include "core/text.hpp"
#include "formats/image/image_formats.hpp"
#include "formats/text/numbers.hpp"

namespace dekko::io {
namespace {

using core::concat;

class NpyStack final : public ImageStack {
 public:
  NpyStack(const ImageFile& file, Ranks ranks)
      : ImageStack(file.name), source_(file), file_(file.readable(), std::ios::binary) {
    const std::string header = read_header();
    const std::string type = field(header, "descr", "['\"]([^'\"]*)['\"]");
    if (type.size() == 3) {
      const bool native_is_big = std::endian::native == std::endian::big;
      number_ = {type[1], type[2] - '0', type[0] == '>' || (type[0] == '=' && native_is_big)};
    }
    if (type == "|b1") number_.kind = 'u';
    if (!number_.is_known()) {
      refuse("must hold integers or real numbers of up to 64 bits, but has " + core::quote(type));
    }
    fortran_order_ = field(header, "fortran_order", "(True|False)") == "True";
    describe(lengths_in(field(header, "shape", "\\(([^)]*)\\)")), number_.kind == 'f',
             number_.bytes, ranks);
    const std::int64_t needed = data_start_ + shape().size() * number_.bytes;
    const auto size = file.end.value_or(std::filesystem::file_size(file.readable())) - file.start;
    if (size < needed) refuse(concat("is truncated: it has ", size, " of ", needed, " bytes"));
    // Each np.save to an open file adds an array.
    std::string next(std::min<std::int64_t>(size - needed, 6), '\0');
    read_bytes(needed, std::ssize(next), next.data());
    if (next == "\x93NUMPY") refuse("holds several arrays, one after another; stack them into one");
  }

 private:
  void read_bytes(std::int64_t offset, std::int64_t n, void* to) {
    if (!file_.seekg(source_.start + offset).read(static_cast<char*>(to), n))
      refuse("is truncated");
  }

  std::string read_header() {
    std::array<unsigned char, 12> start{};
    read_bytes(0, start.size(), start.data());
    const int version = start[6];
    if (version < 1 || version > 3) refuse(concat("has the unknown NPY version ", version));
    const int header_start = version == 1 ? 10 : 12;
    std::int64_t length = 0;
    for (int byte = header_start - 1; byte >= 8; --byte) length = length << 8 | start[byte];
    // The limit of NumPy's own reader.
    if (length > 10000) refuse(concat("has an NPY header of ", length, " bytes, over 10000"));
    std::string header(length, '\0');
    read_bytes(header_start, length, header.data());
    data_start_ = header_start + length;
    return header;
  }

  std::string field(const std::string& header, const std::string& key,
                    const std::string& pattern) const {
    std::smatch found;
    if (!std::regex_search(header, found, std::regex(key + "['\"] *: *" + pattern))) {
      refuse("its NPY header has no plain " + key);
    }
    return found[1];
  }

  static std::vector<std::int64_t> lengths_in(const std::string& tuple) {
    std::vector<std::int64_t> lengths;
    const std::regex number("-?[0-9]+");
    for (std::sregex_iterator at(tuple.begin(), tuple.end(), number), end; at != end; ++at) {
      lengths.push_back(parse_integer(at->str()).value_or(INT64_MAX));
    }
    return lengths;
  }

  void read_into(const Slab& slab, void* values) override {
    auto* const packed = static_cast<char*>(values);
    if (fortran_order_) {
      read_transposed(slab, packed);
    } else {
      const std::int64_t band_bytes = slab.shape.sites() * number_.bytes;
      for (std::int64_t f = 0; f < slab.shape.frames; ++f) {
        const std::int64_t first =
            (slab.first_frame + f) * shape().sites() + slab.first_row * shape().columns;
        read_bytes(data_start_ + first * number_.bytes, band_bytes, packed + f * band_bytes);
      }
    }
    number_.widen(values, slab.shape.size(), value_bytes());
  }

  /// Where Fortran order puts a frame among the others.
  std::int64_t stored_frame(std::int64_t frame) const {
    std::int64_t place = 0;
    for (auto length = heading_.axes.rbegin(); length != heading_.axes.rend(); ++length) {
      place = place * *length + frame % *length;
      frame /= *length;
    }
    return place;
  }

  /// In Fortran order a column's rows follow each other, each with all its frames.
  void read_transposed(const Slab& slab, char* packed) {
    const std::int64_t bytes = number_.bytes;
    const std::int64_t all_frames = shape().frames;
    const std::int64_t rows_at_once = std::max<std::int64_t>(1, (1 << 17) / all_frames);
    std::vector<std::int64_t> places(slab.shape.frames);
    for (std::int64_t f = 0; f < slab.shape.frames; ++f) {
      places[f] = stored_frame(slab.first_frame + f);
    }
    const auto [lowest, highest] = std::ranges::minmax(places);
    std::vector<char> stretch;
    for (std::int64_t column = 0; column < slab.shape.columns; ++column) {
      for (std::int64_t row = 0; row < slab.shape.rows; row += rows_at_once) {
        const std::int64_t rows = std::min(rows_at_once, slab.shape.rows - row);
        const std::int64_t first =
            (column * shape().rows + slab.first_row + row) * all_frames + lowest;
        stretch.resize(((rows - 1) * all_frames + highest - lowest + 1) * bytes);
        read_bytes(data_start_ + first * bytes, std::ssize(stretch), stretch.data());
        for (std::int64_t r = 0; r < rows; ++r) {
          for (std::int64_t f = 0; f < slab.shape.frames; ++f) {
            const std::int64_t to =
                f * slab.shape.sites() + (row + r) * slab.shape.columns + column;
            std::memcpy(packed + to * bytes,
                        &stretch[(r * all_frames + places[f] - lowest) * bytes], bytes);
          }
        }
      }
    }
  }

  ImageFile source_;
  std::ifstream file_;
  StoredNumber number_{};
  bool fortran_order_ = false;
  std::int64_t data_start_ = 0;
};

}  // namespace

std::unique_ptr<ImageStack> open_npy(const ImageFile& file, Ranks ranks) {
  return std::make_unique<NpyStack>(file, ranks);
}

}  // namespace dekko::io
