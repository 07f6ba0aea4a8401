/// A program that is linked with -ffast-math has its threads take denormal numbers for zero.
#pragma once

#include "dekko/core/table.hpp"

namespace dekko::kernel {

/// While it lives, the CPU threads of `exec` keep denormal numbers, as every GPU does.
class KeepDenormals {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): range_policy takes one in place of an instance.
  KeepDenormals(const ExecutionSpace& exec);
  ~KeepDenormals();
  KeepDenormals(const KeepDenormals&) = delete;
  KeepDenormals& operator=(const KeepDenormals&) = delete;

  const ExecutionSpace& instance() const { return exec_; }

 private:
  const ExecutionSpace& exec_;
  bool flushed_;
};

}  // namespace dekko::kernel
