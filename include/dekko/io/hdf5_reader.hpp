/// Reading tables from HDF5. Bad files throw InputError, naming the file and the place.
/// Separate readers and writers may be used from separate threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "dekko/core/arrays.hpp"
#include "dekko/core/error.hpp"
#include "dekko/core/units.hpp"

namespace dekko::io {

/// The root attribute `dekko_format` that this release writes, and the latest that it reads.
inline constexpr int file_format = 1;

class Hdf5Reader {
 public:
  explicit Hdf5Reader(const std::filesystem::path& path, const Units& unlabelled = {});
  ~Hdf5Reader();
  Hdf5Reader(const Hdf5Reader&) = delete;
  Hdf5Reader& operator=(const Hdf5Reader&) = delete;

  /// By its signature, not its name.
  static bool is_hdf5(const std::filesystem::path& path);

  const std::string& path() const;
  bool has(const std::string& name) const;
  /// Whether it is a group, or a dataset of records whose fields serve as its members.
  bool is_table(const std::string& name) const;
  /// The names in a table, sorted; none if it is missing.
  std::vector<std::string> members(const std::string& group) const;
  /// Of the objects that nobody has asked for, though their names are near one that was missed.
  std::vector<std::string> warnings() const;

  /// Of a one-dimensional dataset of numbers. From then on its values come in `unit`,
  /// whatever multiple of that its attribute `units` names.
  std::int64_t length(const std::string& dataset, std::string_view unit = {}) const;

  /// Of a dataset of numbers with `rank` dimensions. Takes its unit likewise.
  std::vector<std::int64_t> shape(const std::string& dataset, int rank,
                                  std::string_view unit = {}) const;

  /// The file that holds an object, which is another one behind an external link.
  std::filesystem::path file_of(const std::string& name) const;
  /// This file, and all that hold a part of a dataset that has been asked about so far.
  std::vector<std::filesystem::path> files() const;

  /// A one-dimensional dataset of fixed or variable-length strings, without their padding.
  std::vector<std::string> texts(const std::string& dataset) const;

  /// Is given a value's place among those asked for, and the cause. It must throw.
  using Refusal = std::function<void(std::int64_t, const std::string&)>;

  /// Entries `first` to `first + n` of the first dimension, with all that lies within them, from
  /// any integer or float type. Integers must be whole and fit `type`; one of 64 bits keeps its
  /// bits.
  void read(const std::string& dataset, std::int64_t first, std::int64_t n, NumberType type,
            void* values, const Refusal& refuse) const;
  /// Rows of a dataset of one dimension.
  template <class T>
  std::vector<T> values(const std::string& dataset, std::int64_t first, std::int64_t n,
                        const Refusal& refuse = {}) const {
    require_rows(dataset, first, n);
    std::vector<T> all(n);
    read(dataset, first, n, NumberType::of<T>(), all.data(), refuse);
    return all;
  }
  std::vector<std::int64_t> integers(const std::string& dataset, std::int64_t first,
                                     std::int64_t n) const {
    return values<std::int64_t>(dataset, first, n);
  }

  struct ColumnRead {
    std::string dataset;
    NumberType type;
    void* values;
    bool is_finite;  ///< Whether floating-point values must be.
  };
  /// The same entries of several datasets, side by side. For a bad value it calls refuse(place in
  /// `columns`, place among the values, cause), which must throw.
  void read(const std::vector<ColumnRead>& columns, std::int64_t first, std::int64_t n,
            const std::function<void(int, std::int64_t, const std::string&)>& refuse) const;

  [[noreturn]] void refuse(const std::string& place, const std::string& cause) const;

 private:
  void require_rows(const std::string& dataset, std::int64_t first, std::int64_t n) const;

  struct File;
  std::unique_ptr<File> file_;
};

/// A group's `offsets`, read a block at a time so that memory does not grow with the file.
class OffsetReader {
 public:
  static constexpr std::int64_t max_events = 100'000'000;

  OffsetReader(const Hdf5Reader& file, std::string group, std::int64_t rows);

  std::int64_t events() const { return events_; }
  /// The first row of `event`, which may be events().
  std::int64_t at(std::int64_t event);
  /// "event 3, row 17" for a row of the file that lies in or after `first_event`.
  std::string place(std::int64_t first_event, std::int64_t row);

