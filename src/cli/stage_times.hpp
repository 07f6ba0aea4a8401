#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

namespace dekko::cli {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Seconds by stage, in the order in which the stages first ran.
using StageTimes = std::vector<std::pair<std::string, double>>;

inline void add_time(StageTimes& times, const std::string& stage, double seconds) {
  const auto found = std::find_if(times.begin(), times.end(),
                                  [&](const auto& entry) { return entry.first == stage; });
  if (found == times.end()) {
    times.emplace_back(stage, seconds);
  } else {
    found->second += seconds;
  }
}

}  // namespace dekko::cli
