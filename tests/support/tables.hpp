#pragma once

#include <gtest/gtest.h>

#include <cstring>

#include "dekko/core/columns.hpp"

namespace dekko::test {

template <template <class> class Columns>
testing::AssertionResult same_bits(const HostTable<Columns>& a, const HostTable<Columns>& b) {
  if (a.offsets != b.offsets) {
    return testing::AssertionFailure()
           << "offsets differ: " << a.rows() << " and " << b.rows() << " rows";
  }
  std::string differing;
  a.each_column(
      [&](const ColumnInfo& info, const auto& x, const auto& y) {
        if (x.size() != y.size() ||
            (!x.empty() && std::memcmp(x.data(), y.data(), x.size() * sizeof(x[0])) != 0)) {
          differing.append(" ").append(info.name);
        }
      },
      a, b);
  if (differing.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "columns differ:" << differing;
}

}  // namespace dekko::test
