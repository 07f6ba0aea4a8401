#include "oracle.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

namespace dekko::bragg::test {
namespace {

using Values = std::vector<double>;

double total(const Values& values) { return std::accumulate(values.begin(), values.end(), 0.); }
double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.);
}

/// Of a symmetric, positive matrix, by Gauss and Jordan.
Values solved(std::vector<Values> matrix, Values right) {
  for (std::size_t i = 0; i < right.size(); ++i) {
    for (std::size_t j = 0; j < right.size(); ++j) {
      const double factor = j == i ? 0 : matrix[j][i] / matrix[i][i];
      for (std::size_t k = 0; k < right.size(); ++k) matrix[j][k] -= factor * matrix[i][k];
      right[j] -= factor * right[i];
    }
  }
  for (std::size_t i = 0; i < right.size(); ++i) right[i] /= matrix[i][i];
  return right;
}

struct Pixel {
  int column, row;
  double value;
  bool in_signal, in_fit, in_ring, readable, overloaded, owned, foreign;
};

struct Slice : PlainSlice {
  /// Squared, of a pixel's centre, in units of these half-axes.
  double distance(double column, double row, double along, double across) const {
    const double dx = column + 0.5 - x, dy = row + 0.5 - y;
    return std::pow((dx * ux + dy * uy) / along, 2) + std::pow((dy * ux - dx * uy) / across, 2);
  }
  double sigmas2(double column, double row) const {
    return distance(column, row, sigma_r, sigma_t);
  }
  double gaussian(const Pixel& p) const {
    return std::exp(-std::min(sigmas2(p.column, p.row), 72.) / 2) / (2 * M_PI);
  }
  /// Left, top, right and bottom of the pixels that an ellipse may hold, on the detector.
  std::array<double, 4> box(double along, double across, const Detector& d) const {
    const double dx = std::hypot(along * ux, across * uy), dy = std::hypot(along * uy, across * ux);
    const auto after = [](double at, int size) {
      return std::clamp(std::floor(at + 0.5), 0., 1. * size);
    };
    return {after(x - dx, d.columns), after(y - dy, d.rows), after(x + dx, d.columns),
            after(y + dy, d.rows)};
  }

  int frame = 0;
  double x = 0, y = 0, d = 0, rho = 0, ux = 1, uy = 0;
  double sigma_r = 0, sigma_t = 0, a = 0, b = 0, fit_a = 0, fit_b = 0;
  double variance = 0;  ///< Of a pixel of background.
  std::vector<Pixel> pixels;
};

class Block {
 public:
  Block(const Scene& scene, std::vector<Slice*> slices)
      : scene_(scene), o_(scene.options), gain_(scene.detector.gain), slices_(std::move(slices)) {}

  void run(const HostTable<Profiles>& profiles, std::size_t first_shell) {
    const auto [coarsest, finest] =
        std::ranges::minmax(slices_, {}, [](const Slice* s) { return 1 / s->d; });
    const double low = 1 / coarsest->d, range = 1 / finest->d - low;
    std::map<int, std::pair<double, const Slice*>> owners;
    for (Slice* s : slices_) {
      const double share = range > 0 ? (1 / s->d - low) / range : 0;
      const std::size_t at =
          first_shell + std::min(static_cast<int>(share * o_.shells), o_.shells - 1);
      shape(*s, profiles.sigma_radial[at], profiles.sigma_tangential[at]);
      around(*s, [&](int index, int column, int row) {
        const double e = s->distance(column, row, s->a, s->b);
        if (index >= 0 && e < 1 && (!owners.contains(index) || e < owners[index].first))
          owners[index] = {e, s};
      });
    }
    const Detector& d = scene_.detector;
    for (Slice* s : slices_) {
      around(*s, [&](int index, int column, int row) {
        const auto within = [&](double more) {
          return s->distance(column, row, s->a + more, s->b + more) < 1;
        };
        const std::int64_t value = index >= 0 ? scene_.pixels[index] : 0;
        const bool bad = index < 0 || d.mask[index % d.mask.size()] != 0 || value < d.min_valid;
        const bool owned = owners.contains(index), readable = !bad && value <= d.max_valid;
        s->pixels.push_back({column, row, static_cast<double>(value), within(0),
                             s->distance(column, row, s->fit_a, s->fit_b) < 1,
                             within(o_.r3 - o_.r1) && !within(o_.r2 - o_.r1), readable,
                             !bad && !readable, owned, owned && owners[index].second != s});
      });
      sum(*s, profiles.gain[first_shell] / gain_);
      fit(*s);
    }
  }

