/// The chain written out site by site from the formulas, with none of the library's sensor code.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "dekko/core/random.hpp"
#include "dekko/sensor/sensor.hpp"

namespace dekko::sensor::oracle {

using Word = std::uint32_t;
using Uniforms = std::function<double()>;

inline Word mix(Word h) {
  h = (h ^ (h >> 16)) * 0x85EBCA6B;
  h = (h ^ (h >> 13)) * 0xC2B2AE35;
  return h ^ (h >> 16);
}

inline Uniforms xorshift(const std::vector<Word>& key) {
  Word h = 0;
  for (Word w : key) {
    w *= 0xCC9E2D51;
    h ^= ((w << 15) | (w >> 17)) * 0x1B873593;
    h = 5 * ((h << 13) | (h >> 19)) + 0xE6546B64;
  }
  const Word start = mix(mix(h ^ static_cast<Word>(4 * key.size())) ^ 0x9E3779B9);
  return [s = start != 0 ? start : 0x6D2B79F5]() mutable {
    s ^= s << 13;
    s ^= s >> 17;
    s ^= s << 5;
    return (s + 0.5) / 4294967296.;
  };
}

inline Uniforms stream(const SensorOptions& o, Word index, Word purpose, Word frame) {
  if (o.generator == Generator::philox) {
    return [=, key = o.seed.value(), drawn = Word{0}]() mutable {
      const core::PhiloxBlock b = core::philox({drawn / 4, purpose, index, frame}, key);
      return (std::array{b.a, b.b, b.c, b.d}[drawn++ % 4] + 0.5) / 4294967296.;
    };
  }
  Word seed = static_cast<Word>(o.seed.value()) + frame * 0x9E3779B9;
  if (o.frame_seeding == FrameSeeding::burst) {
    seed = 0x811C9DC5;
    for (const char c : std::to_string(o.seed.value()) + ":" + std::to_string(frame)) {
      seed = (seed ^ c) * 0x01000193;
    }
  }
  return xorshift({seed, index, purpose});
}

inline double normal(const Uniforms& next) {
  const double radius = std::sqrt(-2 * core::log(next()));
  return radius * std::cos(2 * core::pi * next());
}

inline double log_factorial(double k) {
  if (k > 255) {
    const double y = 1 / k;
    return (k + 0.5) * core::log(k) - k + 0.5 * core::log(2 * core::pi) + y / 12 - y * y * y / 360;
  }
  double sum = 0;
  for (int i = 2; i <= k; ++i) sum += core::log(i);
  return sum;
}

struct Attempt {
  enum Rule { negative, squeeze, tail, accepted, rejected };
  double k;
  Rule rule;
};

inline Attempt attempt(double mean, double u, double v) {
  const double b = 0.931 + 2.53 * std::sqrt(mean);
  const double a = -0.059 + 0.02483 * b;
  const double s = 0.5 - std::abs(u - 0.5);
  const double k = std::floor((2 * a / s + b) * (u - 0.5) + mean + 0.43);
  if (k < 0) return {k, Attempt::negative};
  if (s >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return {k, Attempt::squeeze};
  if (s < 0.013 && v > s) return {k, Attempt::tail};
  const bool under = core::log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (s * s) + b)) <=
                     -mean + k * core::log(mean) - log_factorial(k);
  return {k, under ? Attempt::accepted : Attempt::rejected};
}

inline double poisson(const Uniforms& next, double mean) {
  if (mean == 0) return 0;
  if (mean >= 1e9) return std::max(0., std::floor(mean + std::sqrt(mean) * normal(next) + 0.5));
  if (mean < 30) {
    int count = 0;
    for (double product = next(); product > std::exp(-mean); product *= next()) ++count;
    return count;
  }
  while (true) {
    const double u = next();
    const Attempt tried = attempt(mean, u, next());
    if (tried.rule == Attempt::squeeze || tried.rule == Attempt::accepted) return tried.k;
  }
}

/// An image in host memory; absent without values.
struct Means {
  Shape shape = {};
  std::vector<double> values = {};
  bool is_narrow = false;  ///< Whether the values are float32 numbers, and are uploaded as such.

  double at(std::int64_t f, std::int64_t r, std::int64_t c, double otherwise = 0) const {
    if (values.empty()) return otherwise;
    return values[((f % shape.frames) * shape.rows + r % shape.rows) * shape.columns +
                  c % shape.columns];
  }

  Image upload(const ExecutionSpace& exec) const {
    return is_narrow ? upload_as<float>(exec) : upload_as<double>(exec);
  }

  template <class T>
  Image upload_as(const ExecutionSpace& exec) const {
    const std::vector<T> converted(values.begin(), values.end());
    const View<T> view("test::image", values.size());
    dekko::detail::copy_in(exec, view, converted);
    exec.fence();
    return {View<const T>(view), shape};
  }
};

struct HostScene {
  Means photo = {}, dark = {}, response = {}, offset = {};
  std::vector<Means> extra = {};

  Scene upload(const ExecutionSpace& exec) const {
    Scene scene{
        photo.upload(exec), dark.upload(exec), {}, response.upload(exec), offset.upload(exec)};
    for (const Means& means : extra) scene.extra.push_back(means.upload(exec));
    return scene;
  }
};

