#include "cli/report.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "cli/backend.hpp"
#include "core/text.hpp"

namespace dekko::cli {

void print_message(std::string_view text) {
  std::string line;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    line += code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, c);
  }
  fmt::print(stderr, "dekko: {}\n", line);
}

std::string counted(std::int64_t n, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(n), noun, n == 1 ? "" : "s");
}

std::string percentage(std::int64_t part, std::int64_t whole) {
  if (whole == 0) return "n/a";
  return fmt::format("{:.1f} %", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

std::string rounded(double value, int digits) { return fmt::format("{:.{}g}", value, digits); }

std::string duration(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return fmt::format("{:.{}f} ms", 1e3 * seconds, seconds >= 0.01 ? 1 : 3);
}

std::string durations(const StageTimes& times) {
  std::vector<std::string> parts;
  for (const auto& [stage, seconds] : times) parts.push_back(stage + " " + duration(seconds));
  return core::join(parts, ", ");
}

std::string summary_line(std::string_view label, std::string_view text) {
  return fmt::format("{:<9}{}\n", label, text);
}

std::string backend_words() {
  const BackendInfo info = backend_info();
  return info.name + ", " + (info.is_gpu ? info.device : counted(info.threads, "thread"));
}

ProgressBar::ProgressBar(std::int64_t total, std::string item_name, bool wanted)
    : total_(total),
      item_name_(std::move(item_name)),
      visible_(wanted && total > 1 && isatty(2) != 0) {
  show(0);
}

ProgressBar::~ProgressBar() {
  if (visible_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::show(std::int64_t done) const {
  constexpr std::int64_t width = 40;
  if (!visible_) return;
  fmt::print(stderr, "\r[{:<{}}] {} of {}", std::string(done * width / total_, '#'), width,
             fmt::group_digits(done), counted(total_, item_name_));
}

}  // namespace dekko::cli
