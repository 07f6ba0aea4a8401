// dekko._native. The package's Python files give it names, docstrings and tables.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "arguments/arguments.hpp"
#include "arrays.hpp"
#include "core/units.hpp"
#include "dekko/run/run.hpp"
#include "dekko/version.hpp"
#include "formats/event_files.hpp"
#include "formats/event_index.hpp"
#include "formats/pending_file.hpp"
#include "formats/text/option_text.hpp"
#include "run/array_source.hpp"
#include "run/progress_bar.hpp"
#include "run/tables.hpp"
#include "trees.hpp"

namespace dekko::python {
namespace {

using Paths = std::vector<std::filesystem::path>;

/// Lets other Python threads run while it lives, and lets Python's signal handlers stop a run.
class WithoutGil {
 public:
  void operator()(const std::function<void()>& work) {
    caller_ = std::this_thread::get_id();
    state_ = PyEval_SaveThread();
    std::exception_ptr error;
    try {
      with_kokkos(work, [this] { run_signal_handlers(); });
    } catch (...) {
      error = std::current_exception();
    }
    take_gil();
    if (is_interrupted_.exchange(false)) throw nb::python_error();
    if (error) std::rethrow_exception(error);
  }

  /// Between batches.
  void stop_if_interrupted() {
    if (std::this_thread::get_id() == caller_) run_signal_handlers();
    if (is_interrupted_) throw Interrupted();
  }

 private:
  struct Interrupted : std::exception {};

  void take_gil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // An exiting interpreter ends a daemon thread by unwinding it, which would abort the process.
      while (true) pause();
    }
  }

  /// What a handler raises stays pending until the work has ended. Only the main thread has any.
  void run_signal_handlers() {
    if (is_interrupted_ || gettid() != getpid()) return;
    take_gil();
    is_interrupted_ = PyErr_CheckSignals() != 0;
    state_ = PyEval_SaveThread();
  }

  std::thread::id caller_;
  PyThreadState* state_ = nullptr;
  std::atomic<bool> is_interrupted_ = false;
};

/// A call's arrays, which are wrapped only when they are asked for.
class Outcome {
 public:
  Outcome(Arrays arrays, run::Notes notes)
      : notes(std::move(notes)),
        arrays_(kokkos_owned(std::make_unique<Arrays>(std::move(arrays)))) {}

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const Array& array : *arrays_) {
      if (!array.is_attribute()) all.push_back(array.name);
    }
    return all;
  }

  nb::object get(const std::string& name, bool stay_on_gpu) const {
    Array array = arrays_->at(name);
    if (array.on_gpu && !stay_on_gpu) WithoutGil()([&] { array = run::on_host(array); });
    return exported(array);
  }

  run::Notes notes;

 private:
  std::shared_ptr<Arrays> arrays_;
};

/// A pipeline, and the options of its runs.
class Runner {
 public:
  explicit Runner(const std::string& name) : pipeline_(kokkos_owned(run::pipeline(name))) {
    options_.quiet = true;
  }
  /// `algorithm` is the invocation's pipeline, or the one that it converts for.
  Runner(cli::Invocation& invocation, std::unique_ptr<run::Pipeline> algorithm)
      : pipeline_(kokkos_owned(std::move(algorithm))),
        converter_(kokkos_owned(std::move(invocation.converter))),
        options_(invocation.run) {}

  std::string name() const { return pipeline_->name(); }

  /// Must follow the last `set`.
  void use_trees(nb::object files) {
    trees_ = kokkos_owned(trees_of(std::move(files), tables_));
    options_.trees = trees_.get();
  }

  /// Unlike `get`, only while no call runs.
  std::map<std::string, OptionValue> values() {
    std::map<std::string, OptionValue> all;
    for (const Option& option : all_options()) all[option.name] = option.get();
    return all;
  }

