// dekko._native. The package's Python files give it names, docstrings and tables.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "core/near_names.hpp"
#include "core/units.hpp"
#include "dekko/version.hpp"
#include "formats/text/option_text.hpp"
#include "runtime.hpp"
#include "steps.hpp"

namespace nb = nanobind;

namespace dekko::python {
namespace {

void without_gil(const std::function<void()>& work) {
  PyThreadState* const state = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    with_kokkos(work);
  } catch (...) {
    error = std::current_exception();
  }
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // An exiting interpreter ends a daemon thread by unwinding it, which would abort the process.
    while (true) pause();
  }
  if (error) std::rethrow_exception(error);
}

const Device& device() {
  // Guarded by the GIL, which a static's own guard could deadlock with.
  static std::optional<Device> known;
  if (!known) {
    Device found;
    without_gil([&] { found = describe_device(); });
    if (!known) known = found;
  }
  return *known;
}

using AnyArray = nb::ndarray<nb::ro>;

/// Refuses what the library would misread.
Array array_of(const std::string& name, const AnyArray& given) {
  using Code = nb::dlpack::dtype_code;
  const auto code = static_cast<Code>(given.dtype().code);
  const char kind = code == Code::Float ? 'f' : code == Code::Int ? 'i' : 'u';
  if ((kind == 'u' && code != Code::UInt && code != Code::Bool) || given.dtype().lanes != 1 ||
      given.dtype().bits % 8 != 0) {
    core::refuse("/", name, ": must hold integers or floats");
  }
  Array array{given.data(),
              {kind, given.dtype().bits / 8},
              {given.shape_ptr(), given.shape_ptr() + given.ndim()},
              given.device_type() != nb::device::cpu::value};
  bool dense = reinterpret_cast<std::uintptr_t>(array.data) % array.type.bytes == 0;
  for (std::int64_t axis = std::ssize(array.shape) - 1, stride = 1; axis >= 0;
       stride *= array.shape[axis--]) {
    dense &= array.shape[axis] == 1 || given.stride(axis) == stride;
  }
  if (!dense && array.size() > 0) core::refuse("/", name, ": must be contiguous, in C order");
  if (array.on_gpu && (given.device_type() != device().type || given.device_id() != device().id)) {
    core::refuse("/", name, ": is on GPU ", given.device_id(), ", but dekko runs on GPU ",
                 device().id, " (", device().name, "); call dekko.select_gpu before anything else");
  }
  return array;
}

/// The caller's arrays, held for one call.
struct Borrowed {
  explicit Borrowed(const nb::dict& given) {
    for (const auto& [key, value] : given) {
      const auto name = nb::cast<std::string>(key);
      if (nb::isinstance<nb::list>(value)) {
        arrays.texts[name] = nb::cast<std::vector<std::string>>(value);
      } else if (nb::try_cast(value, held.emplace_back(), false)) {
        arrays.numbers.emplace(name, array_of(name, held.back()));
      } else {
        core::refuse("/", name, ": must be an array of numbers");
      }
    }
  }

  std::vector<AnyArray> held;
  Arrays arrays;
};

