/// Stacks of images, stored as [frame, row, column].
#pragma once

#include <cstdint>

namespace dekko {

struct Shape {
  std::int64_t frames = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;

  std::int64_t sites() const { return rows * columns; }
  std::int64_t size() const { return frames * sites(); }
  bool operator==(const Shape&) const = default;
};

/// A band of whole rows in consecutive frames of a stack.
struct Slab {
  std::int64_t first_frame = 0;
  std::int64_t first_row = 0;
  Shape shape;

  bool operator==(const Slab&) const = default;
};

}  // namespace dekko
