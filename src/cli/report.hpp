/// What the program prints.
#pragma once

#include <string>
#include <string_view>

namespace dekko::cli {

/// Prints "dekko: TEXT" on stderr as one line, whatever characters a user's text brought in.
void print_message(std::string_view text);

/// A labelled line of a summary.
std::string summary_line(std::string_view label, std::string_view text);
/// "OpenMP, 16 threads" or "Cuda, NVIDIA H100".
std::string backend_words();

}  // namespace dekko::cli
