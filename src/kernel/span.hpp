/// How kernels reach memory. A `Span<T>` is a place in an array, and is used like a pointer:
/// `span[i]`, `span + n`, `span->member`, `span == nullptr`.
///
/// With DEKKO_CHECK_BOUNDS it knows the array's ends, and an access beyond them stops the program.
/// Otherwise it is the pointer itself, which takes one register and no reference count.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <type_traits>

#include "dekko/core/device.hpp"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#endif

namespace dekko::kernel {

#if defined(DEKKO_CHECK_BOUNDS)

inline constexpr bool checks_bounds = true;

/// The bytes that a span may reach, counted from its place.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t padded_end = 0;  ///< For operations on lanes that may touch the padding.
};

[[gnu::cold]] KOKKOS_INLINE_FUNCTION void out_of_bounds([[maybe_unused]] std::int64_t first,
                                                        [[maybe_unused]] std::int64_t n,
                                                        [[maybe_unused]] std::int64_t size) {
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
  std::fprintf(stderr, "dekko: elements [%jd, %jd) of a span of %jd\n", std::intmax_t{first},
               std::intmax_t{first + n}, std::intmax_t{size});
#endif
#if defined(__SANITIZE_ADDRESS__)
  __sanitizer_print_stack_trace();
#endif
  Kokkos::abort("dekko: a kernel's access is out of bounds\n");
}

/// Nothing here is forced inline, which would multiply the time to compile.
template <class T>
class Span {
 public:
  Span() = default;
  KOKKOS_FUNCTION Span(T* data, Extent extent) : data_(data), extent_(extent) {}
  // NOLINTBEGIN(google-explicit-constructor): the conversions of a pointer.
  KOKKOS_FUNCTION Span(std::nullptr_t) {}
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  KOKKOS_FUNCTION Span(const Span<U>& other) : Span(other.data(), other.extent()) {}
  // NOLINTEND(google-explicit-constructor)

  KOKKOS_FUNCTION T* data() const { return data_; }
  KOKKOS_FUNCTION Extent extent() const { return extent_; }

  /// The address of the n elements from `first`.
  KOKKOS_FUNCTION T* checked(std::int64_t first, std::int64_t n) const {
    if (n > 0 && (bytes(first) < extent_.begin || bytes(first + n) > extent_.end)) {
      out_of_bounds(first - extent_.begin / bytes(1), n, (extent_.end - extent_.begin) / bytes(1));
    }
    return data_ + first;
  }

  KOKKOS_FUNCTION T& operator[](std::int64_t i) const { return *checked(i, 1); }
  KOKKOS_FUNCTION T& operator*() const { return *checked(0, 1); }
  KOKKOS_FUNCTION T* operator->() const { return checked(0, 1); }

  KOKKOS_FUNCTION Span operator+(std::int64_t n) const {
    const std::int64_t by = bytes(n);
    return {data_ + n, {extent_.begin - by, extent_.end - by, extent_.padded_end - by}};
  }
  KOKKOS_FUNCTION Span operator-(std::int64_t n) const { return *this + -n; }
  KOKKOS_FUNCTION Span& operator+=(std::int64_t n) { return *this = *this + n; }
  KOKKOS_FUNCTION Span& operator++() { return *this += 1; }

  KOKKOS_FUNCTION std::ptrdiff_t operator-(const Span& other) const { return data_ - other.data_; }
  KOKKOS_FUNCTION bool operator==(const Span& other) const { return data_ == other.data_; }
  KOKKOS_FUNCTION bool operator!=(const Span& other) const { return data_ != other.data_; }
  KOKKOS_FUNCTION bool operator<(const Span& other) const { return data_ < other.data_; }

  KOKKOS_FUNCTION static std::int64_t bytes(std::int64_t n) { return n * std::int64_t{sizeof(T)}; }

 private:
  T* data_ = nullptr;
  Extent extent_;
};

/// Over `size` elements, which `padding` spare ones follow.
template <class T>
KOKKOS_FUNCTION Span<T> make_span(T* data, std::int64_t size, int padding = 0) {
  return {data, {0, Span<T>::bytes(size), Span<T>::bytes(size + padding)}};
}

/// The address of the first n elements, for code that takes them all at once.
template <class T>
KOKKOS_FUNCTION T* checked(const Span<T>& span, std::int64_t n) {
  return span.checked(0, n);
}

/// The same place, with the padding inside the bounds.
template <class T>
KOKKOS_FUNCTION Span<T> with_padding(const Span<T>& span) {
  const Extent extent = span.extent();
  return {span.data(), {extent.begin, extent.padded_end, extent.padded_end}};
}

/// The same bytes as elements of another type.
template <class To, class T>
KOKKOS_FUNCTION Span<To> span_cast(const Span<T>& span) {
  return {reinterpret_cast<To*>(span.data()), span.extent()};
}

/// An array inside a struct of scratch memory.
template <class T, int Size>
struct FixedArray {
  KOKKOS_FUNCTION T& operator[](int i) { return (*this + 0)[i]; }
  KOKKOS_FUNCTION const T& operator[](int i) const { return (*this + 0)[i]; }
  KOKKOS_FUNCTION Span<T> operator+(int n) { return make_span(+values, Size) + n; }
  KOKKOS_FUNCTION Span<const T> operator+(int n) const { return make_span(+values, Size) + n; }

  T values[Size];  // NOLINT(modernize-avoid-c-arrays)
};

#else

inline constexpr bool checks_bounds = false;

template <class T>
using Span = T*;

template <class T>
DEKKO_INLINE T* make_span(T* data, std::int64_t /*size*/, int /*padding*/ = 0) {
  return data;
}
template <class T>
DEKKO_INLINE T* checked(T* span, std::int64_t /*n*/) {
  return span;
}
template <class T>
DEKKO_INLINE T* with_padding(T* span) {
  return span;
}
template <class To, class T>
DEKKO_INLINE To* span_cast(T* span) {
  return reinterpret_cast<To*>(span);
}

template <class T, int Size>
using FixedArray = T[Size];  // NOLINT(modernize-avoid-c-arrays)

#endif

/// The address alone, for what touches no element, such as a prefetch.
template <class T>
DEKKO_INLINE T* address_of(Span<T> span) {
  return checked(span, 0);
}

/// Only the n elements from `first`, so that one part of an array cannot overrun into the next.
template <class T, class Index>
DEKKO_INLINE Span<T> subspan(Span<T> span, Index first, std::int64_t n) {
  return make_span(checked(span + first, n), n);
}

/// Over a View or a vector, on the host.
template <class Container>
auto span_of(Container&& values) {
  return make_span(values.data(), static_cast<std::int64_t>(values.size()));
}

/// Over one object's bytes, as elements of type T.
template <class T, class Object>
DEKKO_INLINE Span<T> span_over(Object& object) {
  constexpr std::size_t bytes = sizeof(Object);
  return make_span(reinterpret_cast<T*>(&object), bytes / sizeof(T));
}

}  // namespace dekko::kernel

namespace dekko {
using kernel::Span;  // NOLINT(misc-unused-using-decls)
}  // namespace dekko
