#include "formats/hdf5/postponed_transfers.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <functional>
#include <stdexcept>
#include <system_error>

#include "formats/hdf5/hdf5_handle.hpp"
#include "formats/positioned_io.hpp"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

namespace dekko::io {

struct PostponingDriver {
  // The Hdf5Lock guards these.
  static inline H5FD_class_t usual{};
  static inline PostponedTransfers* collector = nullptr;

  static bool postpones(H5FD_t* file, H5FD_mem_t kind, PostponedTransfers::Transfer transfer) {
    if (collector == nullptr || kind != H5FD_MEM_DRAW) return false;
    const std::span all = collector->values_, own = transfer.values;
    if (std::less()(own.data(), all.data()) ||
        std::greater()(own.data() + own.size(), all.data() + all.size())) {
      return false;
    }
    if (void* handle = nullptr;
        collector->descriptor_ < 0 && usual.get_handle(file, H5P_DEFAULT, &handle) >= 0) {
      collector->descriptor_ = fcntl(*static_cast<int*>(handle), F_DUPFD_CLOEXEC, 0);
    }
    if (collector->descriptor_ < 0) return false;
    // The system takes a few long writes faster than many short ones.
    auto& noted = collector->transfers_;
    if (!noted.empty() && noted.back().is_followed_by(transfer)) {
      noted.back().values = {noted.back().values.data(), noted.back().values.size() + own.size()};
    } else {
      noted.push_back(transfer);
    }
    return true;
  }

  static herr_t read(H5FD_t* file, H5FD_mem_t kind, hid_t list, haddr_t address, std::size_t size,
                     void* values) {
    auto* const bytes = static_cast<std::byte*>(values);
    if (postpones(file, kind, {address, {bytes, size}, bytes})) return 0;
    return usual.read(file, kind, list, address, size, values);
  }

  static herr_t write(H5FD_t* file, H5FD_mem_t kind, hid_t list, haddr_t address, std::size_t size,
                      const void* values) {
    if (postpones(file, kind, {address, {static_cast<const std::byte*>(values), size}, nullptr}))
      return 0;
    return usual.write(file, kind, list, address, size, values);
  }
};

hid_t postponing_driver() {
  static hid_t driver = -1;
  // A host program may have closed the library since.
  if (H5Iget_type(driver) == H5I_VFL && H5Iis_valid(driver) > 0) return driver;
  // Only an open file shows its driver's functions.
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_fapl_sec2(access);
  H5FD_t* const any = H5FDopen("/dev/null", H5F_ACC_RDONLY, access, HADDR_UNDEF);
  if (any == nullptr) throw std::runtime_error("HDF5 cannot open files: " + hdf5_cause());
  H5FD_class_t own = PostponingDriver::usual = *any->cls;
  H5FDclose(any);
  own.terminate = nullptr;
  own.read = PostponingDriver::read;
  own.write = PostponingDriver::write;
  return driver = H5FDregister(&own);
}

PostponedTransfers::Collecting::Collecting(PostponedTransfers& transfers,
                                           std::span<const std::byte> values) {
  transfers.values_ = values;
  PostponingDriver::collector = &transfers;
}

PostponedTransfers::Collecting::~Collecting() { PostponingDriver::collector = nullptr; }

PostponedTransfers::~PostponedTransfers() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool PostponedTransfers::narrow(std::size_t first, std::span<std::byte> to) {
  if (transfers_.size() != 1 || transfers_[0].values.size() != values_.size()) return false;
  transfers_[0] = {transfers_[0].address + first, to, to.data()};
  return true;
}

void PostponedTransfers::carry_out() const {
  for (const auto& [address, values, target] : transfers_) {
    const auto place = static_cast<std::int64_t>(address);
    const int error = target != nullptr
                          ? transfer_at(descriptor_, place, std::span(target, values.size()))
                          : transfer_at(descriptor_, place, values);
    if (error == ends_early) throw std::runtime_error("the file ends early");
    if (error != 0) throw std::runtime_error(std::generic_category().message(error));
  }
}

}  // namespace dekko::io
