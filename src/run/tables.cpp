#include "run/tables.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/units.hpp"

namespace dekko::run {
namespace {

/// Calls f(T{}).
template <class F>
void with_type(const Array& array, const F& f) {
  const auto as = [&](auto... zero) {
    return ((array.type == NumberType::of<decltype(zero)>() && (f(zero), true)) || ...);
  };
  if (!as(float{}, double{}, std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{},
          std::uint8_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{})) {
    core::refuse("/", array.name, ": must hold numbers");
  }
}

template <class To, class From>
bool is_kept(From value) {
  if constexpr (std::is_floating_point_v<To>) {
    return true;
  } else if constexpr (std::is_floating_point_v<From>) {
    // A larger one may have lost digits already.
    return std::abs(value) <= 2 / std::numeric_limits<From>::epsilon() &&
           value == std::trunc(value) && std::in_range<To>(static_cast<std::int64_t>(value));
  } else {
    // An id keeps its bits.
    return (sizeof(From) == 8 && sizeof(To) == 8) || std::in_range<To>(value);
  }
}

Array joined_offsets(const std::vector<const Array*>& parts) {
  std::vector<std::int64_t> all{0};
  for (const Array* part : parts) {
    const std::int64_t before = all.back();
    for (const std::int64_t end : part->span<std::int64_t>().subspan(1))
      all.push_back(before + end);
  }
  return Array::of(parts[0]->name, std::move(all));
}

Array joined_slabs(const std::vector<const Array*>& parts) {
  const Array& one = *parts[0];
  Shape whole = one.place.value_or(Placement{}).whole;
  std::int64_t first = std::numeric_limits<std::int64_t>::max(), end = 0;
  for (const Array* part : parts) {
    const Placement place = part->place.value_or(Placement{});
    if (place.whole.rows != whole.rows || place.whole.columns != whole.columns) {
      core::refuse("/", one.name, ": the frames differ in size");
    }
    first = std::min(first, place.first_frame);
    end = std::max(end, place.first_frame + part->stack().frames);
  }
  whole.frames = end - first;
  Array all{one.name, one.type, lengths_of(whole), nullptr, {}, one.unit};
  all.shape.erase(all.shape.begin(), all.shape.end() - std::ssize(one.shape));
  std::byte* const values = allocate(all);
  for (const Array* part : parts) {
    const Placement place = part->place.value_or(Placement{});
    const std::int64_t band = part->stack().sites() * one.type.bytes;
    for (std::int64_t f = 0; f < part->stack().frames; ++f) {
      const std::int64_t row = (place.first_frame - first + f) * whole.rows + place.first_row;
      std::copy_n(static_cast<const std::byte*>(part->data) + f * band, band,
                  values + row * whole.columns * one.type.bytes);
    }
  }
  return all;
}

Array joined_array(const std::vector<const Array*>& parts) {
  if (parts.size() == 1 || parts[0]->is_attribute()) return *parts.back();
  if (parts[0]->is_offsets()) return joined_offsets(parts);
  if (parts[0]->place) return joined_slabs(parts);
  Array all = *parts[0];
  all.shape[0] = 0;
  for (const Array* part : parts) {
    part->require(all.type);
    all.shape[0] += part->shape[0];
  }
  std::byte* next = allocate(all);
  for (const Array* part : parts) {
    next = std::copy_n(static_cast<const std::byte*>(part->data), part->bytes(), next);
  }
  return all;
}

}  // namespace

std::byte* allocate(Array& array) {
  const std::shared_ptr<std::byte> values = staging_memory(array.bytes());
  array.owner = values;
  array.data = values.get();
  return values.get();
}

Array owned(const Array& array) {
  Array copy = on_host(array);
  if (!copy.owner && array.data != nullptr) {
    std::copy_n(static_cast<const std::byte*>(array.data), array.bytes(), allocate(copy));
  }
  return copy;
}

Array sliced(Array array, ItemRange entries) {
  array.shape[0] = 1;
  array.data = static_cast<const std::byte*>(array.data) + entries.first * array.bytes();
  array.shape[0] = entries.count;
  return array;
}

Arrays joined(const std::vector<Arrays>& batches) {
  std::vector<std::string_view> names;
  std::map<std::string_view, std::vector<const Array*>> parts;
  for (const Arrays& batch : batches) {
    for (const Array& array : batch) {
      if (!parts.contains(array.name)) names.emplace_back(array.name);
      parts[array.name].push_back(&array);
    }
  }
  Arrays all;
  for (const std::string_view name : names) {
    std::vector<const Array*>& own = parts[name];
    std::vector<Array> copies;
    copies.reserve(own.size());
    for (const Array*& part : own) {
      if (part->on_gpu && own.size() > 1) part = &copies.emplace_back(on_host(*part));
    }
    all.add(joined_array(own));
  }
  return all;
}

Array converted(const Array& array, NumberType type) {
  if (array.type == type) return array;
  if (array.on_gpu) array.require(type);
  Array result = array;
  result.type = type;
  std::byte* const bytes = allocate(result);
  with_type(array, [&]<class From>(From) {
    const std::span<const From> values = array.span<From>();
    with_type(result, [&]<class To>(To) {
      const auto lost = std::find_if_not(values.begin(), values.end(), is_kept<To, From>);
      if (lost != values.end()) {
        core::refuse("/", array.name, ", row ", lost - values.begin(), ": ", *lost,
                     " is not an exact ", type.name());
      }
      std::transform(values.begin(), values.end(), reinterpret_cast<To*>(bytes),
                     [](From value) { return static_cast<To>(value); });
    });
  });
  return result;
}

Array in_unit(const Array& array, std::string_view given, std::string_view wanted) {
  const std::optional<core::Conversion> conversion = core::conversion(given, wanted);
  if (!conversion || (conversion->changes() && (array.on_gpu || array.type.kind != 'f'))) {
    core::refuse("/", array.name, ": ", core::unit_fault(given, wanted),
                 conversion && array.on_gpu ? " on a GPU" : "");
  }
  Array result = array;
  result.unit = wanted;
  if (!conversion->changes()) return result;
  const auto convert = [&]<class Real>(Real) {
    std::ranges::transform(array.span<Real>(), reinterpret_cast<Real*>(allocate(result)),
                           *conversion);
  };
  array.type.bytes == 4 ? convert(0.F) : convert(0.);
  return result;
}

Arrays MemorySink::take() { return joined(std::exchange(batches_, {})); }

}  // namespace dekko::run
