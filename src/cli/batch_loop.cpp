#include "cli/batch_loop.hpp"

#include <deque>
#include <future>
#include <limits>

#include "cli/backend.hpp"
#include "core/text.hpp"

namespace dekko::cli {
namespace {

template <class Step>
void timed(double& seconds, const Step& step) {
  const Stopwatch stopwatch;
  step();
  seconds += stopwatch.seconds();
}

struct Loaded {
  ItemRange items;
  std::unique_ptr<Batch> batch;
};

/// The most items to try at once. A batch that does not fit wastes its reading and its run, so
/// those after it start out as small as its halves. They grow again, as the cause may have passed.
class SizeLimit {
 public:
  std::int64_t items() const { return items_; }

  void lower(std::int64_t items) {
    items_ = items;
    fitted_ = 0;
  }
  void count_fitted_batch() {
    constexpr int batches_before_doubling = 16;
    if (items_ > none / 2 || ++fitted_ < batches_before_doubling) return;
    items_ *= 2;
    fitted_ = 0;
  }

 private:
  static constexpr std::int64_t none = std::numeric_limits<std::int64_t>::max();

  std::int64_t items_ = none;
  int fitted_ = 0;
};

class Loop {
 public:
  Loop(Job& job, const NextBatch& next, const std::string& input_name, const StoreBatch& store)
      : job_(job), next_(next), input_name_(input_name), store_(store) {}

  LoopTimes run() {
    for (std::optional<Loaded> current = load_next(); current;) {
      auto reading = std::async(std::launch::async, [this] { return load_next(); });
      const bool fitted = compute(*current);
      std::optional<Loaded> next = reading.get();
      const ItemRange items = current->items;
      if (fitted) {
        size_limit_.count_fitted_batch();
        store(std::move(*current));
        current = std::move(next);
        continue;
      }
      if (next) redo_.push_front(next->items);
      const std::int64_t front = first_half(items);
      size_limit_.lower(std::max(front, items.count - front));
      redo_.push_front(items);
      next.reset();
      current.reset();
      current = load_next();
    }
    if (writing_.valid()) writing_.get();
    return times_;
  }

 private:
  std::optional<Loaded> load_next() {
    std::optional<ItemRange> items = redo_.empty() ? next_() : redo_.front();
    if (!redo_.empty()) redo_.pop_front();
    if (!items) return std::nullopt;
    while (items->count > size_limit_.items()) {
      const std::int64_t front = first_half(*items);
      if (front >= items->count) break;
      redo_.push_front({items->first + front, items->count - front});
      items->count = front;
    }
    Loaded loaded{*items, job_.batch(*items)};
    timed(times_.read, [&] { loaded.batch->read(); });
    return loaded;
  }

  /// How many of the items go first if they are split: all, if they cannot be.
  std::int64_t first_half(ItemRange items) const {
    if (items.count < 2) return items.count;
    const std::int64_t half = job_.unit_end(items.first + items.count / 2 - 1) - items.first;
    return half < items.count ? half : job_.unit_end(items.first) - items.first;
  }

  /// False if the batch must be halved.
  bool compute(const Loaded& loaded) {
    const auto on_device = [&](double& seconds, void (Batch::*step)()) {
      timed(seconds, [&] {
        (*loaded.batch.*step)();
        wait_for_device();
      });
    };
    try {
      on_device(times_.upload, &Batch::upload);
      on_device(times_.run, &Batch::run);
      on_device(times_.download, &Batch::download);
      fresh_workspace_ = false;
      return true;
    } catch (const MemoryLimitError& error) {
      // What earlier batches left in the workspace may be all that is in the way.
      job_.release_memory();
      const bool had_leftovers = !std::exchange(fresh_workspace_, true);
      if (first_half(loaded.items) < loaded.items.count) return false;
      if (had_leftovers) return compute(loaded);
      throw MemoryLimitError(core::concat(input_name_, ": ", job_.item_name(), " ",
                                          loaded.items.first, " ", error.what()));
    }
  }

  void store(Loaded loaded) {
    if (writing_.valid()) writing_.get();
    writing_ = std::async(std::launch::async, [this, owned = std::move(loaded)]() mutable {
      timed(times_.write, [&] { store_(owned.items, std::move(owned.batch)); });
    });
  }

  Job& job_;
  const NextBatch& next_;
  const std::string& input_name_;
  const StoreBatch& store_;
  std::deque<ItemRange> redo_;  ///< Comes before the rest of the plan.
  SizeLimit size_limit_;        ///< Changes only while no thread is reading.
  LoopTimes times_;             ///< Each thread has fields of its own.
  bool fresh_workspace_ = true;
  std::future<void> writing_;
};

}  // namespace

std::optional<ItemRange> BatchPlan::next() {
  if (std::exchange(started_, true) && planned_ == job_.items()) return std::nullopt;
  ItemRange range{planned_, 0};
  for (std::int64_t bytes = 0; planned_ < job_.items() && range.count < limits_.items;) {
    const std::int64_t end = job_.unit_end(planned_);
    for (std::int64_t item = planned_; item < end; ++item) bytes += job_.item_bytes(item);
    if (range.count > 0 && bytes > limits_.bytes) break;
    planned_ = end;
    range.count = end - range.first;
  }
  return range;
}

LoopTimes run_batches(Job& job, const NextBatch& next, const std::string& input_name,
                      const StoreBatch& store) {
  return Loop(job, next, input_name, store).run();
}

}  // namespace dekko::cli
