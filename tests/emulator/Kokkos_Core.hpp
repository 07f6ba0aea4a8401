/// Stands in for the part of Kokkos that dekko's kernels use, as a HIP backend on one CPU thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include "emulator/hip_runtime.hpp"

#define KOKKOS_VERSION 50002
#define KOKKOS_ENABLE_HIP
#define KOKKOS_LAMBDA [=]
#define KOKKOS_FUNCTION
#define KOKKOS_INLINE_FUNCTION inline
#define KOKKOS_FORCEINLINE_FUNCTION inline

// NOLINTBEGIN(readability-identifier-naming): the names are Kokkos's.
namespace Kokkos {

namespace Impl {
struct HIPTraits {
  static constexpr int WarpSize = emulator::wave_width;
};
}  // namespace Impl

[[noreturn]] inline void abort(const char* message) {
  std::fputs(message, stderr);
  std::abort();
}

struct HostSpace {};
struct MemoryUnmanaged {};

struct DefaultExecutionSpace {
  using memory_space = HostSpace;

  void fence() const {}
  int concurrency() const { return 2048 * hip_device_prop().multiProcessorCount; }
  int hip_device() const { return 0; }
  void* hip_stream() const { return nullptr; }
  const hipDeviceProp_t& hip_device_prop() const { return emulator::device.properties; }
};

template <class T, std::size_t N>
struct Array {
  T values[N];  // NOLINT(modernize-avoid-c-arrays)

  constexpr T& operator[](std::size_t i) { return values[i]; }
  constexpr const T& operator[](std::size_t i) const { return values[i]; }
  constexpr T* data() { return values; }
  constexpr const T* data() const { return values; }
  static constexpr std::size_t size() { return N; }
};

struct Allocation {};
inline constexpr Allocation WithoutInitializing;

template <class... Properties>
Allocation view_alloc(const Properties&... /*properties*/) {
  return {};
}

template <class Pointer, class... Traits>
class View {
 public:
  using value_type = std::remove_pointer_t<Pointer>;
  using non_const_value_type = std::remove_const_t<value_type>;

  View() = default;
  View(Pointer data, std::size_t size) : data_(data), size_(size) {}
  View(Allocation /*uninitialized*/, std::size_t size)
      : owner_(emulator::garbage(size * sizeof(value_type))),
        data_(static_cast<Pointer>(owner_.get())),
        size_(size) {}
  template <class Other, class... OtherTraits>
  requires std::is_convertible_v<Other, Pointer> View(
      const View<Other, OtherTraits...>& other)  // NOLINT(google-explicit-constructor)
      : owner_(other.owner_), data_(other.data_), size_(other.size_) {}

  Pointer data() const { return data_; }
  std::size_t size() const { return size_; }

  View part(std::size_t begin, std::size_t end) const {
    View shorter = *this;
    shorter.data_ += begin;
    shorter.size_ = end - begin;
    return shorter;
  }

 private:
  template <class, class...>
  friend class View;

  std::shared_ptr<void> owner_;
  Pointer data_ = nullptr;
  std::size_t size_ = 0;
};

/// Of rank 0, for the result of a reduction.
template <class T, class... Traits>
requires std::is_arithmetic_v<T>
class View<T, Traits...> {
 public:
  explicit View(T* data) : data_(data) {}

  T& operator()() const { return *data_; }

 private:
  T* data_;
};

template <class AnyView, class Index>
AnyView subview(const AnyView& view, std::pair<Index, Index> range) {
  return view.part(range.first, range.second);
}

template <class To, class From>
void deep_copy(const DefaultExecutionSpace& /*exec*/, const To& to, const From& from) {
  if constexpr (requires { from.data(); }) {
    if (to.size() != from.size()) throw std::logic_error("deep_copy between unequal Views");
    std::copy_n(from.data(), to.size(), to.data());
  } else {
    std::fill_n(to.data(), to.size(), from);
  }
}

// A lane runs alone between two of its wave's operations, so plain operations are atomic.
template <class T>
T atomic_exchange(T* to, std::type_identity_t<T> value) {
  return std::exchange(*to, value);
}
template <class T>
T atomic_compare_exchange(T* to, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return atomic_exchange(to, *to == expected ? value : *to);
}
template <class T>
T atomic_fetch_add(T* to, std::type_identity_t<T> value) {
  return atomic_exchange(to, *to + value);
}
template <class T>
void atomic_add(T* to, std::type_identity_t<T> value) {
  *to += value;
}
template <class T>
T atomic_fetch_or(T* to, std::type_identity_t<T> value) {
  return atomic_exchange(to, *to | value);
}
template <class T>
T atomic_fetch_min(T* to, std::type_identity_t<T> value) {
  return atomic_exchange(to, std::min(*to, value));
}
template <class T>
T atomic_fetch_max(T* to, std::type_identity_t<T> value) {
  return atomic_exchange(to, std::max(*to, value));
}

template <class Index>
struct IndexType {};
template <unsigned Threads, unsigned Minimum>
struct LaunchBounds {};

template <class... Traits>
struct RangePolicy {
  RangePolicy(const DefaultExecutionSpace& /*exec*/, int begin, std::int64_t end)
      : begin(begin), end(static_cast<int>(end)) {}

  int begin;
  int end;
};

struct TeamMember {
  int team;
  int waves;

  int league_rank() const { return team; }
  int team_rank() const { return static_cast<int>(threadIdx.y); }
  int team_size() const { return waves; }
  [[gnu::always_inline]] void team_barrier() const { emulator::team_barrier(); }
};

template <class... Traits>
struct TeamPolicy {
  using member_type = TeamMember;

  TeamPolicy(const DefaultExecutionSpace& /*exec*/, int teams, int waves, int lanes)
      : teams(teams), waves(waves), lanes(lanes) {}

  int teams;
  int waves;
  int lanes;
};

template <class Body, class... Traits>
void parallel_for(const char* /*label*/, const RangePolicy<Traits...>& range, const Body& body) {
  const int n = range.end - range.begin;
  for (int i = 0; i < n; ++i) body(range.begin + emulator::in_order(i, n));
}

template <class T, class Space = HostSpace>
struct Min {
  explicit Min(T& least) : least(least) {}
  explicit Min(const View<T, Space>& view) : least(view()) {}

  T& least;
};

template <class Body, class T, class... Traits>
void parallel_reduce(const char* label, const RangePolicy<Traits...>& range, const Body& body,
                     Min<T> result) {
  result.least = std::numeric_limits<T>::max();
  parallel_for(label, range, [&](int i) { body(i, result.least); });
}

template <class Body, class Space, unsigned Threads, unsigned Minimum>
void parallel_for(const char* label,
                  const TeamPolicy<Space, LaunchBounds<Threads, Minimum>>& policy,
                  const Body& body) {
  emulator::Kernel kernel{.label = label, .bounds = {Threads, Minimum}};
  if constexpr (requires { Body::wanted; }) kernel.wanted = Body::wanted;
  emulator::launch(kernel, policy.teams, policy.waves, policy.lanes, [&](int team) {
    body(TeamMember{team, policy.waves});
  });
}

namespace Experimental {
enum class WorkItemProperty { HintLightWeight };

template <class Policy>
Policy require(const Policy& policy, WorkItemProperty /*property*/) {
  return policy;
}
}  // namespace Experimental

namespace Profiling {
inline void pushRegion(const std::string& /*name*/) {}
inline void popRegion() {}
}  // namespace Profiling

}  // namespace Kokkos
// NOLINTEND(readability-identifier-naming)
