// The threads are kept between calls, since starting one takes as long as reading 300 kB.
#include "core/host_threads.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

namespace dekko::core {
namespace {

class SharedLoop {
 public:
  SharedLoop(std::int64_t n, const std::function<void(std::int64_t)>& f)
      : end_(n), f_(f), lowest_failure_(n) {}

  void work() {
    for (std::int64_t i = 0; (i = next_++) < end_;) {
      try {
        f_(i);
      } catch (...) {
        next_ = end_;
        const std::lock_guard lock(mutex_);
        if (i < lowest_failure_) error_ = std::current_exception();
        lowest_failure_ = std::min(lowest_failure_, i);
      }
    }
  }
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

  /// The pool's lock guards this.
  int helpers = 0;
  std::condition_variable helper_left;

 private:
  std::int64_t end_;
  const std::function<void(std::int64_t)>& f_;
  std::atomic<std::int64_t> next_ = 0;
  std::mutex mutex_;
  std::int64_t lowest_failure_;
  std::exception_ptr error_;
};

class ThreadPool {
 public:
  /// Is never destroyed, as its threads may still be asleep at the exit. A forked process has none
  /// of them, and gets a new pool.
  static ThreadPool& instance() {
    static ThreadPool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
      return new ThreadPool;
    }();
    return *pool;
  }

  void run(SharedLoop& loop, int helpers) {
    std::unique_lock lock(mutex_);
    wanted_.insert(wanted_.end(), helpers, &loop);
    try {
      for (; idle_ < std::ssize(wanted_); ++idle_) std::thread(&ThreadPool::serve, this).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // Those that there are do the work.
    }
    lock.unlock();
    for (int i = 0; i < helpers; ++i) work_came_.notify_one();
    loop.work();
    lock.lock();
    std::erase(wanted_, &loop);
    loop.helper_left.wait(lock, [&] { return loop.helpers == 0; });
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (work_came_.wait_for(lock, std::chrono::seconds(1), [&] { return !wanted_.empty(); })) {
      SharedLoop& loop = *wanted_.front();
      wanted_.pop_front();
      --idle_;
      ++loop.helpers;
      lock.unlock();
      loop.work();
      lock.lock();
      ++idle_;
      if (--loop.helpers == 0) loop.helper_left.notify_one();
    }
    --idle_;
  }

  std::mutex mutex_;
  std::condition_variable work_came_;
  std::deque<SharedLoop*> wanted_;  ///< Once for each helper that it could use.
  std::ptrdiff_t idle_ = 0;
};

}  // namespace

void on_threads(std::int64_t n, int threads, const std::function<void(std::int64_t)>& f) {
  SharedLoop loop(n, f);
  if (const auto helpers = static_cast<int>(std::min<std::int64_t>(threads, n) - 1); helpers > 0) {
    ThreadPool::instance().run(loop, helpers);
  } else {
    loop.work();
  }
  loop.rethrow();
}

}  // namespace dekko::core
