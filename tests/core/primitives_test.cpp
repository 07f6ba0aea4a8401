#include <gmock/gmock.h>

#include <numeric>

#include "dekko/core/random.hpp"
#include "kernel/bucket_sort.hpp"
#include "kernel/scan.hpp"
#include "kernel/segmented_sort.hpp"

namespace dekko::core {
namespace {

template <class T>
std::vector<T> fetch(const T* on_device, std::size_t n) {
  std::vector<T> values;
  detail::copy_out(ExecutionSpace(), values, View<const T>(on_device, n));
  ExecutionSpace().fence();
  return values;
}

template <class T>
struct DeviceArray {
  explicit DeviceArray(const std::vector<T>& values) : size(values.size()) {
    upload(ExecutionSpace(), buffer, values);
  }
  T* data() const { return buffer.data(); }
  std::vector<T> values() const { return fetch(data(), size); }

  Workspace workspace{1 << 30};
  Buffer<T> buffer{workspace, "test"};
  std::size_t size;
};

std::vector<int> random_ints(int n, int below) {
  RandomStream random(n, below);
  std::vector<int> values(n);
  for (int& value : values) value = random.below(below);
  return values;
}

TEST(Scan, EqualsASerialSum) {
  Workspace workspace(1 << 20);
  Scanner scanner(workspace);
  for (const int n : {0, 1, 7, 8, 33, 255, 257, 8192, 8193, 100'003, 3'000'001}) {
    std::vector<int> values = random_ints(n, 9);
    const DeviceArray<int> array(values);
    scanner.exclusive(ExecutionSpace(), array.data(), n);
    std::exclusive_scan(values.begin(), values.end(), values.begin(), 0);
    EXPECT_EQ(array.values(), values) << n;
  }
}

struct Item {
  int key;
  int segment;
  int origin;
  bool operator==(const Item&) const = default;
};
struct ByKey {
  DEKKO_INLINE bool operator()(const Item& a, const Item& b) const { return a.key < b.key; }
};
struct ByOffsets {
  const int* offsets;
  DEKKO_INLINE Segment operator()(int /*i*/, const Item& item) const {
    return {offsets[item.segment], offsets[item.segment + 1]};
  }
};

TEST(SegmentedSort, EqualsAStableSortOfEachSegment) {
  for (const int longest : {1, 5, 16, 17, 32, 33, 3000}) {
    std::vector<int> lengths = random_ints(20, longest + 1);
    lengths.push_back(longest);
    std::vector<int> offsets{0};
    std::vector<Item> items;
    for (const int length : lengths) {
      for (const int key : random_ints(length, 50)) {
        items.push_back(
            {key, static_cast<int>(offsets.size()) - 1, static_cast<int>(items.size())});
      }
      offsets.push_back(static_cast<int>(items.size()));
    }
    const DeviceArray<Item> input(items), spare(items);
    const DeviceArray<int> edges(offsets);
    const Item* sorted = segmented_sort("test", ExecutionSpace(), input.data(), spare.data(),
                                        offsets.back(), longest, ByOffsets{edges.data()}, ByKey{});
    for (std::size_t s = 0; s + 1 < offsets.size(); ++s) {
      std::stable_sort(items.begin() + offsets[s], items.begin() + offsets[s + 1], ByKey{});
    }
    EXPECT_EQ(fetch(sorted, items.size()), items) << longest;
  }
}

struct ByTens {
  template <class F, class I>
  DEKKO_INLINE I bucket(F key, I /*item*/) const {
    return to_int(key / 10.F);
  }
  DEKKO_INLINE static Ints tie(Ints item) { return -item; }
};

void sort_in_one_wave(KeyedItems input, KeyedItems spare, int n, int* edges, int buckets) {
  launch_waves(
      "test", ExecutionSpace(), 1, KOKKOS_LAMBDA(int) {
        bucket_sort(input, spare, n, edges, buckets, ByTens{},
                    [&](Ints rank, Floats, Ints item, Mask live) {
                      scatter(input.items, rank, item, live);
                    });
      });
}

TEST(BucketSort, OrdersByKeyThenTie) {
  for (const int n : {1, 2, 8, 9, 31, 64, 65, 700}) {
    for (const int buckets : {1, 3, 100}) {
      const std::vector<int> whole = random_ints(n, 10 * buckets);
      std::vector<int> order(n);
      std::iota(order.begin(), order.end(), 0);
      const DeviceArray<float> keys({whole.begin(), whole.end()}), spare_keys(keys.values());
      const DeviceArray<int> items(order), spare_items(order), edges(random_ints(buckets + 1, 9));
      sort_in_one_wave({keys.data(), items.data()}, {spare_keys.data(), spare_items.data()}, n,
                       edges.data(), buckets);
      std::sort(order.begin(), order.end(),
                [&](int a, int b) { return std::pair(whole[a], b) < std::pair(whole[b], a); });
      EXPECT_EQ(items.values(), order);
      EXPECT_EQ(edges.values().back(), n);
    }
  }
}

/// Packs the odd values, and then gives their count, the sum, the least and the largest of all.
void summarise(const int* values, int n, int* odd, int* summary) {
  launch_waves(
      "test", ExecutionSpace(), 1, KOKKOS_LAMBDA(int) {
        Quad<int> s{0, 0, INT_MAX, 0};
        for_each_step(n, [&](int first, Mask live) {
          const Ints value = load(values + first, live);
          const Compaction kept((value & 1) == 1);
          kept.store(odd + s.a, value);
          const Floats negated = select(live, -to_float(value), splat(-1e9F));
          s = {s.a + kept.count(), s.b + reduce_sum(value),
               min(s.c, -static_cast<int>(reduce_max(negated))),
               max(s.d, last_lane(prefix_max(value)))};
        });
        once([&] { memcpy(summary, &s, sizeof(s)); });
      });
}

TEST(Lanes, AgreeWithScalarCode) {
  for (const int n : {1, 7, 8, 40, 1000}) {
    const std::vector<int> values = random_ints(n, 1000);
    const DeviceArray<int> input(values), packed(values), summary({0, 0, 0, 0});
    summarise(input.data(), n, packed.data(), summary.data());
    std::vector<int> odd;
    std::copy_if(values.begin(), values.end(), std::back_inserter(odd),
                 [](int v) { return v % 2; });
    EXPECT_EQ(fetch(packed.data(), odd.size()), odd);
    EXPECT_THAT(summary.values(),
                testing::ElementsAre(odd.size(), std::accumulate(values.begin(), values.end(), 0),
                                     *std::min_element(values.begin(), values.end()),
                                     *std::max_element(values.begin(), values.end())));
  }
}

/// Every function of math.hpp, at arguments that `i` seeds.
DEKKO_INLINE double mixed_functions(int i) {
  RandomStream random(3, i);
  const double x = random.uniform(-1, 1);
  const double y = random.uniform(-1, 1);
  return atan2(y, x) + asin(x) * exp(20 * y) + log(abs(x)) * sincos(100 * y).sin;
}

void evaluate(double* results, int n) {
  launch_items(
      "test", ExecutionSpace(), n, KOKKOS_LAMBDA(int i) { results[i] = mixed_functions(i); });
}

TEST(Math, KernelsGiveTheHostsBits) {
  std::vector<double> want(50'000);
  const DeviceArray<double> got(want);
  evaluate(got.data(), static_cast<int>(want.size()));
  for (std::size_t i = 0; i < want.size(); ++i) want[i] = mixed_functions(static_cast<int>(i));
  EXPECT_EQ(got.values(), want);
}

TEST(Workspace, GrowsOnlyAndKeepsToItsLimit) {
  const ExecutionSpace exec;
  Workspace workspace(4000);
  Buffer<int> first(workspace, "first"), second(workspace, "second");
  const int* const data = first.reserve(exec, 500);
  EXPECT_EQ(first.reserve(exec, 10), data);
  EXPECT_THROW(second.reserve(exec, 500), MemoryLimitError);
  EXPECT_THROW(first.reserve(exec, 1001), MemoryLimitError);
  EXPECT_EQ(first.data(), data);
  second.reserve(exec, second.largest());
  EXPECT_EQ(workspace.available(), 0);
}

}  // namespace
}  // namespace dekko::core
