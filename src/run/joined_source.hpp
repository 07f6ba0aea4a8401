#pragma once

#include <functional>
#include <map>
#include <set>

#include "dekko/run/source.hpp"

namespace dekko::run {

/// Several sources, one after another. Only one is open at a time, so they may be thousands.
class JoinedSource final : public Source {
 public:
  using Open = std::function<std::shared_ptr<Source>()>;

  /// Throws InputError unless its schema and what is fixed agree with the first one's.
  void append_file(Open open);
  void append(Open open);
  /// Lets go of the sources that end there or before.
  void drop_before(std::int64_t item);

  std::int64_t items() const override { return parts_.back().origin.items.end(); }
  Origin origin(std::int64_t item) const override;
  Arrays schema() override;
  Arrays fixed() override { return opened(0).fixed(); }
  std::array<std::int64_t, 2> rows_of(std::int64_t item) override;
  Arrays read(const Selection& selection) override;
  bool is_resident() const override { return open_ && open_->is_resident(); }
  std::vector<std::filesystem::path> files() const override { return files_; }
  std::vector<std::string> warnings() const override;

 private:
  struct Part {
    Open open;
    Origin origin;
  };
  /// For each array, what other files must have too.
  using Traits = std::map<std::string, std::string>;

  std::size_t holding(std::int64_t item) const;
  Source& opened(std::size_t part);
  void close();

  std::vector<Part> parts_;
  std::shared_ptr<Source> open_;
  std::size_t open_part_ = 0, first_kept_ = 0;
  Arrays schema_;
  Traits traits_;
  std::vector<std::filesystem::path> files_;
  std::set<std::filesystem::path> listed_;
  std::vector<std::string> warnings_;
};

}  // namespace dekko::run