 private:
  void shape(Slice& s, double radial, double tangential) const {
    s.sigma_r = std::hypot(radial, o_.bandwidth * s.rho);
    s.sigma_t = tangential;
    s.fit_a = std::clamp(o_.footprint_sigmas * s.sigma_r, o_.r1, o_.max_radius);
    s.fit_b = std::clamp(o_.footprint_sigmas * s.sigma_t, o_.r1, o_.max_radius);
    s.flags = flag::gaussian;
    if (o_.footprint_sigmas * std::max(s.sigma_r, s.sigma_t) > o_.max_radius)
      s.flags |= flag::capped;
    s.a = o_.footprint == Footprint::measured ? s.fit_a : o_.r1;
    s.b = o_.footprint == Footprint::measured ? s.fit_b : o_.r1;
  }

  /// f(index in the stack or -1, column, row) for all pixels near a slice.
  template <class F>
  void around(const Slice& s, const F& f) const {
    const double reach = std::max(s.fit_a, s.fit_b) + o_.r3 + 1;
    const Detector& d = scene_.detector;
    for (int j = static_cast<int>(s.y - reach); j < s.y + reach; ++j) {
      for (int i = static_cast<int>(s.x - reach); i < s.x + reach; ++i) {
        const bool on = i >= 0 && j >= 0 && i < d.columns && j < d.rows;
        f(on ? ((s.frame - scene_.blocks.first_frame) * d.rows + j) * d.columns + i : -1, i, j);
      }
    }
  }

  bool is_excluded(const Pixel& p) const {
    return p.foreign && (o_.overlap == Overlap::exclude || o_.overlap == Overlap::fit);
  }
  bool is_summed(const Pixel& p) const { return p.in_signal && p.readable && !is_excluded(p); }

  void sum(Slice& s, double dispersion) const {
    Values ring;
    for (const Pixel& p : s.pixels) {
      if (p.in_ring && p.readable && !p.owned) ring.push_back(p.value);
      if (!p.in_signal) continue;
      s.n_signal += is_summed(p) ? 1 : 0;
      s.i_sum += is_summed(p) ? p.value : 0;
      s.flags |= (p.readable ? 0 : flag::incomplete) | (p.foreign ? flag::overlap : 0);
      if (p.overloaded && !is_excluded(p)) s.flags |= flag::overload;
    }
    double scatter = 0;
    for (int round = 0; ring.size() > 1; ++round) {
      s.background = total(ring) / static_cast<double>(ring.size());
      scatter = 0;
      for (const double c : ring)
        scatter += std::pow(c - s.background, 2) / static_cast<double>(ring.size() - 1);
      const double level = std::max(s.background, 0.);
      const double noise =
          std::min(std::sqrt(scatter), (s.background - std::ranges::min(ring)) / 1.5);
      const double limit =
          level + o_.clip_sigma * std::max(std::sqrt(gain_ * level), noise) + 2 * gain_;
      if (round == 10 || std::erase_if(ring, [&](double c) { return c > limit; }) == 0) break;
    }
    s.n_background = static_cast<int>(ring.size());
    if (s.n_background < 10) {
      s.flags |= flag::no_background;
      return;
    }
    const double poisson = gain_ * std::max(s.background, gain_ / s.n_background);
    const double expected =
        dispersion > 1.5 ? std::max(poisson, scatter) : poisson * std::max(dispersion, 1.);
    const double error = std::sqrt((2 + gain_ * gain_ / poisson) / s.n_background);
    s.variance = scatter > expected * (1 + 4 * error) ? scatter : expected;
    s.i_sum -= s.n_signal * s.background;
    s.blank_var_sum = s.n_signal * s.variance * (1 + 1. * s.n_signal / s.n_background);
  }

  /// Those whose signal boxes meet the box of this ellipse, nearest first.
  std::vector<const Slice*> neighbours(const Slice& s, double along, double across) const {
    std::vector<const Slice*> found;
    const auto own = s.box(along, across, scene_.detector);
    for (const Slice* other : slices_) {
      const auto box = other->box(other->a, other->b, scene_.detector);
      if (other != &s && other->frame == s.frame && box[0] < own[2] && box[1] < own[3] &&
          box[2] > own[0] && box[3] > own[1]) {
        found.push_back(other);
      }
    }
    std::ranges::stable_sort(found, {},
                             [&](const Slice* n) { return s.sigmas2(n->x - 0.5, n->y - 0.5); });
    return found;
  }

