#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <thread>

#include "core/text.hpp"
#include "run/network.hpp"

namespace dekko::run {
namespace {

/// MPI counts in ints, so a longer message goes in pieces. Even an empty one has a piece.
template <class Byte, class Move>
void in_pieces(std::span<Byte> bytes, const Move& move) {
  do {
    const std::size_t size = std::min<std::size_t>(bytes.size(), 1 << 30);
    move(bytes.data(), static_cast<int>(size));
    bytes = bytes.subspan(size);
  } while (!bytes.empty());
}

NodeShare share_of_node(const std::vector<int>& cpus) {
  std::array<int, CPU_SETSIZE> users{};
  for (const int cpu : cpus) users[cpu] = 1;
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, node);
  int local_rank = 0;
  MPI_Comm_rank(node, &local_rank);
  MPI_Comm_free(&node);
  int rivals = 1;
  for (const int cpu : cpus) rivals = std::max(rivals, users[cpu]);
  return {local_rank, std::max(static_cast<int>(cpus.size()) / rivals, 1), rivals > 1};
}

/// MPI's own waiting would keep the lock from the other threads, and spin on a core that has
/// kernels to run. Each test moves a few fragments of a long message, so several come in a row.
void complete(MPI_Request& request, std::unique_lock<std::mutex>& lock) {
  for (int tests = 1, done = 0;; ++tests) {
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0) return;
    if (tests % 64 != 0) continue;
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(10));
    lock.lock();
  }
}

/// MPI's default error handler ends the launch, so no result needs a check.
class MpiNetwork final : public Network {
 public:
  explicit MpiNetwork(const std::vector<int>& cpus) : share_(share_of_node(cpus)) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }
  ~MpiNetwork() override { MPI_Finalize(); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  NodeShare node_share() const override { return share_; }

  void send(int to, int tag, std::span<const char> bytes) override {
    in_pieces(bytes, [&](const char* piece, int size) {
      std::unique_lock lock(mutex_);
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Isend(piece, size, MPI_BYTE, to, tag, MPI_COMM_WORLD, &request);
      complete(request, lock);
    });
  }

  std::optional<Envelope> probe(int tag) override {
    const std::lock_guard lock(mutex_);
    int found = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, tag == any_tag ? MPI_ANY_TAG : tag, MPI_COMM_WORLD, &found, &status);
    if (found == 0) return std::nullopt;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    return Envelope{status.MPI_SOURCE, status.MPI_TAG, static_cast<std::size_t>(size)};
  }

  void receive(int from, int tag, std::span<char> bytes) override {
    in_pieces(bytes, [&](char* piece, int size) {
      std::unique_lock lock(mutex_);
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Irecv(piece, size, MPI_BYTE, from, tag, MPI_COMM_WORLD, &request);
      complete(request, lock);
    });
  }

 private:
  std::mutex mutex_;
  int rank_ = 0;
  int size_ = 1;
  NodeShare share_;
};

std::string library() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string words = text.data();
  return words.substr(0, words.find_first_of(",\n"));
}

std::unique_ptr<Network> connect(const std::vector<int>& cpus) {
  int threading = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
  auto network = std::make_unique<MpiNetwork>(cpus);
  if (threading < MPI_THREAD_SERIALIZED) core::refuse(library(), " was built without threads");
  return network;
}

}  // namespace

extern "C" const Mpi dekko_mpi{connect, library};

}  // namespace dekko::run
