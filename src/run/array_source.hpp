#pragma once

#include "dekko/run/pipeline.hpp"

namespace dekko::run {

/// Arrays in memory, judged as those of a file are: by their units, types, lengths and names.
/// An array without a type stands for something that is there but holds no numbers.
class ArraySource final : public Source {
 public:
  /// The arrays' values and the tables must outlive it.
  ArraySource(Arrays arrays, const std::vector<TableInfo>& tables);

  /// Copies the images that are the caller's, and forgets all else.
  void keep_frames();

  std::int64_t items() const override { return items_; }
  Origin origin(std::int64_t /*item*/) const override { return {}; }
  /// Here with their values, and with all that no table lists.
  Arrays schema() override { return given_; }
  Arrays fixed() override { return given_; }
  std::array<std::int64_t, 2> rows_of(std::int64_t item) override;
  Arrays read(const Selection& selection) override;
  bool is_resident() const override;
  std::vector<std::string> warnings() const override { return warnings_; }

 private:
  struct EventTable {
    std::string group;
    std::int64_t rows;
    Arrays columns;
    Array offsets;
    std::vector<std::int64_t> checked_offsets = {};  ///< Fetched only if the events are parted.
  };

  void take_images(const TableInfo& images);
  void take_table(const TableInfo& table);
  void find_events(const TableInfo& table, std::int64_t rows,
                   const std::vector<std::string>& others);
  const std::vector<std::int64_t>& offsets_of(EventTable& table);

  Arrays given_;
  Arrays frames_;
  std::vector<EventTable> tables_;
  std::optional<std::vector<std::int64_t>> numbers_;
  bool is_split_ = false;  ///< Whether a column, and not offsets, delimits the first table.
  std::int64_t items_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace dekko::run