  void fit(Slice& s) const {
    std::vector<const Slice*> near = neighbours(s, s.a + o_.r3 - o_.r1, s.b + o_.r3 - o_.r1);
    s.is_joint = o_.overlap == Overlap::fit && !near.empty() &&
                 s.sigmas2(near[0]->x - 0.5, near[0]->y - 0.5) < 6.5 * 6.5;
    near = s.is_joint ? neighbours(s, s.fit_a, s.fit_b) : decltype(near){};
    const std::size_t k = std::min<std::size_t>(near.size(), 7);
    std::vector<Pixel> used;
    double all = 0, signal = 0, summed = 0, peak = 0, lost = 0, unused_moment = 0;
    for (const Pixel& p : s.pixels) {
      if (!p.in_fit) continue;
      const double height = s.gaussian(p);
      const auto covers = [&](const Slice* n) { return n->sigmas2(p.column, p.row) < 16; };
      const bool is_used =
          p.readable &&
          (s.is_joint ? std::none_of(near.begin() + k, near.end(), covers) : !is_excluded(p));
      if (is_used) used.push_back(p);
      all += height;
      s.mass += is_used && !(p.foreign && o_.overlap == Overlap::reject) ? height : 0;
      signal += p.in_signal ? height : 0;
      summed += is_summed(p) ? height : 0;
      unused_moment += is_used ? 0 : height * (p.column + 0.5 - s.x);
      peak = std::max(peak, height);
      lost = std::max(lost, p.readable ? 0 : height);
    }
    s.mass /= all;
    if (s.mass < o_.min_mass || summed == 0 || lost > 0.9 * peak) s.flags |= flag::low_mass;
    if ((s.flags & flag::failed) != 0) return;
    s.rescale = signal / summed;

    near.resize(k);
    std::vector<Values> profiles(k + 1);
    Values excess;
    for (const Pixel& p : used) {
      for (std::size_t i = 0; i < k; ++i) profiles[i].push_back(near[i]->gaussian(p));
      profiles[k].push_back(s.gaussian(p) / all);
      excess.push_back(p.value - s.background);
    }
    const Values counts = solve(s, profiles, excess);
    const double mean_profile = total(profiles[k]) / static_cast<double>(used.size());
    s.moment_x = s.i_prf * unused_moment / all;
    for (std::size_t j = 0; j < used.size(); ++j) {
      double others = 0;
      for (std::size_t i = 0; i < k; ++i) others += counts[i] * profiles[i][j];
      s.i_sum -= is_summed(used[j]) ? others : 0;
      s.moment_x += (excess[j] - others) * (used[j].column + 0.5 - s.x);
      s.products += (excess[j] - others) * (profiles[k][j] - mean_profile);
    }
  }

  /// Three rounds of weighted least squares, and one without the slice's own counts.
  Values solve(Slice& s, const std::vector<Values>& profiles, const Values& excess) const {
    const std::size_t k = profiles.size() - 1;
    Values counts(k + 1), unit(k + 1);
    counts[k] = s.i_sum;
    unit[k] = 1;
    for (int round = 0; round < 4; ++round) {
      std::vector<Values> weighted = profiles, matrix(k + 1);
      for (std::size_t j = 0; j < excess.size(); ++j) {
        double signal = 0;
        for (std::size_t i = 0; i < (round < 3 ? k + 1 : k); ++i)
          signal += counts[i] * profiles[i][j];
        if (s.is_joint && round == 0) signal = std::max(excess[j], 0.);
        for (Values& one : weighted)
          one[j] /= std::max(s.variance + gain_ * signal, s.variance / 2);
      }
      Values right, levels;
      for (std::size_t i = 0; i <= k; ++i) {
        for (const Values& other : profiles) matrix[i].push_back(dot(weighted[i], other));
        if (i < k) matrix[i][i] += 1e-9 * matrix[i][i] + std::pow(1e7 * gain_, -2);
        right.push_back(dot(weighted[i], excess));
        levels.push_back(total(weighted[i]));
      }
      const Values inverse = solved(matrix, unit);
      s.blank_var_prf =
          inverse[k] + std::pow(dot(inverse, levels), 2) * s.variance / s.n_background;
      if (round == 3) break;
      if (round == 2 && inverse[k] * matrix[k][k] > 50) s.flags |= flag::low_mass;
      counts = solved(matrix, right);
      s.i_prf = counts[k];
      s.var_prf = s.blank_var_prf;
    }
    return counts;
  }

  const Scene& scene_;
  const IntegrateOptions& o_;
  double gain_;
  std::vector<Slice*> slices_;
};

Values fractions(const Scene& scene, int row, double oscillation, double sigma_m) {
  if (oscillation == 0) return {1};
  const HostTable<Predictions>& p = scene.predictions;
  const double speed = std::abs(p.zeta[row] * oscillation) / (std::sqrt(2) * sigma_m);
  Values f;
  for (int n = p.frame_begin[row]; n < p.frame_end[row]; ++n) {
    f.push_back(std::max(
        (std::erf((n + 1 - p.z[row]) * speed) - std::erf((n - p.z[row]) * speed)) / 2, 1e-12));
  }
  return f;
}

