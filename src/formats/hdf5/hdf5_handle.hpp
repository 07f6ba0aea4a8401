/// What the reader and the writer share of HDF5's C interface.
#pragma once

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "dekko/core/shape.hpp"

namespace dekko::io {

/// Held around every use of HDF5, most builds of which are not thread-safe. It also keeps HDF5 from
/// printing errors, and then puts the host program's handler back.
class Hdf5Lock {
 public:
  Hdf5Lock() : lock_(mutex()) {
    ++depth();
    H5Eget_auto2(H5E_DEFAULT, &handler_, &handler_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  ~Hdf5Lock() {
    H5Eset_auto2(H5E_DEFAULT, handler_, handler_data_);
    --depth();
  }
  Hdf5Lock(const Hdf5Lock&) = delete;
  Hdf5Lock& operator=(const Hdf5Lock&) = delete;

  /// By this thread, which must then not wait for others.
  static bool is_held() { return depth() > 0; }

 private:
  static int& depth() {
    thread_local int locks = 0;
    return locks;
  }
  static std::recursive_mutex& mutex() {
    static std::recursive_mutex instance;
    return instance;
  }

  std::lock_guard<std::recursive_mutex> lock_;
  H5E_auto2_t handler_ = nullptr;
  void* handler_data_ = nullptr;
};

/// Owns an identifier of any kind; a negative one is a failed call's.
class Handle {
 public:
  explicit Handle(hid_t id = -1) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (id_ < 0) return;
    const Hdf5Lock lock;
    H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor)
  hid_t release() { return std::exchange(id_, -1); }

 private:
  hid_t id_;
};

inline Handle integer_type(std::size_t bytes, bool is_signed) {
  Handle type(H5Tcopy(H5T_NATIVE_INT64));
  H5Tset_size(type, bytes);
  H5Tset_sign(type, is_signed ? H5T_SGN_2 : H5T_SGN_NONE);
  return type;
}

/// The lengths of a dataspace.
inline std::vector<hsize_t> extents_of(hid_t space) {
  std::vector<hsize_t> sizes(std::max(H5Sget_simple_extent_ndims(space), 0));
  H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
  return sizes;
}

/// For HDF5's functions that first tell the length of a name, and then give it.
template <class Get>
std::string name_from(const Get& get) {
  std::string name(std::max<ssize_t>(get(nullptr, 0), 0), '\0');
  get(name.data(), name.size() + 1);
  return name;
}

/// The innermost cause of the call that has just failed.
inline std::string hdf5_cause() {
  std::string cause = "unknown HDF5 error";
  const auto keep = [](unsigned /*depth*/, const H5E_error2_t* error, void* text) -> herr_t {
    // The search for a filter's plugin hides the message that names the filter.
    if (error->maj_num != H5E_PLUGIN) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep, &cause);
  // A failed system call comes with a page of detail around the system's message.
  const std::string lead = "error message = '";
  const std::size_t start = cause.find(lead);
  if (cause.find("bad version number") != std::string::npos ||
      cause.find("version out of bounds") != std::string::npos) {
    return "a newer HDF5 than this build's has written it (" + cause +
           "); write it with an earlier libver, or convert it with h5repack --high=2";
  }
  if (start == std::string::npos) return cause;
  cause.erase(0, start + lead.size());
  return cause.substr(0, cause.find('\''));
}

/// Selects a slab in a space of up to three dimensions, and returns its space in memory.
inline Handle select_slab(hid_t space, const Slab& slab) {
  const auto size = [](std::int64_t n) { return static_cast<hsize_t>(n); };
  const std::array start{size(slab.first_frame), size(slab.first_row), size(0)};
  const std::array count{size(slab.shape.frames), size(slab.shape.rows), size(slab.shape.columns)};
  const int rank = H5Sget_simple_extent_ndims(space);
  if (rank == 0) return Handle(H5Screate(H5S_SCALAR));
  H5Sselect_hyperslab(space, H5S_SELECT_SET, &start.at(3 - rank), nullptr, &count.at(3 - rank),
                      nullptr);
  return Handle(H5Screate_simple(rank, &count.at(3 - rank), nullptr));
}

/// Does without locks on the many cluster file systems that lack them.
inline Handle file_access() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
  H5Pset_file_locking(access, true, true);
#endif
  return access;
}

}  // namespace dekko::io