/// Codes or counts, and flags.
struct Raw {
  std::vector<std::uint32_t> values;
  std::vector<std::uint8_t> flags;

  bool operator==(const Raw&) const = default;
};

inline Raw download(const ExecutionSpace& exec, const Frames& frames) {
  Raw raw;
  std::vector<std::uint16_t> codes;
  dekko::detail::copy_out(exec, codes, frames.codes);
  dekko::detail::copy_out(exec, raw.values, frames.counts);
  dekko::detail::copy_out(exec, raw.flags, frames.flags);
  exec.fence();
  raw.values.insert(raw.values.end(), codes.begin(), codes.end());
  return raw;
}

inline double nearest(double x) { return std::floor(x) + (x - std::floor(x) >= 0.5 ? 1 : 0); }

inline void read_out(const SensorOptions& o, double charge, double noise, double offset, Raw& raw) {
  int flags = 0;
  const auto clip = [&](double x, std::optional<double> limit, int flag) {
    if (!limit || x <= *limit) return x;
    flags |= flag;
    return *limit;
  };
  const double top = (1 << o.bits) - 1;
  const double white = o.white_level.value_or(top);
  const double black = o.black_level.value();
  double c =
      clip(clip(charge, o.full_well, 1) + noise + offset, o.pre_adc_limit, 2) / o.gain + black;
  if (const auto& x = o.inl_codes, &y = o.inl_offsets; !x.empty()) {
    const std::size_t j = std::upper_bound(x.begin(), x.end(), c) - x.begin() - 1;
    c += c <= 0     ? y.front()
         : c >= top ? y.back()
                    : y[j] + (c - x[j]) / (x[j + 1] - x[j]) * (y[j + 1] - y[j]);
  }
  double q = nearest(c);
  if (o.digital_gain) {
    q = nearest((std::clamp(q, 0., top) - black) * *o.digital_gain + black);
  }
  raw.values.push_back(static_cast<Word>(std::clamp(q, 0., white)));
  raw.flags.push_back(flags | (q >= white ? 4 : 0) | (q < 0 ? 8 : 0));
}

inline void add_site(const SensorOptions& o, const HostScene& in, std::int64_t width, int f, int r,
                     int c, Raw& raw) {
  const auto seed = static_cast<Word>(o.sensor_seed);
  const auto x = static_cast<Word>(o.origin[0] + c + o.pattern_origin[0]);
  const auto y = static_cast<Word>(o.origin[1] + r + o.pattern_origin[1]);
  const auto z = [&](Word at_x, Word at_y, Word t) {
    return normal(xorshift({seed, at_x, at_y, t}));
  };
  const auto factor = [&](double rms, Word t, bool log_normal) {
    if (!log_normal || o.generator == Generator::xorshift)
      return std::max(0., 1 + rms * z(x, y, t));
    const double variance = std::log1p(rms * rms);
    const double own = normal(stream({.seed = o.sensor_seed}, x, t, y));
    return std::exp(std::sqrt(variance) * own - variance / 2);
  };
  const double g = factor(o.prnu, 16, o.prnu > 0.2) * in.response.at(0, r, c, 1);
  const double d =
      xorshift({seed, x, y, 18})() < o.hot_fraction ? o.hot_multiplier : factor(o.dsnu, 17, true);
  const auto index = static_cast<Word>((o.origin[1] + r) * width + o.origin[0] + c);
  const auto frame = static_cast<Word>(o.first_frame + f);

  const Uniforms shots = stream(o, index, 0, frame);
  double charge = poisson(shots, in.photo.at(f, r, c) * o.scale * g);
  charge += poisson(shots, in.dark.at(f, r, c, o.dark) * d);
  double extra = 0;
  for (std::size_t i = 0; i < o.extra.size(); ++i) {
    const bool fixed = std::count(o.deterministic.begin(), o.deterministic.end(), o.extra[i]) > 0;
    extra += fixed ? in.extra[i].at(f, r, c) : poisson(shots, in.extra[i].at(f, r, c));
  }
  charge += extra;
  if (const auto limit = static_cast<double>(o.count_limit); o.mode == Mode::counting) {
    raw.values.push_back(static_cast<Word>(std::min(charge, limit)));
    raw.flags.push_back(charge >= limit ? 4 : 0);
    return;
  }
  const Uniforms reads = stream(o, index, 1, frame);
  double noise = 0;
  for (const double sigma : o.read_noise) noise += sigma > 0 ? normal(reads) * sigma : 0;
  read_out(o, charge, noise,
           o.row_offset * z(0, y, 19) + o.column_offset * z(x, 0, 20) +
               o.pixel_offset * z(x, y, 21) + in.offset.at(0, r, c),
           raw);
}

inline Raw frames(const SensorOptions& o, const HostScene& in, const Shape& shape) {
  Raw raw;
  const std::int64_t width = o.sensor_size.empty() ? shape.columns : o.sensor_size[0];
  for (int f = 0; f < shape.frames; ++f) {
    for (int r = 0; r < shape.rows; ++r) {
      for (int c = 0; c < shape.columns; ++c) add_site(o, in, width, f, r, c, raw);
    }
  }
  return raw;
}

}  // namespace dekko::sensor::oracle
