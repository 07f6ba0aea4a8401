#include "seeding/kernels/packed_sort.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <optional>

#include "kernel/launch.hpp"
#include "kernel/workspace.hpp"

namespace dekko::seeding {
namespace {

/// Leaves the indices in `order`, or -1 in its first place. Of equal keys, the later comes first.
void sort_in_one_wave(Span<const float> keys, int n, Interval range, Span<int> order,
                      Span<int> memory, int words) {
  using namespace kernel;
  launch_waves(
      "test", ExecutionSpace(), 1, KOKKOS_LAMBDA(int) {
        const PackedSort sort(keys, n, order, memory, words);
        const bool is_sorted = sort.run(
            range, [&](int a, int b) { return keys[a] != keys[b] ? keys[a] < keys[b] : a > b; });
        for_each_step(n, [&](int first, Mask live) {
          store_front(order + first, is_sorted ? sort.indices(first, live) : splat(-1), live);
        });
      });
}

std::optional<std::vector<int>> order_of(const std::vector<float>& values, int words) {
  const ExecutionSpace exec;
  kernel::Workspace workspace(1 << 20);
  kernel::Buffer<float> keys(workspace, "keys");
  kernel::Buffer<int> order(workspace, "order"), memory(workspace, "memory");
  const auto n = static_cast<int>(values.size());
  const auto [low, high] = std::minmax_element(values.begin(), values.end());
  sort_in_one_wave(upload(exec, keys, values), n, {*low, *high}, order.reserve(exec, n),
                   memory.reserve(exec, words), words);
  std::vector<int> found;
  detail::copy_out(exec, found, kernel::view_of(order.span(), n));
  exec.fence();
  return found[0] < 0 ? std::nullopt : std::optional(found);
}

TEST(PackedSort, OrdersKeysThatAreEqualOrOneBitApart) {
  for (const int n : {1, 2, 9, 64, 256, 257, 3000, +PackedSort::most_keys}) {
    core::RandomStream random(n, 0);
    std::vector<float> values;
    while (std::ssize(values) < n) {
      const int kind = values.empty() ? 2 : random.below(4);
      values.push_back(kind == 0   ? values.back()
                       : kind == 1 ? std::nextafter(values.back(), -9.F)
                                   : static_cast<float>(random.uniform(-3, 5)));
    }
    std::vector<int> expected(n);
    std::iota(expected.begin(), expected.end(), 0);
    std::sort(expected.begin(), expected.end(),
              [&](int a, int b) { return std::pair(values[a], b) < std::pair(values[b], a); });
    EXPECT_EQ(order_of(values, PackedSort::least_words(n)), expected) << n;
    EXPECT_EQ(order_of(values, PackedSort::most_words(n)), expected) << n;
  }
}

TEST(PackedSort, GivesUpOnlyOnABucketThatIsTooLarge) {
  const auto sorts = [](int n) {
    return order_of(std::vector(n, 1.5F), PackedSort::most_words(n)).has_value();
  };
  EXPECT_TRUE(sorts(tuning::max_ranked_bucket));
  EXPECT_FALSE(sorts(tuning::max_ranked_bucket + 1));
}

}  // namespace
}  // namespace dekko::seeding
