// DIALS's reflection table is a MessagePack array: a title, a version, and a map that holds each
// column as its type's name and its rows' bytes.
#define MSGPACK_NO_BOOST
#include <msgpack/pack.hpp>

#include "bragg/files/bragg_geometry.hpp"
#include "bragg/geometry.hpp"
#include "core/text.hpp"

namespace dekko::io {
namespace {

/// DIALS's flags for a row's own.
std::uint64_t dials_flags(int own) {
  namespace flag = bragg::flag;
  const auto bit = [](int number, bool is_set) {
    return (is_set ? std::uint64_t{1} : 0) << number;
  };
  const auto has = [own](int mask) { return (own & mask) != 0; };
  const auto is_good = [&](int mask) { return has(mask) && !has(flag::doubtful); };
  return bit(0, true) | bit(is_good(flag::summed) ? 8 : 19, true) |
         bit(is_good(flag::fitted) ? 9 : 20, true) | bit(10, has(flag::overload)) |
         bit(12, has(flag::overlap)) | bit(13, has(flag::powder_ring)) |
         bit(14, has(flag::incomplete)) |
         bit(18, has(flag::no_background | flag::rough_background));
}

/// DIALS has no NaN; its flags tell what was not obtained.
double or_zero(double value) { return std::isnan(value) ? 0 : value; }

class TablePacker {
 public:
  /// For msgpack's packer.
  void write(const char* data, std::size_t size) { bytes.append(data, size); }

  void text(std::string_view words) {
    packer.pack_str(words.size()).pack_str_body(words.data(), words.size());
  }

  /// `value(event, row)` has the bytes of one row.
  template <class Value>
  void column(std::string_view name, std::string_view type,
              const std::vector<std::int64_t>& offsets, const Value& value) {
    const std::uint64_t rows = offsets.back(), size = rows * sizeof(value(0, 0));
    if (size > UINT32_MAX) core::refuse("refl: DIALS's format cannot hold ", rows, " rows");
    text(name);
    packer.pack_array(2);
    text(type);
    packer.pack_array(2).pack_uint64(rows).pack_bin(size);
    for (int event = 0; event + 1 < std::ssize(offsets); ++event) {
      for (std::int64_t row = offsets[event]; row < offsets[event + 1]; ++row) {
        const auto one = value(event, row);
        write(reinterpret_cast<const char*>(&one), sizeof one);
      }
    }
  }

  std::string bytes;
  msgpack::packer<TablePacker> packer{*this};
};

}  // namespace

void ReflectionTable::add(const HostTable<bragg::Predictions>& predictions,
                          const HostTable<bragg::Intensities>& intensities) {
  predictions_.append(predictions);
  predictions_.panel.resize(predictions_.rows());
  intensities_.append(intensities);
}

std::string ReflectionTable::bytes() const {
  const HostTable<bragg::Predictions>& p = predictions_;
  const HostTable<bragg::Intensities>& found = intensities_;
  const std::vector<bragg::Experiment>& experiments = geometry_.experiments;
  const std::vector<Exposure>& exposures = geometry_.exposures;

  std::vector<bragg::Vector> rays, in_mm, in_pixels;
  for (std::int64_t event = 0; event < p.events(); ++event) {
    const bragg::Experiment& e = experiments.at(event);
    const std::vector<bragg::Face> faces = bragg::faces_of(e);
    for (std::int64_t i = p.offsets[event]; i < p.offsets[event + 1]; ++i) {
      const bragg::Face& face = faces.at(p.panel[i]);
      const auto [x, y] = face.entry_of(p.x[i], p.y[i]);
      const double frames = p.z[i] - e.first_frame;
      const double angle = e.scan ? e.scan->start + frames * e.scan->oscillation : 0;
      rays.push_back(bragg::plain_vector(face.point(x, y).normalized() / e.beam.wavelength));
      in_mm.push_back({x, y, angle * bragg::degree});
      in_pixels.push_back(
          {p.x[i], p.y[i], exposures[event].first_image - 1 + (e.scan ? frames : 0)});
    }
  }

  TablePacker columns;
  std::uint32_t count = 0;
  const auto add = [&](std::string_view name, std::string_view type, const auto& value) {
    columns.column(name, type, p.offsets, value);
    ++count;
  };
  const auto each = [](const auto& values) {
    return [&values](int, std::int64_t i) { return values[i]; };
  };
  const auto real = [&](std::string_view name, const auto& value) {
    add(name, "double", [&](int, std::int64_t i) { return or_zero(value(i)); });
  };
  const auto plain = [&](std::string_view name, const std::vector<double>& values) {
    real(name, [&](std::int64_t i) { return values[i]; });
  };
  add("miller_index", "cctbx::miller::index<>", [&](int, std::int64_t i) {
    return bragg::Miller{p.h[i], p.k[i], p.l[i]};
  });
  add("id", "int", [](int event, std::int64_t) { return event; });
  add("imageset_id", "int",
      [&](int event, std::int64_t) { return std::max(exposures[event].imageset, 0); });
  add("partial_id", "std::size_t", [](int, std::int64_t i) { return i; });
  add("panel", "std::size_t", [&](int, std::int64_t i) { return std::int64_t{p.panel[i]}; });
  add("flags", "std::size_t", [&](int, std::int64_t i) { return dials_flags(found.flags[i]); });
  add("entering", "bool", [&](int, std::int64_t i) { return p.entering[i] != 0; });
  add("num_pixels.foreground", "int", each(found.n_signal));
  add("num_pixels.background_used", "int", each(found.n_background));
  add("s1", "vec3<double>", each(rays));
  add("xyzcal.mm", "vec3<double>", each(in_mm));
  add("xyzcal.px", "vec3<double>", each(in_pixels));
  // Scaling needs an observed position, so a weak spot gives its prediction.
  add("xyzobs.px.value", "vec3<double>", [&](int, std::int64_t i) {
    const auto& [x, y, z] = in_pixels[i];
    return bragg::Vector{x + or_zero(found.x_offset[i]), y + or_zero(found.y_offset[i]),
                         z + or_zero(found.z_offset[i])};
  });
  real("profile.correlation", [&](std::int64_t i) { return found.correlation[i]; });
  plain("d", p.d);
  plain("zeta", p.zeta);
  plain("lp", p.lp);
  plain("qe", p.qe);
  plain("partiality", found.partiality);
  plain("background.mean", found.background);
  const auto background = [&](std::int64_t i) { return found.background[i] * found.n_signal[i]; };
  real("background.sum.value", background);
  real("background.sum.variance", [&](std::int64_t i) { return std::max(background(i), 0.); });
  plain("intensity.sum.value", found.i_sum);
  plain("intensity.sum.variance", found.var_sum);
  // DIALS's fit is that of the whole reflection, while its sum is that of the recorded part.
  real("intensity.prf.value", [&](std::int64_t i) { return found.i_prf[i] / found.partiality[i]; });
  real("intensity.prf.variance", [&](std::int64_t i) {
    return found.var_prf[i] / (found.partiality[i] * found.partiality[i]);
  });

  TablePacker head;
  head.packer.pack_array(3);
  head.text("dials::af::reflection_table");
  head.packer.pack_uint32(1).pack_map(3);
  head.text("identifiers");
  head.packer.pack_map(exposures.size());
  for (std::size_t i = 0; i < exposures.size(); ++i) {
    head.packer.pack_uint64(i);
    head.text(exposures[i].identifier);
  }
  head.text("nrows");
  head.packer.pack_uint64(rows());
  head.text("data");
  head.packer.pack_map(count);
  return std::move(columns.bytes.insert(0, head.bytes));
}

}  // namespace dekko::io
