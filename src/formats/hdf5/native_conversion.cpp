#include "formats/hdf5/native_conversion.hpp"

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace dekko::io {
namespace {

template <class From, class To>
void convert_natively(const std::byte* from, std::size_t stride, std::size_t n, std::byte* to) {
  const auto convert = [=](auto step) {
    for (std::size_t i = 0; i < n; ++i) {
      From value;
      std::memcpy(&value, from + i * step, sizeof(value));
      auto result = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse)
      if constexpr (std::is_same_v<From, double> && std::is_same_v<To, float>) {
        // HDF5 does not round down to the largest float.
        using Limits = std::numeric_limits<float>;
        result = value > Limits::max() ? Limits::infinity() : result;
        result = value < Limits::lowest() ? -Limits::infinity() : result;
      }
      std::memcpy(to + i * sizeof(To), &result, sizeof(result));
    }
  };
  // A constant stride lets the compiler use vectors.
  stride == sizeof(From) ? convert(std::integral_constant<std::size_t, sizeof(From)>())
                         : convert(stride);
}

template <class From>
NativeConversion conversion_from(hid_t to) {
  if (H5Tequal(to, H5T_NATIVE_FLOAT) > 0) return convert_natively<From, float>;
  if (H5Tequal(to, H5T_NATIVE_DOUBLE) > 0) return convert_natively<From, double>;
  if constexpr (std::is_integral_v<From>) {
    if (H5Tequal(to, std::is_signed_v<From> ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT64) > 0)
      return convert_natively<From, std::int64_t>;
  }
  return nullptr;
}

}  // namespace

NativeConversion native_conversion(hid_t from, hid_t to) {
  const auto is = [from](hid_t type) { return H5Tequal(from, type) > 0; };
  if (is(H5T_NATIVE_DOUBLE)) return conversion_from<double>(to);
  if (is(H5T_NATIVE_FLOAT)) return conversion_from<float>(to);
  if (is(H5T_NATIVE_INT64)) return conversion_from<std::int64_t>(to);
  if (is(H5T_NATIVE_INT32)) return conversion_from<std::int32_t>(to);
  if (is(H5T_NATIVE_UINT32)) return conversion_from<std::uint32_t>(to);
  if (is(H5T_NATIVE_INT16)) return conversion_from<std::int16_t>(to);
  if (is(H5T_NATIVE_UINT16)) return conversion_from<std::uint16_t>(to);
  if (is(H5T_NATIVE_UINT8)) return conversion_from<std::uint8_t>(to);
  return nullptr;
}

}  // namespace dekko::io
