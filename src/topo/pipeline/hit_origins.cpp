#include "topo/pipeline/hit_origins.hpp"

#include "dekko/topo/survey.hpp"
#include "run/tables.hpp"

namespace dekko::topo {

void key_by_position(Arrays& in) {
  const Array x = run::on_host(in.at("cells/x")), y = run::on_host(in.at("cells/y")),
              z = run::on_host(in.at("cells/z"));
  const std::span<const float> xs = x.span<float>(), ys = y.span<float>(), zs = z.span<float>();
  std::vector<std::uint64_t> ids(xs.size());
  for (std::size_t row = 0; row < ids.size(); ++row)
    ids[row] = id_of_position(xs[row], ys[row], zs[row]);
  for (Array& own : in.take("cells/id")) {
    own.name = "cells/source_id";
    in.add(own);
  }
  for (const char* const name : {"cells/x", "cells/y", "cells/z", "cells/cell"}) in.take(name);
  in.add(Array::of("cells/id", std::move(ids)));
}

void copy_origins(const Arrays& in, Arrays& results) {
  std::vector<std::int64_t> rows;  // In the batch.
  const auto copy = [&](const char* from, const char* to, auto zero) {
    const Array* const column = in.find(from);
    if (column == nullptr) return;
    if (rows.empty()) {
      const auto within = run::values_of<std::int32_t>(results.at("members/row"));
      const auto members = run::values_of<std::int64_t>(results.at("members/offsets"));
      const auto cells = run::values_of<std::int64_t>(in.at("cells/offsets"));
      for (std::size_t event = 0; event + 1 < members.size(); ++event) {
        for (std::int64_t i = members[event]; i < members[event + 1]; ++i)
          rows.push_back(cells[event] + within[i]);
      }
    }
    const Array on_host = run::on_host(*column);
    const auto values = on_host.span<decltype(zero)>();
    std::vector<decltype(zero)> copied(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) copied[i] = values[rows[i]];
    results.add(Array::of(to, std::move(copied)));
  };
  copy("cells/collection", "members/collection", std::int32_t{});
  copy("cells/source_id", "members/id", std::uint64_t{});
  copy("cells/source_row", "members/row", std::int32_t{});
}

}  // namespace dekko::topo
