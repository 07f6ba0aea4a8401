#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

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

/// A bad event. It keeps its place apart, for a caller whose events do not count from 0.
class EventError : public InputError {
 public:
  /// The message is `before`, "event N" and `after`.
  EventError(const std::string& before, std::int64_t event, const std::string& after)
      : InputError(before + "event " + std::to_string(event) + after),
        before_(before),
        event_(event),
        after_(after) {}

  std::int64_t event() const { return event_; }
  /// The same fault, in a batch that starts at `first_event`.
  EventError placed(const std::string& prefix, std::int64_t first_event) const {
    return {prefix + before_, first_event + event_, after_};
  }

 private:
  std::string before_;
  std::int64_t event_;
  std::string after_;
};

}  // namespace dekko
