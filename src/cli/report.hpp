/// What the program prints.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "dekko/run/pipeline.hpp"

namespace dekko::cli {

/// Prints "dekko: TEXT" on stderr as one line, whatever characters a user's text brought in.
void print_message(std::string_view text);

/// A labelled line of a summary.
std::string summary_line(std::string_view label, std::string_view text);
/// "OpenMP, 16 threads" or "Cuda, NVIDIA H100".
std::string backend_words();

/// Draws on stderr, if that is a terminal, and clears its line at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(std::int64_t done, const run::Plan& plan);

 private:
  bool visible_ = false;
};

}  // namespace dekko::cli