void join(const Scene& scene, const HostTable<Slices>& s, std::size_t first, const Values& f,
          HostTable<Intensities>& out) {
  const double gain = scene.detector.gain, partiality = total(f);
  int flags = 0, n_signal = 0, n_background = 0, backgrounds = 0;
  double background = 0, mass = 0, sum = 0, blank = 0, counts = 0, good = 0, fit = 0, variance = 0;
  std::vector<std::size_t> kept;
  for (std::size_t j = first; j < first + f.size(); ++j) {
    flags |= s.flags[j];
    n_signal += s.n_signal[j];
    n_background += s.n_background[j];
    backgrounds += std::isnan(s.background[j]) ? 0 : 1;
    background += std::isnan(s.background[j]) ? 0 : s.background[j];
    mass += f[j - first] * s.mass[j] / partiality;
    sum += s.rescale[j] * s.i_sum[j];
    blank += s.rescale[j] * s.rescale[j] * s.blank_var_sum[j];
    counts += s.rescale[j] * s.rescale[j] * s.i_sum[j];
    if ((s.flags[j] & flag::failed) != 0) continue;
    kept.push_back(j);
    good += f[j - first] / partiality;
    fit += s.i_prf[j];
  }
  background = backgrounds > 0 ? background / backgrounds : NAN;
  fit /= good;
  for (int round = 0; round < 3; ++round) {
    double norm = 0, top = 0;
    variance = 0;
    for (const std::size_t j : kept) {
      const double p = f[j - first] / partiality, n = s.n_signal[j];
      const double pixel = s.blank_var_sum[j] / (n + n * n / s.n_background[j]);
      const double levelled = std::max(1 + gain * (background - s.background[j]) / pixel, 0.1);
      const double w =
          p / (levelled * s.blank_var_prf[j] + gain * std::max(fit, 0.) * p / s.mass[j]);
      norm += w * p;
      top += w * s.i_prf[j];
      variance += w * w * s.var_prf[j];
    }
    fit = top / norm;
    variance /= norm * norm;
  }
  const bool summed = kept.size() == f.size();
  const bool fitted = (flags & flag::overload) == 0 && good >= scene.options.min_mass;
  out.flags.push_back(flags | (summed ? flag::summed : 0) | (fitted ? flag::fitted : 0));
  out.n_signal.push_back(n_signal);
  out.n_background.push_back(n_background);
  out.partiality.push_back(partiality);
  out.background.push_back(background);
  out.mass.push_back(mass);
  out.i_sum.push_back(summed ? sum : NAN);
  out.var_sum.push_back(summed ? blank + gain * std::max(counts, 0.) : NAN);
  out.i_prf.push_back(fitted ? fit : NAN);
  out.var_prf.push_back(fitted ? variance : NAN);
}

}  // namespace

std::vector<PlainSlice> measure_plainly(const Scene& scene, const HostTable<Profiles>& profiles) {
  const HostTable<Predictions>& p = scene.predictions;
  std::vector<Slice> slices;
  for (int event = 0; event < p.events(); ++event) {
    for (int row = p.offsets[event]; row < p.offsets[event + 1]; ++row) {
      Slice s;
      s.x = p.x[row];
      s.y = p.y[row];
      s.d = p.d[row];
      const double dx = s.x - scene.setups.beam_x[event], dy = s.y - scene.setups.beam_y[event];
      s.rho = std::hypot(dx, dy);
      if (s.rho > 0) std::tie(s.ux, s.uy) = std::pair(dx / s.rho, dy / s.rho);
      for (s.frame = p.frame_begin[row]; s.frame < p.frame_end[row]; ++s.frame) slices.push_back(s);
    }
  }
  const Blocks& blocks = scene.blocks;
  for (std::size_t first = 0; first < profiles.block.size(); first += scene.options.shells) {
    const int block = profiles.block[first];
    std::vector<Slice*> members;
    for (Slice& s : slices) {
      const int n = s.frame - blocks.first_frame;
      if (n >= block * blocks.frames / blocks.count &&
          n < (block + 1) * blocks.frames / blocks.count)
        members.push_back(&s);
    }
    Block(scene, members).run(profiles, first);
  }
  return {slices.begin(), slices.end()};
}

HostTable<Intensities> join_plainly(const Scene& scene, const HostTable<Slices>& slices,
                                    const Values& sigma_m) {
  const HostTable<Predictions>& p = scene.predictions;
  HostTable<Intensities> out;
  for (int event = 0; event < p.events(); ++event) {
    for (int row = p.offsets[event]; row < p.offsets[event + 1]; ++row) {
      join(scene, slices, slices.offsets[row],
           fractions(scene, row, scene.setups.oscillation[event], sigma_m[event]), out);
    }
  }
  return out;
}

}  // namespace dekko::bragg::test
