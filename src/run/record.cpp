#include "run/record.hpp"

#include <cstring>
#include <stdexcept>
#include <utility>

namespace dekko::run {
namespace {

/// It is followed by the shape, the name, the unit and the values, each padded to 8 bytes.
struct Header {
  std::int64_t kind, bytes, rank, name, unit, packed_bytes, has_place, lacks_values;
  Placement place;
};

std::size_t padding(std::size_t size) { return -size % 8; }

}  // namespace

void each_piece(const Arrays& arrays, const std::function<void(std::span<const char>)>& take) {
  const auto put = [&](const void* data, std::size_t size) {
    constexpr std::array<char, 8> zeros{};
    if (size > 0) take({static_cast<const char*>(data), size});
    if (padding(size) > 0) take({zeros.data(), padding(size)});
  };
  for (const Array& a : arrays) {
    const Header header{a.type.kind,
                        a.type.bytes,
                        std::ssize(a.shape),
                        std::ssize(a.name),
                        std::ssize(a.unit),
                        a.packed_bytes,
                        a.place ? 1 : 0,
                        lacks_values(a) ? 1 : 0,
                        a.place.value_or(Placement{})};
    put(&header, sizeof(header));
    put(a.shape.data(), sizeof(std::int64_t) * a.shape.size());
    put(a.name.data(), a.name.size());
    put(a.unit.data(), a.unit.size());
    if (!lacks_values(a)) put(a.data, a.bytes());
  }
}

Bytes pack(const Arrays& arrays) {
  std::size_t size = 0;
  each_piece(arrays, [&](std::span<const char> piece) { size += piece.size(); });
  Bytes bytes;
  bytes.reserve(size);
  each_piece(arrays, [&](std::span<const char> piece) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  });
  return bytes;
}

Arrays unpack(Bytes bytes) {
  const auto owner = std::make_shared<const Bytes>(std::move(bytes));
  std::span<const char> rest = *owner;
  const auto take = [&](std::size_t size) {
    if (size > rest.size() || padding(size) > rest.size() - size) {
      throw std::runtime_error("another build of dekko made these results");
    }
    return std::exchange(rest, rest.subspan(size + padding(size))).data();
  };
  Arrays arrays;
  while (!rest.empty()) {
    Header header{};
    std::memcpy(&header, take(sizeof(header)), sizeof(header));
    const auto* const shape =
        reinterpret_cast<const std::int64_t*>(take(sizeof(std::int64_t) * header.rank));
    Array array{std::string(take(header.name), header.name),
                {static_cast<char>(header.kind), static_cast<int>(header.bytes)},
                {shape, shape + header.rank}};
    array.unit.assign(take(header.unit), header.unit);
    array.packed_bytes = header.packed_bytes;
    if (header.has_place != 0) array.place = header.place;
    if (header.lacks_values == 0) array.data = take(array.bytes());
    array.owner = owner;
    arrays.add(std::move(array));
  }
  return arrays;
}

}  // namespace dekko::run
