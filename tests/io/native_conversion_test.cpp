#include "formats/hdf5/native_conversion.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

namespace dekko::test {
namespace {

TEST(NativeConversion, GivesTheBitsOfHdf5AtAnyStride) {
  const std::vector<hid_t> types{H5T_NATIVE_DOUBLE, H5T_NATIVE_FLOAT,  H5T_NATIVE_INT64,
                                 H5T_NATIVE_UINT64, H5T_NATIVE_INT32,  H5T_NATIVE_UINT32,
                                 H5T_NATIVE_INT16,  H5T_NATIVE_UINT16, H5T_NATIVE_UINT8};
  constexpr std::size_t n = 5000;
  constexpr double largest_float = std::numeric_limits<float>::max();
  std::mt19937_64 random(1);
  std::vector<std::uint64_t> words(2 * n);
  for (std::uint64_t& word : words) word = random();
  // The first would round down to a finite float.
  const std::vector<double> edges{std::nextafter(largest_float, 1e300), -largest_float, 1e-45, -0.};
  std::memcpy(words.data(), edges.data(), edges.size() * sizeof(double));
  const auto* const bytes = reinterpret_cast<const std::byte*>(words.data());

  int pairs = 0;
  for (const hid_t from : types) {
    for (const hid_t to : types) {
      const io::NativeConversion convert = io::native_conversion(from, to);
      if (convert == nullptr) continue;
      ++pairs;
      const std::size_t size = H5Tget_size(from), new_size = H5Tget_size(to);
      for (const std::size_t stride : {size, size + 3}) {
        std::vector<std::byte> expected(8 * n), found(new_size * n);
        for (std::size_t i = 0; i < n; ++i)
          std::memcpy(&expected[i * size], bytes + i * stride, size);
        ASSERT_GE(H5Tconvert(from, to, n, expected.data(), nullptr, H5P_DEFAULT), 0);
        expected.resize(found.size());
        convert(bytes, stride, n, found.data());
        EXPECT_TRUE(found == expected) << size << " to " << new_size << " bytes, at " << stride;
      }
    }
  }
  EXPECT_GT(pairs, 16);
}

}  // namespace
}  // namespace dekko::test
