#include "trees.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "run/array_source.hpp"
#include "run/outputs.hpp"
#include "run/tables.hpp"

namespace dekko::python {
namespace {

using std::filesystem::path;

/// Calls `work` with the GIL, from any thread. A ValueError is bad input.
template <class Work>
auto in_python(const Work& work) {
  const nb::gil_scoped_acquire gil;
  try {
    return work();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ValueError)) throw;
    throw InputError(nb::str(error.value()).c_str());
  }
}

/// A Python object that any thread may let go of.
std::shared_ptr<nb::object> shared(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

/// They keep Python's arrays alive.
Arrays arrays_from(const nb::object& given) {
  const auto borrowed =
      std::make_shared<Borrowed>(nb::cast<nb::dict>(given), std::vector<run::TableInfo>{});
  Arrays arrays = borrowed->arrays;
  for (Array& array : arrays) array.owner = borrowed;
  return arrays;
}

class TreeSource final : public run::Source {
 public:
  TreeSource(path file, nb::object events, const std::vector<run::TableInfo>& tables)
      : file_(std::move(file)),
        tables_(tables),
        items_(nb::cast<std::int64_t>(events.attr("count"))) {
    std::tie(block_ends_, block_rows_) =
        nb::cast<std::pair<Numbers, Numbers>>(events.attr("sizes")());
    for (const auto& [name, unit] :
         nb::cast<std::map<std::string, std::string>>(events.attr("schema")())) {
      schema_.add(Array{name}).unit = unit;
    }
    events_ = shared(std::move(events));
  }

  std::int64_t items() const override { return items_; }
  run::Origin origin(std::int64_t /*item*/) const override { return {file_.string()}; }
  Arrays schema() override { return schema_; }
  std::vector<path> files() const override { return {file_}; }
  std::array<std::int64_t, 2> rows_of(std::int64_t item) override {
    return {block_rows_.at(std::ranges::upper_bound(block_ends_, item) - block_ends_.begin())};
  }

  Arrays read(const run::Selection& selection) override {
    const run::ItemRange items = selection.items;
    const Arrays given = in_python([&] {
      return arrays_from(events_->attr("read")(items.first, items.count, selection.columns));
    });
    Arrays in = run::naming(origin(0), [&] {
      return run::ArraySource(given, tables_).read({{0, items.count}});
    });
    in.add(given.under("events/"), "events/");
    return in;
  }

 private:
  using Numbers = std::vector<std::int64_t>;

  path file_;
  const std::vector<run::TableInfo>& tables_;
  std::int64_t items_;
  Numbers block_ends_, block_rows_;  ///< Runs of events, and the rows of a usual one in each.
  Arrays schema_;
  std::shared_ptr<nb::object> events_;
};

class TreeSink final : public run::FileSink {
 public:
  TreeSink(const std::filesystem::path& output, const nb::object& files)
      : FileSink("the output", output),
        pending_(std::make_unique<io::PendingFile>(output)),
        writer_(shared(files.attr("create")(output, pending_->temporary()))) {}

  void write(const Arrays& batch) override {
    in_python([&] {
      nb::dict columns;
      for (const Array& array : batch) {
        if (!array.is_attribute())
          columns[array.name.c_str()] = nb::make_tuple(exported(array), array.unit);
      }
      writer_->attr("write")(columns);
    });
  }

  void record(const std::vector<Option>& options) override {
    for (const Option& option : options) {
      if (!option.get().empty()) options_[option.name] = option.get();
    }
  }

  std::unique_ptr<io::PendingFile> close() override {
    in_python([&] { writer_->attr("close")(options_); });
    return std::move(pending_);
  }

 private:
  std::unique_ptr<io::PendingFile> pending_;
  std::shared_ptr<nb::object> writer_;
  std::map<std::string, OptionValue> options_;
};

class PackageTrees final : public run::Trees {
 public:
  PackageTrees(nb::object files, const std::vector<run::TableInfo>& tables)
      : files_(shared(std::move(files))), tables_(tables) {}

  std::unique_ptr<run::Source> open(const path& file) override {
    return in_python(
        [&] { return std::make_unique<TreeSource>(file, files_->attr("open")(file), tables_); });
  }
  Arrays table(const path& file, const std::string& group) override {
    return in_python([&] { return arrays_from(files_->attr("table")(file, group)); });
  }
  std::unique_ptr<run::FileSink> create(const path& file) override {
    return in_python([&] { return std::make_unique<TreeSink>(file, *files_); });
  }

 private:
  std::shared_ptr<nb::object> files_;
  const std::vector<run::TableInfo>& tables_;
};

}  // namespace

std::unique_ptr<run::Trees> trees_of(nb::object files, const std::vector<run::TableInfo>& tables) {
  return std::make_unique<PackageTrees>(std::move(files), tables);
}

}  // namespace dekko::python
