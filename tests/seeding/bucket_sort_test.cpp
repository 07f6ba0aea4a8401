#include "seeding/kernels/bucket_sort.hpp"

#include <gtest/gtest.h>

#include <numeric>

#include "kernel/launch.hpp"
#include "kernel/workspace.hpp"

namespace dekko::seeding {
namespace {

struct ByTens {
  template <class F, class I>
  DEKKO_INLINE I bucket(F key, I /*item*/) const {
    return kernel::to_int(key / 10.F);
  }
  template <class I>
  DEKKO_INLINE static I tie(I item) {
    return -item;
  }
};

void sort_in_one_wave(KeyedItems input, KeyedItems spare, int n, Span<int> edges, int buckets) {
  using namespace kernel;
  launch_waves(
      "test", ExecutionSpace(), 1, KOKKOS_LAMBDA(int) {
        bucket_sort<LargeBuckets::merge>(input, spare, n, edges, buckets, ByTens{},
                                         [&](Ints rank, Floats, Ints item, Mask live) {
                                           scatter(input.items, rank, item, live);
                                         });
      });
}

TEST(BucketSort, OrdersByKeyThenTie) {
  const ExecutionSpace exec;
  kernel::Workspace workspace(1 << 20);
  kernel::Buffer<float> keys(workspace, "keys"), spare_keys(workspace, "spare_keys");
  kernel::Buffer<int> items(workspace, "items"), spare_items(workspace, "spare_items");
  kernel::Buffer<int> edges(workspace, "edges");
  for (const int n : {1, 2, 8, 9, 31, 64, 65, 700}) {
    for (const int buckets : {1, 3, 100}) {
      core::RandomStream random(n, buckets);
      std::vector<float> values(n);
      for (float& value : values) value = static_cast<float>(random.below(10 * buckets));
      std::vector<int> order(n);
      std::iota(order.begin(), order.end(), 0);
      upload(exec, keys, values);
      upload(exec, items, order);
      upload(exec, edges, std::vector<int>(buckets + 1, 9));
      sort_in_one_wave({keys.span(), items.span()},
                       {spare_keys.reserve(exec, n), spare_items.reserve(exec, n)}, n, edges.span(),
                       buckets);
      std::vector<int> found;
      detail::copy_out(exec, found, kernel::view_of(items.span(), n));
      exec.fence();
      std::sort(order.begin(), order.end(),
                [&](int a, int b) { return std::pair(values[a], b) < std::pair(values[b], a); });
      EXPECT_EQ(found, order);
      EXPECT_EQ(kernel::read_back(exec, edges.span() + buckets), n);
    }
  }
}

}  // namespace
}  // namespace dekko::seeding
