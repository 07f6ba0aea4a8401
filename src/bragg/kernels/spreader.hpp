#pragma once

#include "bragg/mosaic.hpp"
#include "dekko/bragg/decoder.hpp"

namespace dekko::bragg {

/// Copies frames into their mosaic, on the device.
class Spreader {
 public:
  explicit Spreader(std::int64_t memory_limit);
  ~Spreader();
  Spreader(const Spreader&) = delete;
  Spreader& operator=(const Spreader&) = delete;

  /// The result is valid until the next call.
  Frames run(const ExecutionSpace& exec, const Frames& frames, const Mosaic& mosaic);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dekko::bragg