  /// The unit of each column of an input table.
  std::map<std::string, std::string> units_of(const std::string& group) const {
    std::map<std::string, std::string> units;
    for (const run::TableInfo& table : tables_) {
      if (table.group != group || table.use == run::TableInfo::Use::output) continue;
      for (const run::Field& field : table.fields) units[field.name] = field.info.unit;
    }
    return units;
  }

  void set(const std::string& name, const OptionValue& value) {
    io::option_named(name, all_options()).set(value);
    pipeline_->mark_given(name);
    tables_ = pipeline_->known_tables();
  }

  OptionValue get(const std::string& name) {
    OptionValue value;
    WithoutGil()([&] { value = io::option_named(name, all_options()).get(); });
    return value;
  }

  /// The values in the pipeline's section of an option file.
  std::map<std::string, OptionValue> read_options(const std::filesystem::path& path) {
    std::vector<std::string> sections{"simulate"};
    for (const run::Area& area : run::areas()) sections.push_back(area.algorithm->name());
    const std::string name = pipeline_->name();
    const std::vector<Option> options = all_options();
    std::map<std::string, OptionValue> values;
    for (const std::string& key :
         io::read_option_file(path, name.substr(0, name.find(' ')), sections, options)) {
      values[key] = io::option_named(key, options).get();
    }
    return values;
  }

  nb::list describe() {
    nb::list all;
    const std::size_t own = pipeline_->options().size();
    for (const Option& option : all_options()) {
      const std::array types{"bool", "int", "int", "float", "float", "str"};
      nb::dict entry;
      entry["name"] = option.name;
      entry["type"] = types.at(static_cast<int>(option.type));
      entry["is_list"] = option.shape != Option::Shape::scalar;
      entry["is_path"] = option.is_path;
      entry["is_own"] = all.size() < own;
      entry["choices"] = std::vector<std::string>(option.choices.begin(), option.choices.end());
      entry["default"] = option.text();
      entry["unit"] = std::string(option.unit);
      entry["valid"] = option.valid_values();
      entry["help"] = std::string(option.help);
      all.append(entry);
    }
    return all;
  }

  /// For each table or image that it reads, whether it is fixed; and the columns that hold text.
  std::pair<std::map<std::string, bool>, std::vector<std::string>> inputs() const {
    std::map<std::string, bool> entries;
    std::vector<std::string> texts;
    for (const run::TableInfo& table : tables_) {
      if (table.use == run::TableInfo::Use::output) continue;
      for (const run::Field& field : table.fields) {
        const std::string entry =
            table.group.empty() ? field.name.substr(0, field.name.find('/')) : table.group;
        entries[entry] = table.use == run::TableInfo::Use::fixed;
        if (field.type == text_type) texts.push_back(table.group + "/" + field.name);
      }
    }
    return {entries, texts};
  }

  std::vector<std::string> set_up(const nb::dict& fixed) {
    const Borrowed input(fixed, tables_);
    run::ArraySource source(input.arrays, tables_);
    WithoutGil()([&] { pipeline_->set_up_from(source, options_.setting(false)); });
    return source.warnings();
  }

  /// On files if there are any, and else on the arrays.
  Outcome call(const Paths& files, const nb::dict& arrays, const std::filesystem::path& output,
               const std::map<std::string, OptionValue>& changes) {
    const Borrowed input(arrays, tables_);
    WithoutGil without_gil;
    Arrays results;
    run::Notes notes;
    // All in one turn, as other threads may call the same pipeline.
    without_gil([&] {
      for (const auto& [name, value] : changes) pipeline_->set(name, value);
      run::MemorySink memory(true);
      const std::unique_ptr<run::Run> run =
          start(without_gil, output, output.empty() ? &memory : nullptr);
      files.empty() ? run->add_arrays(input.arrays) : run->add_files(files);
      notes = run->finish();
      results = memory.take();
    });
    return {std::move(results), std::move(notes)};
  }

