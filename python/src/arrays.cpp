#include "arrays.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "core/text.hpp"

namespace dekko::python {
namespace {

using Code = nb::dlpack::dtype_code;

bool is_listed(const Array& array, const std::vector<run::TableInfo>& tables) {
  return std::ranges::any_of(tables, [&](const run::TableInfo& table) {
    if (table.use == run::TableInfo::Use::output) return false;
    if (!table.group.empty() && table.group != array.group()) return false;
    const std::string_view name = table.group.empty() ? array.name : array.column();
    return (table.has_offsets && array.is_offsets()) ||
           std::ranges::count(table.fields, name, &run::Field::name) > 0;
  });
}

template <class... Framework>
nb::object as_ndarray(const Array& array) {
  const Code code = array.type.kind == 'f'   ? Code::Float
                    : array.type.kind == 'i' ? Code::Int
                                             : Code::UInt;
  const nb::dlpack::dtype type{static_cast<std::uint8_t>(code),
                               static_cast<std::uint8_t>(8 * array.type.bytes), 1};
  using Owner = std::shared_ptr<const void>;
  const nb::capsule owner(new Owner(array.owner), [](void* held) noexcept {
    if (!kokkos_has_stopped()) delete static_cast<Owner*>(held);
  });
  const std::vector<std::size_t> shape(array.shape.begin(), array.shape.end());
  // NumPy takes no null pointer, even for no elements.
  static double nothing = 0;
  void* const data = array.size() == 0 && !array.on_gpu ? &nothing : const_cast<void*>(array.data);
  return nb::cast(nb::ndarray<Framework...>(data, shape.size(), shape.data(), owner, nullptr, type,
                                            array.on_gpu ? device().type : +nb::device::cpu::value,
                                            array.on_gpu ? device().id : 0));
}

}  // namespace

Borrowed::Borrowed(const nb::dict& given, const std::vector<run::TableInfo>& tables) {
  for (const auto& [key, value] : given) {
    const Array named{nb::cast<std::string>(key)};
    if (value.is_none()) {
      arrays.add(named);
      continue;
    }
    try {
      arrays.add(array_of(named.name, value));
    } catch (const InputError&) {
      if (is_listed(named, tables)) throw;
      arrays.add(named);
    }
  }
}

Array Borrowed::array_of(const std::string& name, nb::handle value) {
  if (nb::isinstance<nb::str>(value)) core::refuse("/", name, ": ", nb::cast<std::string>(value));
  if (nb::isinstance<nb::list>(value))
    return Array::of_texts(name, nb::cast<std::vector<std::string>>(value));
  if (nb::isinstance<nb::tuple>(value)) {
    Array array = array_of(name, nb::object(value[0]));
    array.unit = nb::cast<std::string>(value[1]);
    return array;
  }
  if (!nb::try_cast(value, held_.emplace_back(), false))
    core::refuse("/", name, ": must be an array of numbers");
  const nb::ndarray<nb::ro>& given = held_.back();
  const auto code = static_cast<Code>(given.dtype().code);
  const char kind = code == Code::Float ? 'f' : code == Code::Int ? 'i' : 'u';
  if ((kind == 'u' && code != Code::UInt && code != Code::Bool) || given.dtype().lanes != 1 ||
      given.dtype().bits % 8 != 0) {
    core::refuse("/", name, ": must hold integers or floats");
  }
  Array array{name,
              {kind, given.dtype().bits / 8},
              {given.shape_ptr(), given.shape_ptr() + given.ndim()},
              given.data()};
  array.on_gpu = given.device_type() != nb::device::cpu::value;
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

nb::object exported(const Array& array) {
  if (array.type == text_type) return nb::cast(array.texts());
  return array.on_gpu ? as_ndarray<nb::array_api>(array) : as_ndarray<nb::numpy>(array);
}

}  // namespace dekko::python