 private:
  const Hdf5Reader& file_;
  std::string dataset_;
  std::int64_t rows_;
  std::int64_t events_;
  std::int64_t block_start_ = 0;
  std::vector<std::int64_t> block_;
};

struct TableRules {
  bool finite = true;                                    ///< Whether real numbers must be.
  std::vector<std::string_view> unread = {};             ///< Optional columns to take as absent.
  std::map<std::string_view, std::string> renamed = {};  ///< Columns that the file calls otherwise.
  std::vector<std::string_view> unchecked = {};          ///< Columns that need not be finite.
};

/// The rows of one table of `file`, whatever their events. The file must outlive it.
template <template <class> class Columns>
class ColumnReader {
 public:
  explicit ColumnReader(const Hdf5Reader& file, TableRules rules = {})
      : file_(file), rules_(std::move(rules)), rows_(common_length()) {}

  static std::string group() { return std::string("/") + HostTable<Columns>::group; }
  std::string dataset(std::string_view column) const {
    const auto other = rules_.renamed.find(column);
    return group() + "/" + (other == rules_.renamed.end() ? std::string(column) : other->second);
  }

  std::int64_t rows() const { return rows_; }
  bool has(std::string_view column) const {
    return std::count(rules_.unread.begin(), rules_.unread.end(), column) == 0 &&
           file_.has(dataset(column));
  }

  /// Fills the columns of `table` with its number of rows, from row `first` on. For a bad value it
  /// calls refuse(column, row of `table`, cause), which must throw.
  template <class Refuse>
  void read(std::int64_t first, StagedTable<Columns>& table, const Refuse& refuse) const {
    std::vector<Hdf5Reader::ColumnRead> reads;
    std::vector<std::string_view> names;
    table.each_column(
        [this, &table, &reads, &names]<class T>(const ColumnInfo& info, Staged<T>& column) {
          if (!this->has(info.name)) return;
          column = Staged<T>(table.rows());
          reads.push_back({this->dataset(info.name), NumberType::of<T>(), column.data(),
                           this->must_be_finite(info.name)});
          names.push_back(info.name);
        },
        table);
    file_.read(reads, first, table.rows(),
               [&refuse, &names](int column, std::int64_t row, const std::string& cause) {
                 refuse(names[column], row, cause);
               });
  }

 private:
  std::int64_t common_length() const {
    std::int64_t rows = -1;
    const HostTable<Columns> empty;
    empty.each_column(
        [&](const ColumnInfo& info, const auto&) {
          if (info.presence == Presence::optional && !has(info.name)) return;
          const std::int64_t length = file_.length(dataset(info.name), info.unit);
          if (rows >= 0 && length != rows) {
            file_.refuse(dataset(info.name), "has " + std::to_string(length) +
                                                 " rows, but the columns before it have " +
                                                 std::to_string(rows));
          }
          rows = length;
        },
        empty);
    return rows;
  }

  bool must_be_finite(std::string_view column) const {
    return rules_.finite &&
           std::count(rules_.unchecked.begin(), rules_.unchecked.end(), column) == 0;
  }

  const Hdf5Reader& file_;
  TableRules rules_;
  std::int64_t rows_;
};

/// One table of `file`, whose `offsets` delimit its events. The file must outlive it.
template <template <class> class Columns>
class TableReader {
 public:
  explicit TableReader(const Hdf5Reader& file, TableRules rules = {})
      : file_(file),
        columns_(file, std::move(rules)),
        offsets_(file, ColumnReader<Columns>::group(), columns_.rows()) {}

  std::int64_t events() const { return offsets_.events(); }
  std::int64_t first_row(std::int64_t event) { return offsets_.at(event); }
  std::int64_t rows_of(std::int64_t event) {
    const std::int64_t first = offsets_.at(event);
    return offsets_.at(event + 1) - first;
  }
  bool has(std::string_view column) const { return columns_.has(column); }

  StagedTable<Columns> read(std::int64_t first_event, std::int64_t count) {
    StagedTable<Columns> table;
    const std::int64_t first = offsets_.at(first_event);
    for (std::int64_t e = 1; e <= count; ++e) {
      table.offsets.push_back(offsets_.at(first_event + e) - first);
    }
    columns_.read(
        first, table,
        [this, first_event](std::string_view column, std::int64_t row, const std::string& cause) {
          refuse(column, first_event, row, cause);
        });
    return table;
  }

  /// Throws for row `row` of a batch that starts at `first_event`.
  [[noreturn]] void refuse(std::string_view column, std::int64_t first_event, std::int64_t row,
                           const std::string& cause) {
    file_.refuse(columns_.dataset(column) + ", " +
                     offsets_.place(first_event, offsets_.at(first_event) + row),
                 cause);
  }

 private:
  const Hdf5Reader& file_;
  ColumnReader<Columns> columns_;
  OffsetReader offsets_;
};

}  // namespace dekko::io