template <class... Framework>
nb::object exported(const Array& array) {
  using Code = nb::dlpack::dtype_code;
  const Code code = array.type.kind == 'f'   ? Code::Float
                    : array.type.kind == 'i' ? Code::Int
                                             : Code::UInt;
  const nb::dlpack::dtype type{static_cast<std::uint8_t>(code),
                               static_cast<std::uint8_t>(8 * array.type.bytes), 1};
  using Owner = std::shared_ptr<const void>;
  const nb::capsule owner(new Owner(array.owner),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  const std::vector<std::size_t> shape(array.shape.begin(), array.shape.end());
  // NumPy takes no null pointer, even for no elements.
  static double nothing = 0;
  void* const data = array.size() == 0 && !array.on_gpu ? &nothing : const_cast<void*>(array.data);
  return nb::cast(nb::ndarray<Framework...>(data, shape.size(), shape.data(), owner, nullptr, type,
                                            array.on_gpu ? device().type : +nb::device::cpu::value,
                                            array.on_gpu ? device().id : 0));
}

/// A call's arrays, which are listed and wrapped only when they are asked for.
class Outcome {
 public:
  using Chosen = std::map<std::string, OptionScalar>;

  Outcome(Result result, Chosen chosen) : result_(std::move(result)), chosen_(std::move(chosen)) {}

  const Chosen& chosen() const { return chosen_; }

  std::vector<std::string> names() {
    std::vector<std::string> all;
    for (const auto& entry : arrays().texts) all.push_back(entry.first);
    for (const auto& entry : arrays().numbers) all.push_back(entry.first);
    return all;
  }

  /// A list of strings, a NumPy array, or, if it may `stay` on a GPU, an object for DLPack.
  nb::object get(const std::string& name, bool stay) {
    if (arrays().texts.contains(name)) return nb::cast(arrays().texts.at(name));
    Array array = arrays().at(name);
    if (array.on_gpu && stay) return exported<nb::array_api>(array);
    if (array.on_gpu) without_gil([&] { array = copy_to_host(array); });
    return exported<nb::numpy>(array);
  }

 private:
  const Arrays& arrays() { return arrays_ ? *arrays_ : arrays_.emplace(result_()); }

  Result result_;
  Chosen chosen_;
  std::optional<Arrays> arrays_;
};

std::unique_ptr<Step> step_named(const std::string& name) {
  if (auto algorithm = algorithm_named(name)) return algorithm;
  if (auto source = source_named(name)) return source;
  core::refuse("there is no step ", core::quote(name));
}

class BoundStep {
 public:
  explicit BoundStep(const std::string& name) : step_(kokkos_owned(step_named(name))) {}

  void set(const std::string& keyword, const OptionValue& value) {
    const std::vector<Option> options = step_->options();
    const std::string name = detail::hyphenated(keyword);
    const auto found = std::find_if(options.begin(), options.end(),
                                    [&](const Option& o) { return o.name == name; });
    if (found == options.end())
      core::refuse("unknown option ", core::quote(name),
                   io::suggestion(name, io::names_of(options)));
    found->set(value);
    step_->given.insert(name);
  }

  /// Each array's type and unit.
  std::map<std::string, std::vector<std::string>> schema() const {
    std::map<std::string, std::vector<std::string>> fields;
    for (const auto& [name, field] : step_->schema()) {
      fields[name] = {field.type.name(), std::string(field.unit)};
    }
    return fields;
  }

  Outcome::Chosen state() const {
    Outcome::Chosen state;
    without_gil([&] { state = step_->state(); });
    return state;
  }

  void set_up(const nb::dict& fixed, const std::filesystem::path& path) {
    const Borrowed input(fixed);
    step_->path = path;
    without_gil([&] { step_->set_up(input.arrays); });
  }

  Outcome run(const nb::dict& arrays, std::optional<std::int64_t> first_frame) {
    const Borrowed input(arrays);
    Result result;
    std::vector<std::string> warnings;
    Outcome::Chosen chosen;
    // All in one turn, as other threads may call the same step.
    without_gil([&] {
      if (first_frame) step_->set_next_frame(*first_frame);
      result = step_->run(input.arrays);
      chosen = step_->chosen;
      warnings.swap(step_->warnings);
    });
    for (const std::string& warning : warnings) {
      if (PyErr_WarnEx(PyExc_UserWarning, warning.c_str(), 2) < 0) throw nb::python_error();
    }
    return {std::move(result), std::move(chosen)};
  }

 private:
  std::shared_ptr<Step> step_;
};

nb::list describe(const std::string& name) {
  nb::list all;
  const std::unique_ptr<Step> step = step_named(name);
  for (const Option& option : step->options()) {
    const std::array types{"bool", "int", "int", "float", "float", "str"};
    nb::dict entry;
    entry["name"] = option.name;
    entry["type"] = types.at(static_cast<int>(option.type));
    entry["is_list"] = option.shape != Option::Shape::scalar;
    entry["is_path"] = option.is_path;
    entry["choices"] = std::vector<std::string>(option.choices.begin(), option.choices.end());
    entry["default"] = option.text();
    entry["unit"] = std::string(option.unit);
    entry["valid"] = option.valid_values();
    entry["help"] = std::string(option.help);
    all.append(entry);
  }
  return all;
}

}  // namespace
}  // namespace dekko::python

NB_MODULE(_native, module) {  // NOLINT: nanobind's macro.
  using namespace dekko::python;
  // Arrays may well be alive when the interpreter exits.
  nb::set_leak_warnings(false);
  Py_AtExit(stop_kokkos);
  module.attr("version") = DEKKO_VERSION;
  module.def("describe", describe);
  module.def("near_name_warnings", dekko::io::near_name_warnings);
  module.def("unit_fault", dekko::io::unit_fault);
  module.def("device", [] {
    const Device& d = device();
    return nb::make_tuple(d.backend, d.name, d.threads, d.type != nb::device::cpu::value, d.stream,
                          d.id);
  });
  module.def("select_gpu", &select_gpu, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<Outcome>(module, "Outcome")
      .def("names", &Outcome::names)
      .def("get", &Outcome::get)
      .def("chosen", &Outcome::chosen);
  nb::class_<BoundStep>(module, "Step")
      .def(nb::init<const std::string&>())
      .def("set", &BoundStep::set)
      .def("schema", &BoundStep::schema)
      .def("state", &BoundStep::state)
      .def("set_up", &BoundStep::set_up)
      .def("run", &BoundStep::run, nb::arg("arrays"), nb::arg("first_frame") = nb::none());
}
