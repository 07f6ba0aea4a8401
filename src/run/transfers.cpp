#include "run/transfers.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/staging_pool.hpp"
#include "kernel/copy_stream.hpp"
#include "run/tables.hpp"

namespace dekko::run {
namespace {

/// Pinning costs several copies, so only a block that has come round again gets it.
void pin_if_reused(const kernel::CopyStream& stream, const Array& array) {
  core::StagingBlock* const block = core::staging_block_of(array.owner);
  if (block == nullptr || block->uses < 2 || block->page_lock) return;
  block->page_lock = stream.page_lock(block->memory, block->capacity);
}

}  // namespace

struct Transfer::State {
  State(std::shared_ptr<kernel::CopyStream> stream, Arrays ends)
      : stream(std::move(stream)), ends(std::move(ends)) {}
  ~State() {
    if (stream) stream->wait();
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  std::shared_ptr<kernel::CopyStream> stream;
  Arrays ends;
};

Transfer::Transfer(std::shared_ptr<kernel::CopyStream> stream, Arrays ends)
    : state_(std::make_shared<State>(std::move(stream), std::move(ends))) {}

void Transfer::wait() {
  const std::shared_ptr<State> state = std::exchange(state_, {});
  if (state && !std::exchange(state->stream, {})->wait()) {
    throw std::runtime_error("the GPU has failed during a copy");
  }
}

void Transfers::connect() {
  if (is_connected_) return;
  up_ = std::make_shared<kernel::CopyStream>();
  down_ = std::make_shared<kernel::CopyStream>();
  is_connected_ = true;
}

std::shared_ptr<const void> Transfers::send(const Array& array,
                                            std::vector<Buffer>& buffers) const {
  for (const Buffer& buffer : buffers) {
    if (buffer.owner.lock() == array.owner && buffer.source == array.data &&
        buffer.bytes == array.bytes()) {
      return buffer.memory;
    }
  }
  const auto unused =
      std::ranges::find_if(buffers, [](const Buffer& b) { return b.memory.use_count() <= 1; });
  std::atomic_thread_fence(std::memory_order_acquire);
  Buffer& buffer = unused != buffers.end() ? *unused : buffers.emplace_back();
  if (buffer.capacity < array.bytes()) {
    buffer = {};
    const std::int64_t capacity = array.bytes() + array.bytes() / 8;
    buffer.memory = up_->allocate(capacity);
    if (!buffer.memory) return {};
    buffer.capacity = capacity;
  }
  pin_if_reused(*up_, array);
  up_->queue(buffer.memory.get(), array.data, array.bytes());
  buffer = {buffer.memory, buffer.capacity, array.owner, array.data, array.bytes()};
  return buffer.memory;
}

Transfer Transfers::upload(Arrays& in) {
  const bool sends = is_connected_;
  Transfer transfer = sends ? Transfer(up_, in) : Transfer();
  for (Array& array : in) {
    if (array.data == nullptr || core::staging_block_of(array.owner) == nullptr) continue;
    Column& column = columns_[array.name];
    GpuCopy copy{column.is_wanted, {}, array.data, array.bytes()};
    if (sends && *column.is_wanted) copy.memory = send(array, column.buffers);
    array.gpu_copy = std::make_shared<const GpuCopy>(std::move(copy));
  }
  return transfer;
}

Transfer Transfers::download(Arrays& results) {
  const Arrays on_gpu = results;
  for (Array& array : results) {
    if (std::exchange(array.on_gpu, false)) allocate(array);
  }
  Arrays ends = results;
  ends.add(on_gpu, "gpu/");
  Transfer transfer(down_, std::move(ends));
  auto from = on_gpu.begin();
  for (const Array& to : results) {
    if (const Array& source = *from++; source.on_gpu && source.bytes() > 0) {
      pin_if_reused(*down_, to);
      down_->queue(const_cast<void*>(to.data), source.data, source.bytes());
    }
  }
  return transfer;
}

}  // namespace dekko::run
