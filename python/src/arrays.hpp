/// Python's arrays as the library's, and back, without a copy.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "dekko/run/pipeline.hpp"
#include "runtime.hpp"

namespace dekko::python {

namespace nb = nanobind;

/// Is guarded by the GIL, and starts Kokkos.
const Device& device();

/// The caller's arrays, held for one call. Each value of `given` is an array, a pair of one and its
/// unit, a list of strings, or else a string that says why it is none of these. Such a fault
/// counts only in an array that the tables list.
class Borrowed {
 public:
  Borrowed(const nb::dict& given, const std::vector<run::TableInfo>& tables);

  Arrays arrays;

 private:
  Array array_of(const std::string& name, nb::handle value);

  std::vector<nb::ndarray<nb::ro>> held_;
};

/// A list of strings, a NumPy array, or, for one on a GPU, an object for DLPack.
nb::object exported(const Array& array);

}  // namespace dekko::python