  Outcome read(const Paths& files, const nb::dict& arrays,
               std::optional<std::pair<std::int64_t, std::int64_t>> frames) {
    const Borrowed input(arrays, tables_);
    Arrays found;
    run::Notes notes;
    WithoutGil()([&] {
      run::Setting setting = options_.setting(false);
      setting.shows_input = true;
      const std::unique_ptr<run::Source> source =
          files.empty() ? std::make_unique<run::ArraySource>(input.arrays, tables_)
                        : pipeline_->open(files, setting);
      found = pipeline_->input_of(
          *source, setting,
          frames ? std::optional<run::ItemRange>({frames->first, frames->second}) : std::nullopt);
      notes.warnings = source->warnings();
      for (const Array& told : found.take("notes")) run::append(notes.warnings, told.texts());
      for (Array& array : found) array = run::owned(array);
    });
    return {std::move(found), std::move(notes)};
  }

 private:
  friend class Stream;

  std::vector<Option> all_options() {
    std::vector<Option> all = pipeline_->options();
    for (Option& option : options_.describe()) all.push_back(std::move(option));
    return all;
  }

  std::unique_ptr<run::Run> start(WithoutGil& without_gil, const std::filesystem::path& output,
                                  run::Sink* sink) const {
    run::RunOptions options = options_;
    options.output = output;
    const auto bar = options.quiet ? nullptr : std::make_shared<run::ProgressBar>();
    options.progress = [&without_gil, bar](std::int64_t done, const run::Plan& plan) {
      without_gil.stop_if_interrupted();
      if (bar) bar->show(done, plan);
    };
    if (is_streaming_)
      core::refuse("this object is in the middle of a stream; finish or close that first");
    return std::make_unique<run::Run>(
        converter_ ? *converter_ : *pipeline_, std::move(options),
        sink != nullptr ? std::vector{sink} : std::vector<run::Sink*>{});
  }

  std::shared_ptr<run::Pipeline> pipeline_;
  std::shared_ptr<run::Pipeline> converter_;
  run::RunOptions options_;
  std::vector<run::TableInfo> tables_ = pipeline_->known_tables();
  std::shared_ptr<run::Trees> trees_;
  bool is_streaming_ = false;
};

/// A run that takes batch after batch. Its runner serves nothing else until it is closed.
class Stream {
 public:
  Stream(Runner& runner, const std::filesystem::path& output, bool gives_each)
      : runner_(runner), gives_each_(gives_each) {
    without_gil_([&] {
      memory_ = kokkos_owned(std::make_unique<run::MemorySink>(gives_each));
      run::Sink* const sink = output.empty() || gives_each ? memory_.get() : nullptr;
      run_ = kokkos_owned(runner.start(without_gil_, output, sink));
      runner.is_streaming_ = true;
    });
  }

  Outcome add(const nb::dict& arrays) {
    const Borrowed input(arrays, runner_.tables_);
    Arrays results;
    without_gil_([&] {
      run_->add_batch(input.arrays);
      if (gives_each_) results = memory_->take();
    });
    return {std::move(results), {}};
  }

  Outcome finish() {
    Arrays results;
    run::Notes notes;
    without_gil_([&] {
      notes = run_->finish();
      results = memory_->take();
    });
    return {std::move(results), std::move(notes)};
  }

  void close() {
    run_.reset();
    runner_.is_streaming_ = false;
  }

 private:
  Runner& runner_;
  bool gives_each_;
  WithoutGil without_gil_;
  std::shared_ptr<run::MemorySink> memory_;
  std::shared_ptr<run::Run> run_;
};

