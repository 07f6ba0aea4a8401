#include "sensor/pipeline/remedies.hpp"

#include <algorithm>

#include "dekko/core/math.hpp"
#include "dekko/sensor/columns.hpp"
#include "run/tables.hpp"

namespace dekko::sensor {
namespace {

template <class T>
void zero_in(Array& image, const Shape& slab, const Margin& margin, bool zeroes_negative,
             bool zeroes_undefined, std::vector<std::uint8_t>& marks) {
  const auto mark_of = [zeroes_negative, zeroes_undefined](T value) -> int {
    if (!core::is_finite(value)) return zeroes_undefined ? flag::undefined : 0;
    return zeroes_negative && value < 0 ? flag::negative : 0;
  };
  const Array host = run::on_host(image);
  const std::span<const T> values = host.span<T>();
  if (std::none_of(values.begin(), values.end(), mark_of)) return;
  const Shape own = image.stack();
  marks.resize(slab.size());
  std::uint8_t* mark = marks.data();
  for (std::int64_t frame = 0; frame < slab.frames; ++frame) {
    for (std::int64_t row = 0; row < slab.rows; ++row) {
      const T* const line =
          &values[(frame % own.frames * own.rows + (row + margin.top) % own.rows) * own.columns];
      for (std::int64_t column = 0; column < slab.columns; ++column) {
        *mark++ |= mark_of(line[own.columns > 1 ? column + margin.left : 0]);
      }
    }
  }
  std::vector<T> mended(values.begin(), values.end());
  std::replace_if(mended.begin(), mended.end(), mark_of, T{0});
  image = Array::of(image.name, std::move(mended), image.shape);
}

}  // namespace

void zero_bad_values(Arrays& images, const Shape& slab, const Margin& margin,
                     const FileOptions& options) {
  std::vector<std::uint8_t> marks;
  for (Array& image : images) {
    // No gain can be 0.
    if (image.name == "gain") continue;
    const bool is_signed = image.name == "offset" || image.name == "black";
    const bool negative = options.negative != Remedy::refuse && !is_signed;
    const bool undefined = options.undefined != Remedy::refuse;
    if (image.type == NumberType::of<float>())
      zero_in<float>(image, slab, margin, negative, undefined, marks);
    if (image.type == NumberType::of<double>())
      zero_in<double>(image, slab, margin, negative, undefined, marks);
  }
  if (!marks.empty()) images.add(Array::of("zeroed", std::move(marks), lengths_of(slab)));
}

void flag_zeroed_sites(const Array& zeroed, const FileOptions& options, Arrays& results) {
  const int shown = (options.negative == Remedy::flag ? flag::negative : 0) |
                    (options.undefined == Remedy::flag ? flag::undefined : 0);
  const std::span<const std::uint8_t> marks = zeroed.span<std::uint8_t>();
  std::vector<std::int64_t> sites(2);
  for (const int mark : marks) {
    sites[0] += (mark & flag::negative) != 0 ? 1 : 0;
    sites[1] += (mark & flag::undefined) != 0 ? 1 : 0;
  }
  results.add(Array::of("zeroed_sites", std::move(sites)));
  if (shown == 0) return;
  Array& plain = *std::ranges::find(results, "flags", &Array::name);
  std::vector<std::uint8_t> flags = run::values_of<std::uint8_t>(plain);
  // A benchmark repeats its frames.
  for (std::size_t first = 0; first < flags.size(); first += marks.size()) {
    for (std::size_t i = 0; i < marks.size(); ++i) flags[first + i] |= marks[i] & shown;
  }
  Array flagged = Array::of("flags", std::move(flags), plain.shape);
  flagged.place = plain.place;
  plain = flagged;
}

}  // namespace dekko::sensor
