#include "run/batch_loop.hpp"

#include <deque>
#include <future>
#include <limits>

#include "core/staging_pool.hpp"
#include "run/stopwatch.hpp"
#include "run/tables.hpp"
#include "run/transfers.hpp"

namespace dekko::run {
namespace {

template <class Step>
void timed(double& seconds, const Step& step) {
  const Stopwatch stopwatch;
  step();
  seconds += stopwatch.seconds();
}

/// A batch's input or its results.
struct Loaded {
  ItemRange items;
  Arrays arrays = {};
  Transfer transfer = {};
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

/// Rethrows what a batch has thrown on the device, with its place in the input.
[[noreturn]] void rethrow_placed(const Job& job, ItemRange items) {
  const Origin origin = job.pipeline.origin_of(items.first);
  const std::int64_t first = items.first - origin.items.first;
  try {
    throw;
  } catch (const MemoryLimitError& error) {
    throw MemoryLimitError(
        core::concat(origin.prefix(), job.plan.item_name, " ", first, " ", error.what()));
  } catch (const EventError& error) {
    throw error.placed(origin.prefix(), first);
  } catch (const InputError& error) {
    core::refuse(origin.prefix(), error.what());
  }
}

class Loop {
 public:
  Loop(const Job& job, const NextBatch& next, const StoreBatch& store)
      : job_(job), next_(next), store_(store) {}

  void run() {
    for (std::optional<Loaded> current = load_next(); current;) {
      const ItemRange items = current->items;
      auto reading = std::async(policy_for(items), [this] { return load_next(); });
      std::optional<Loaded> results = compute(*current);
      current.reset();
      if (results) {
        // First, so that a run that is stopped keeps this batch.
        store(std::move(*results));
        if (job_.progress) job_.progress(items.end());
        current = reading.get();
        size_limit_.count_fitted_batch();
        continue;
      }
      if (const std::optional<Loaded> next = reading.get()) redo_.push_front(next->items);
      const std::int64_t front = first_half(items);
      size_limit_.lower(std::max(front, items.count - front));
      redo_.push_front(items);
      current = load_next();
    }
    if (writing_.valid()) writing_.get();
  }

 private:
  bool is_lone(ItemRange items) const { return items == job_.plan.items; }
  bool overlaps_copies(ItemRange items) const { return has_gpu() && !is_lone(items); }
  std::launch policy_for(ItemRange items) const {
    return is_lone(items) ? std::launch::deferred : std::launch::async;
  }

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
    Loaded loaded{*items};
    std::exception_ptr error;
    try {
      timed(job_.times.read, [&] { loaded.arrays = job_.pipeline.read(*items); });
    } catch (const InputError&) {
      error = std::current_exception();
    }
    if (job_.after_reading) job_.after_reading();
    if (error) std::rethrow_exception(error);
    if (overlaps_copies(*items)) {
      timed(job_.times.read, [&] { loaded.transfer = transfers_.upload(loaded.arrays); });
    }
    return loaded;
  }

  /// How many of the items go first if they are split: all, if they cannot be.
  std::int64_t first_half(ItemRange items) const {
    if (items.count < 2) return items.count;
    const std::int64_t half =
        job_.pipeline.unit_end(items.first + items.count / 2 - 1) - items.first;
    return half < items.count ? half : job_.pipeline.unit_end(items.first) - items.first;
  }

  Loaded collect(const Loaded& in) {
    Loaded out{in.items, job_.pipeline.collect()};
    for (const Array& array : in.arrays) {
      if (array.group() == "events" || array.name == "notes/warning") out.arrays.add(array);
    }
    for (Array& array : out.arrays) {
      if (!array.owner) array = owned(array);
      array.gpu_copy.reset();
    }
    if (overlaps_copies(in.items)) {
      wait_for_device();
      out.transfer = transfers_.download(out.arrays);
    } else if (!job_.may_stay_on_gpu || !is_lone(in.items)) {
      out.arrays = on_host(std::move(out.arrays));
    }
    return out;
  }

  /// Nothing if the batch must be halved.
  std::optional<Loaded> compute(Loaded& in) {
    const auto on_device = [&](double& seconds, const auto& step) {
      timed(seconds, [&] {
        step();
        wait_for_device();
      });
    };
    start_device();
    if (overlaps_copies(in.items)) transfers_.connect();
    try {
      std::optional<Loaded> results;
      on_device(job_.times.upload, [&] {
        in.transfer.wait();
        job_.pipeline.load(in.arrays, in.items);
      });
      on_device(job_.times.run, [&] { job_.pipeline.run(); });
      on_device(job_.times.download, [&] { results = collect(in); });
      fresh_workspace_ = false;
      return results;
    } catch (const MemoryLimitError&) {
      // What earlier batches left in the workspace may be all that is in the way.
      if (writing_.valid()) writing_.get();
      wait_for_device();
      job_.pipeline.release_memory();
      core::free_spare_staging();
      const bool had_leftovers = !std::exchange(fresh_workspace_, true);
      if (first_half(in.items) < in.items.count) return std::nullopt;
      if (had_leftovers) return compute(in);
      rethrow_placed(job_, in.items);
    } catch (const InputError&) {
      rethrow_placed(job_, in.items);
    }
  }

  void store(Loaded results) {
    const ItemRange items = results.items;
    if (writing_.valid()) writing_.get();
    writing_ = std::async(policy_for(items), [this, held = std::move(results)]() mutable {
      timed(job_.times.write, [&] {
        held.transfer.wait();
        store_(held.items, std::exchange(held.arrays, {}));
      });
    });
    if (is_lone(items)) writing_.get();
  }

  const Job& job_;
  const NextBatch& next_;
  const StoreBatch& store_;
  Transfers transfers_;
  std::deque<ItemRange> redo_;  ///< Comes before the rest of the batches.
  SizeLimit size_limit_;        ///< Changes only while no thread is reading.
  bool fresh_workspace_ = true;
  std::future<void> writing_;
};

}  // namespace

std::optional<ItemRange> Batches::next() {
  if (std::exchange(started_, true) && planned_ == end_) return std::nullopt;
  ItemRange range{planned_, 0};
  const std::int64_t last = std::min(end_, pipeline_.origin_of(planned_).items.end());
  const bool weighs = limits_.bytes < unlimited_memory;
  for (std::int64_t bytes = 0; planned_ < last && range.count < limits_.items;) {
    const std::int64_t end = pipeline_.unit_end(planned_);
    for (std::int64_t item = planned_; weighs && item < end; ++item) {
      bytes += pipeline_.item_bytes(item);
    }
    if (range.count > 0 && bytes > limits_.bytes) break;
    planned_ = end;
    range.count = end - range.first;
  }
  return range;
}

void run_batches(const Job& job, const NextBatch& next, const StoreBatch& store) {
  Loop(job, next, store).run();
}

}  // namespace dekko::run
