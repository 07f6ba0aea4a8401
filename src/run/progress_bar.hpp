#pragma once

#include <cstdint>

#include "dekko/run/pipeline.hpp"

namespace dekko::run {

/// Draws on stderr, if that is a terminal, and clears its line at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(std::int64_t done, const Plan& plan);

 private:
  bool visible_ = false;
};

}  // namespace dekko::run
