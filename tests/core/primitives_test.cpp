#include <gmock/gmock.h>

#include <numeric>

#include "dekko/core/random.hpp"
#include "kernel/lanes.hpp"
#include "kernel/scan.hpp"
#include "kernel/sort.hpp"

namespace dekko::kernel {
namespace {

template <class T>
auto fetch(Span<T> on_device, std::size_t n) {
  std::vector<std::remove_const_t<T>> values;
  detail::copy_out(ExecutionSpace(), values, view_of(on_device, n));
  ExecutionSpace().fence();
  return values;
}

template <class T>
struct DeviceArray {
  explicit DeviceArray(const std::vector<T>& values) : size(values.size()) {
    upload(ExecutionSpace(), buffer, values);
  }
  Span<T> span() const { return buffer.span(); }
  std::vector<T> values() const { return fetch(span(), size); }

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
    const DeviceArray<int> sums(std::vector<int>(n, -1));
    scanner.exclusive(ExecutionSpace(), array.span(), sums.span(), n);
    EXPECT_EQ(array.values(), values) << n;
    scanner.exclusive(ExecutionSpace(), array.span(), n);
    std::exclusive_scan(values.begin(), values.end(), values.begin(), 0);
    EXPECT_EQ(sums.values(), values) << n;
    EXPECT_EQ(array.values(), values) << n;
  }
}

struct ScanInParts {
  Span<int> values;
  int n;

  DEKKO_INLINE void operator()(int /*wave*/) const { exclusive_scan_in_parts(values, n); }
};

TEST(Scan, InPartsEqualsASerialSum) {
  for (const int n : {0, 1, 4, 6, 159, 160, 161, 321, 1000}) {
    std::vector<int> values = random_ints(n, 9);
    const DeviceArray<int> array(values);
    launch_waves("scan", ExecutionSpace(), 1, ScanInParts{array.span(), n});
    std::exclusive_scan(values.begin(), values.end(), values.begin(), 0);
    EXPECT_EQ(array.values(), values) << n;
  }
}

TEST(ReadBack, GivesTheValueFromBeforeTheWorkThatFollows) {
  const ExecutionSpace exec;
  const DeviceArray<int> word({0});
  const auto set = [&](int value) { fill("set", exec, word.span(), 1, value); };
  set(-7);
  EXPECT_EQ(read_back(exec, word.span(), [&] { set(1 << 20); }), -7);
  EXPECT_THROW(read_back(exec, word.span(), [] { throw std::runtime_error("no room"); }),
               std::runtime_error);
  set(3);
  EXPECT_EQ(read_back(exec, word.span()), 3);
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
  Span<const int> offsets;
  DEKKO_INLINE Segment operator()(int /*i*/, const Item& item) const {
    return {offsets[item.segment], offsets[item.segment + 1]};
  }
};

TEST(MergeRuns, EqualsAStableSortOfEachSegment) {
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
    Span<const Item> sorted =
        merge_runs("test", ExecutionSpace(), input.span(), spare.span(), offsets.back(), 1, longest,
                   ByOffsets{edges.span()}, ByKey{});
    for (std::size_t s = 0; s + 1 < offsets.size(); ++s) {
      std::stable_sort(items.begin() + offsets[s], items.begin() + offsets[s + 1], ByKey{});
    }
    EXPECT_EQ(fetch(sorted, items.size()), items) << longest;
  }
}

/// Packs the odd values, and then gives their count, the sum, the least and the largest of all.
void summarise(Span<const int> values, int n, Span<int> odd, Span<int> summary) {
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
        once([&] { memcpy(checked(summary, 4), &s, sizeof(s)); });
      });
}

TEST(Lanes, AgreeWithScalarCode) {
  for (const int n : {1, 7, 8, 40, 1000}) {
    const std::vector<int> values = random_ints(n, 1000);
    const DeviceArray<int> input(values), packed(values), summary({0, 0, 0, 0});
    summarise(input.span(), n, packed.span(), summary.span());
    std::vector<int> odd;
    std::copy_if(values.begin(), values.end(), std::back_inserter(odd),
                 [](int v) { return v % 2; });
    EXPECT_EQ(fetch(packed.span(), odd.size()), odd);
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

void evaluate(Span<double> results, int n) {
  Kokkos::parallel_for(
      "test", range_policy(ExecutionSpace(), n),
      KOKKOS_LAMBDA(int i) { results[i] = mixed_functions(i); });
}

TEST(Math, KernelsGiveTheHostsBits) {
  std::vector<double> want(50'000);
  const DeviceArray<double> got(want);
  evaluate(got.span(), static_cast<int>(want.size()));
  for (std::size_t i = 0; i < want.size(); ++i) want[i] = mixed_functions(static_cast<int>(i));
  EXPECT_EQ(got.values(), want);
}

TEST(Workspace, GrowsOnlyAndKeepsToItsLimit) {
  const ExecutionSpace exec;
  Workspace workspace(4000);
  Buffer<int> first(workspace, "first"), second(workspace, "second");
  const Span<const int> data = first.reserve(exec, 500);
  EXPECT_EQ(first.reserve(exec, 10), data);
  EXPECT_THROW(second.reserve(exec, 500), MemoryLimitError);
  EXPECT_THROW(first.reserve(exec, 1001), MemoryLimitError);
  EXPECT_EQ(first.span(), data);
  second.reserve(exec, second.largest());
  EXPECT_EQ(workspace.available(), 0);
}

void count_visits(const View<int>& visits) {
  kernel::launch_runs<7>(
      "visit", ExecutionSpace(), static_cast<int>(visits.size()), KOKKOS_LAMBDA(int first, int n) {
        kernel::for_each(n, [&](int i) { Kokkos::atomic_add(&visits(first + i), 1); });
      });
}

TEST(Launches, RunsCoverEachItemOnce) {
  for (const int items : {1, 7, 8, 15, 897, 100'003}) {
    const View<int> visits("visits", items);
    count_visits(visits);
    std::vector<int> found;
    detail::copy_out(ExecutionSpace(), found, visits);
    ExecutionSpace().fence();
    EXPECT_EQ(found, std::vector<int>(items, 1)) << items;
  }
}

}  // namespace
}  // namespace dekko::kernel
