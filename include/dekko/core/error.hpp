#pragma once

#include <stdexcept>

namespace dekko {

/// Bad data or a bad option. The message is one line that names the place and the cause.
class InputError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// The batch needs more than the memory limit. A smaller batch may fit.
class MemoryLimitError : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace dekko