/// False once it has printed help, and True if the program can do the job. Otherwise the runner,
/// the inputs, the output, the picture and Kokkos's flags.
nb::object parse(const std::vector<std::string>& arguments) {
  std::vector<run::Area> areas = run::areas();
  std::optional<cli::Invocation> asked = cli::parse_arguments(arguments, areas);
  if (!asked) return nb::bool_(false);
  if (asked->needs_python.empty()) return nb::bool_(true);
  const std::string name = asked->pipeline->name();
  for (run::Area& area : areas) {
    for (std::unique_ptr<run::Pipeline>* one : {&area.algorithm, &area.simulator}) {
      if (name != (*one)->name() && name != "convert " + (*one)->name()) continue;
      return nb::make_tuple(Runner(*asked, std::move(*one)), asked->inputs, asked->run.output,
                            asked->picture, asked->kokkos_flags);
    }
  }
  throw std::logic_error("no pipeline is called " + name);
}

}  // namespace

const Device& device() {
  // Not a static with a guard of its own, which could deadlock with the GIL.
  static std::optional<Device> known;
  if (!known) {
    Device found;
    WithoutGil()([&] { found = describe_device(); });
    if (!known) known = found;
  }
  return *known;
}

}  // namespace dekko::python

NB_MODULE(_native, module) {  // NOLINT: nanobind's macro.
  using namespace dekko;
  using namespace dekko::python;
  // Arrays may well be alive when the interpreter exits.
  nb::set_leak_warnings(false);
  Py_AtExit(stop_kokkos);
  nb::register_exception_translator([](const std::exception_ptr& error, void* /*payload*/) {
    try {
      std::rethrow_exception(error);
    } catch (const MemoryLimitError& limit) {
      PyErr_Format(PyExc_ValueError, "%s; raise max-memory", limit.what());
    }
  });
  module.attr("version") = DEKKO_VERSION;
  module.def("pipelines", [] {
    std::map<std::string, std::string> simulators;
    for (const run::Area& area : run::areas())
      simulators[area.algorithm->name()] = area.simulator->name();
    return simulators;
  });
  module.def("parse", &parse);
  module.def("remove_outputs_on_signals", &io::PendingFile::remove_all_on_signals);
  module.def("tree_format_of", &io::tree_format_of);
  module.def("event_and_run", [](const std::vector<std::string>& names, const std::string& table) {
    const io::EventColumns found = io::EventColumns::among(names, table);
    return std::pair(found.event, found.run);
  });
  module.def("spelled", [](const std::string& unit, std::string energy, std::string length) {
    return Units{std::move(energy), std::move(length)}.spelled(unit);
  });
  module.def("conversion", [](const std::string& given, const std::string& wanted) {
    const core::Conversion found = core::conversion(given, wanted).value_or(core::Conversion{});
    return std::pair(found.multiplier, found.divisor);
  });
  module.def("device", [] {
    const Device& d = device();
    return nb::make_tuple(d.backend, d.name, d.threads, d.type != nb::device::cpu::value, d.stream,
                          d.id);
  });
  module.def("select_gpu", &select_gpu, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<Outcome>(module, "Outcome")
      .def("names", &Outcome::names)
      .def("get", &Outcome::get)
      .def("chosen", [](const Outcome& outcome) { return outcome.notes.chosen; })
      .def("notes", [](const Outcome& outcome) {
        return nb::make_tuple(outcome.notes.warnings, outcome.notes.summary, outcome.notes.answers);
      });
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const std::string&>())
      .def("name", &Runner::name)
      .def("use_trees", &Runner::use_trees)
      .def("values", &Runner::values)
      .def("units_of", &Runner::units_of)
      .def("set", &Runner::set)
      .def("get", &Runner::get)
      .def("read_options", &Runner::read_options)
      .def("describe", &Runner::describe)
      .def("inputs", &Runner::inputs)
      .def("set_up", &Runner::set_up)
      .def("call", &Runner::call)
      .def("read", &Runner::read, nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<Stream>(module, "Stream")
      .def(nb::init<Runner&, const std::filesystem::path&, bool>(), nb::keep_alive<1, 2>())
      .def("add", &Stream::add)
      .def("finish", &Stream::finish)
      .def("close", &Stream::close);
}
