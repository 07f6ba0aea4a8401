/// The usual conversions between the machine's own numbers, which need no lock. Each gives what
/// H5Tconvert gives.
#pragma once

#include <hdf5.h>

#include <cstddef>

namespace dekko::io {

/// Of n values, which lie `stride` bytes apart in `from`.
using NativeConversion = void (*)(const std::byte* from, std::size_t stride, std::size_t n,
                                  std::byte* to);

/// Null if only HDF5 can do it. The caller holds an Hdf5Lock.
NativeConversion native_conversion(hid_t from, hid_t to);

}  // namespace dekko::io
