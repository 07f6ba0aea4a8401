#pragma once

#include "core/fold.hpp"
#include "muon/batch.hpp"

namespace dekko::muon {

/// The threads that fit one bucket. A fit is mostly serial, so a small bucket gets one thread and
/// a GPU's wave is filled with buckets. A large one gets the whole wave.
class Squad : public core::Crew {
 public:
  DEKKO_INLINE explicit Squad(bool whole_wave)
      : Crew(whole_wave ? core::for_each_worker() : 0, whole_wave ? core::for_each_workers : 1),
        shared_(core::on_gpu && whole_wave) {}

  DEKKO_INLINE void sync() const {
    if (shared_) core::sync_wave();
  }

  /// Runs f on the leader, after the squad's earlier work, and tells all its result.
  template <class F>
  DEKKO_INLINE auto lead(const F& f) const {
    sync();
    decltype(f()) result{};
    if (leads()) result = f();
    sync();
    return shared_ ? core::from_lane(result, 0) : result;
  }

  template <class T>
  DEKKO_INLINE T merged(const T& own) const {
    sync();
    return shared_ ? core::merge_workers(own) : own;
  }

 private:
  bool shared_;
};

/// Calls body(bucket, squad) for each bucket, the large ones first.
template <class Body>
struct SquadKernel {
  Body body;

  int waves() const {
    return body.batch.large_buckets + core::ceil_div(body.batch.buckets, +core::for_each_workers);
  }

  KOKKOS_FUNCTION void operator()(int wave) const {
    const Batch& batch = body.batch;
    const bool large = wave < batch.large_buckets;
    const int index =
        large ? batch.large[wave]
              : (wave - batch.large_buckets) * core::for_each_workers + core::for_each_worker();
    if (index < batch.buckets && batch.bucket[index].is_large() == large) body(index, Squad(large));
  }
};

/// The highest score, and of equal ones the first in `order`.
template <class Payload>
struct Best {
  double score = -core::double_infinity;
  std::int64_t order = -1;
  Payload payload{};

  DEKKO_INLINE bool found() const { return order >= 0; }
  DEKKO_INLINE void merge(const Best& other) {
    if (other.score > score || (other.score == score && other.order < order)) *this = other;
  }
};

}  // namespace dekko::muon
