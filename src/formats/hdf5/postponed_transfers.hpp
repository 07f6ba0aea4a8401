/// HDF5 serves one thread at a time, so dekko lets it find where values lie in a file, and moves
/// them itself once the lock is free. HDF5 1.10 has no quick way to ask for a chunk's address, but
/// it tells its file driver.
#pragma once

#include <hdf5.h>

#include <cstddef>
#include <span>
#include <vector>

namespace dekko::io {

/// HDF5's usual driver, but one that heeds PostponedTransfers. The caller holds an Hdf5Lock.
hid_t postponing_driver();

/// Of values between one file and one buffer.
class PostponedTransfers {
 public:
  PostponedTransfers() = default;
  ~PostponedTransfers();
  PostponedTransfers(const PostponedTransfers&) = delete;
  PostponedTransfers& operator=(const PostponedTransfers&) = delete;

  /// Returns call(). What HDF5 would read straight into `values` or write straight from them in
  /// that call is only noted. The caller holds an Hdf5Lock.
  template <class Call>
  auto collect(std::span<const std::byte> values, const Call& call) {
    const Collecting collecting(*this, values);
    return call();
  }

  /// Needs no lock, and the file may have been closed. Throws std::runtime_error with the cause.
  void carry_out() const;
  /// If all the values are one postponed read, has it read only a part of them, to another place.
  bool narrow(std::size_t first, std::span<std::byte> to);

 private:
  friend struct PostponingDriver;

  struct Collecting {
    Collecting(PostponedTransfers& transfers, std::span<const std::byte> values);
    ~Collecting();
    Collecting(const Collecting&) = delete;
    Collecting& operator=(const Collecting&) = delete;
  };
  struct Transfer {
    haddr_t address;
    std::span<const std::byte> values;
    std::byte* target;  ///< The same values, or null for a write.

    bool is_followed_by(const Transfer& next) const {
      return next.address == address + values.size() &&
             next.values.data() == values.data() + values.size() &&
             (next.target == nullptr) == (target == nullptr);
    }
  };

  std::span<const std::byte> values_;
  int descriptor_ = -1;
  std::vector<Transfer> transfers_;
};

}  // namespace dekko::io
