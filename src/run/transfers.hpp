/// The copies of a loop of batches to and from a GPU, which overlap with the kernels of the batches
/// before and after them.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "dekko/core/arrays.hpp"

namespace dekko {

namespace kernel {
class CopyStream;
}

/// What an array of the host has on the GPU.
struct GpuCopy {
  /// A pipeline sets it, to have later arrays of this name sent ahead.
  std::shared_ptr<std::atomic<bool>> is_wanted;
  std::shared_ptr<const void> memory = {};  ///< Null unless this one was.
  const void* source = nullptr;
  std::int64_t bytes = 0;
};

namespace run {

/// Copies that are under way. It keeps both their ends until they are done.
class Transfer {
 public:
  Transfer() = default;
  Transfer(std::shared_ptr<kernel::CopyStream> stream, Arrays ends);

  void wait();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

class Transfers {
 public:
  /// On the main thread, once the device has started. Nothing is sent ahead before that.
  void connect();
  /// On the reading thread. Gives the arrays in staging memory their `gpu_copy`.
  Transfer upload(Arrays& in);
  /// On the main thread, once the kernels are done. Puts arrays of the host in the place of those
  /// on the GPU.
  Transfer download(Arrays& results);

 private:
  struct Buffer {
    std::shared_ptr<void> memory;
    std::int64_t capacity = 0;
    std::weak_ptr<const void> owner = {};  ///< Of what it holds, which a source may give again.
    const void* source = nullptr;
    std::int64_t bytes = 0;
  };
  struct Column {
    std::shared_ptr<std::atomic<bool>> is_wanted = std::make_shared<std::atomic<bool>>();
    std::vector<Buffer> buffers;
  };

  std::shared_ptr<const void> send(const Array& array, std::vector<Buffer>& buffers) const;

  std::map<std::string, Column> columns_;
  std::shared_ptr<kernel::CopyStream> up_, down_;
  std::atomic<bool> is_connected_ = false;
};

}  // namespace run
}  // namespace dekko
