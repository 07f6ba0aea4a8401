#include "run/progress_bar.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "run/words.hpp"

namespace dekko::run {

ProgressBar::~ProgressBar() {
  if (visible_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::show(std::int64_t done, const Plan& plan) {
  constexpr std::int64_t width = 40;
  const std::int64_t total = plan.items.count;
  if (total <= 1 || isatty(2) == 0) return;
  visible_ = true;
  fmt::print(stderr, "\r[{:<{}}] {} of {}\x1b[K", std::string(done * width / total, '#'), width,
             fmt::group_digits(done), counted(total, plan.item_name));
}

}  // namespace dekko::run
