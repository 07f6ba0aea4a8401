/// Words and figures for the terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cli/stage_times.hpp"

namespace dekko::cli {

/// Prints "dekko: TEXT" on stderr as one line, whatever characters a user's text brought in.
void print_message(std::string_view text);

/// "1 event", "66,114 points".
std::string counted(std::int64_t n, std::string_view noun);
/// "91.9 %", or "n/a" with nothing to divide by.
std::string percentage(std::int64_t part, std::int64_t whole);
/// "0.0412", to this many significant digits.
std::string rounded(double value, int digits);
/// "12.3 ms".
std::string duration(double seconds);
/// "grid 1.2 ms, search 80.1 ms".
std::string durations(const StageTimes& times);
/// A labelled line of a summary.
std::string summary_line(std::string_view label, std::string_view text);
/// "OpenMP, 16 threads" or "Cuda, NVIDIA H100".
std::string backend_words();

/// Draws on stderr, if that is a terminal, and clears its line at the end.
class ProgressBar {
 public:
  ProgressBar(std::int64_t total, std::string item_name, bool wanted);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(std::int64_t done) const;

 private:
  std::int64_t total_;
  std::string item_name_;
  bool visible_;
};

}  // namespace dekko::cli
