#include "oracle.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace dekko::bragg::test {
namespace {

struct Pixel {
  double r, t, value;
  bool in_signal, in_fit, in_ring, readable, overloaded, owned, foreign, used;
};

struct Slice {
  int row, frame;
  double rho, ux, uy;
  int shell = 0;
  double sigma_r = 0, sigma_t = 0, a = 0, b = 0, fit_a = 0, fit_b = 0;
  std::vector<Pixel> pixels = {};
  int flags = 0, n_signal = 0, n_background = 0;
  double background = 0, floor = 0, sum = 0, blank_sum = 0, weight = 0;
  double mass = 0, kappa = 0, fit = 0, variance = 0, blank_fit = 0;

  double gaussian(const Pixel& p) const {
    const auto raw = [&](const Pixel& q) {
      return std::exp(-(std::pow(q.r / sigma_r, 2) + std::pow(q.t / sigma_t, 2)) / 2);
    };
    if (gaussian_sum == 0) {
      for (const Pixel& q : pixels) gaussian_sum += q.in_signal ? raw(q) : 0;
    }
    return raw(p) / gaussian_sum;
  }
  int cell(const Pixel& p) const {
    const auto side = [](double x) {
      return static_cast<int>(std::clamp(std::floor(2 * x), -8., 7.)) + 8;
    };
    return 16 * side(p.r / sigma_r) + side(p.t / sigma_t);
  }
  mutable double gaussian_sum = 0;
};

double ellipse(double r, double t, double a, double b) { return r / a * (r / a) + t / b * (t / b); }

class Block {
 public:
  Block(const Scene& scene, std::vector<Slice*> slices)
      : scene_(scene),
        o_(scene.options),
        gain_(scene.detector.gain),
        slices_(std::move(slices)),
        widths_(o_.shells, {o_.spot_sigma * o_.spot_sigma, o_.spot_sigma * o_.spot_sigma}) {}

  void run(int number, HostTable<Profiles>& profiles) {
    double low = INFINITY, high = 0;
    for (const Slice* s : slices_) {
      low = std::min(low, 1 / scene_.predictions.d[s->row]);
      high = std::max(high, 1 / scene_.predictions.d[s->row]);
    }
    for (Slice* s : slices_) {
      const double share = high > low ? (1 / scene_.predictions.d[s->row] - low) / (high - low) : 0;
      s->shell = std::min(static_cast<int>(share * o_.shells), o_.shells - 1);
    }
    pass_a();
    for (int update = o_.footprint == Footprint::measured ? 2 : 1; update > 0; --update) {
      for (int shell = 0; shell < o_.shells; ++shell) update_width(shell);
      pass_a();
    }
    for (int shell = 0; shell < o_.shells; ++shell) {
      const std::vector<double> table = table_of(shell);
      for (Slice* s : slices_) {
        if (s->shell == shell) pass_b(*s, table);
      }
      profiles.block.push_back(number);
      profiles.shell.push_back(shell);
      profiles.n_references.push_back(static_cast<int>(references(shell, 0).size()));
      profiles.sigma_radial.push_back(std::sqrt(widths_[shell][0]));
      profiles.sigma_tangential.push_back(std::sqrt(widths_[shell][1]));
    }
  }

 private:
  /// f(index in the stack or -1, r, t) for all pixels near a slice.
  template <class F>
  void around(const Slice& s, const F& f) const {
    const double x = scene_.predictions.x[s.row], y = scene_.predictions.y[s.row];
    const double reach = std::max(s.fit_a, s.fit_b) + o_.r3 + 1;
    const Detector& d = scene_.detector;
    for (int j = static_cast<int>(y - reach); j < y + reach; ++j) {
      for (int i = static_cast<int>(x - reach); i < x + reach; ++i) {
        const bool on = i >= 0 && j >= 0 && i < d.columns && j < d.rows;
        f(on ? ((s.frame - scene_.blocks.first_frame) * d.rows + j) * d.columns + i : -1,
          (i + 0.5 - x) * s.ux + (j + 0.5 - y) * s.uy, (j + 0.5 - y) * s.ux - (i + 0.5 - x) * s.uy);
      }
    }
  }

  void pass_a() {
    std::map<int, std::pair<double, const Slice*>> owners;
    for (Slice* s : slices_) {
      *s = {s->row, s->frame, s->rho, s->ux, s->uy, s->shell};
      s->sigma_r = std::sqrt(widths_[s->shell][0] + std::pow(o_.bandwidth * s->rho, 2));
      s->sigma_t = std::sqrt(widths_[s->shell][1]);
      s->fit_a = std::clamp(o_.footprint_sigmas * s->sigma_r, o_.r1, o_.max_radius);
      s->fit_b = std::clamp(o_.footprint_sigmas * s->sigma_t, o_.r1, o_.max_radius);
      if (o_.footprint_sigmas * std::max(s->sigma_r, s->sigma_t) > o_.max_radius)
        s->flags = flag::capped;
      s->a = o_.footprint == Footprint::measured ? s->fit_a : o_.r1;
      s->b = o_.footprint == Footprint::measured ? s->fit_b : o_.r1;
      around(*s, [&](int at, double r, double t) {
        const double e = ellipse(r, t, s->a, s->b);
        if (at >= 0 && e < 1 && (!owners.contains(at) || e < owners[at].first)) owners[at] = {e, s};
      });
    }
    const Detector& d = scene_.detector;
    for (Slice* s : slices_) {
      around(*s, [&](int at, double r, double t) {
        const auto within = [&](double more) {
          return ellipse(r, t, s->a + more, s->b + more) < 1;
        };
        const std::int64_t value = at >= 0 ? scene_.pixels[at] : 0;
        const bool bad = at < 0 || d.mask[at % d.mask.size()] != 0 || value < d.min_valid;
        const bool owned = owners.contains(at), foreign = owned && owners[at].second != s;
        const bool readable = !bad && value <= d.max_valid;
        s->pixels.push_back(
            {r, t, static_cast<double>(value), within(0), ellipse(r, t, s->fit_a, s->fit_b) < 1,
             within(o_.r3 - o_.r1) && !within(o_.r2 - o_.r1), readable, !bad && !readable, owned,
             foreign, readable && !(foreign && o_.overlap == Overlap::exclude)});
      });
      sum(*s);
    }
  }

  void sum(Slice& s) const {
    std::vector<double> ring;
    for (const Pixel& p : s.pixels) {
      if (p.in_ring && p.readable && !p.owned) ring.push_back(p.value);
      if (!p.in_signal) continue;
      s.n_signal += p.used ? 1 : 0;
      s.sum += p.used ? p.value : 0;
      s.flags |= (p.readable ? 0 : flag::incomplete) | (p.foreign ? flag::overlap : 0);
      if (p.overloaded && !(p.foreign && o_.overlap == Overlap::exclude)) s.flags |= flag::overload;
    }
    const auto mean = [&] {
      return std::accumulate(ring.begin(), ring.end(), 0.) / static_cast<double>(ring.size());
    };
    for (int round = 0; round < 10 && !ring.empty(); ++round) {
      const double mu = std::max(mean(), 0.);
      std::erase_if(ring, [&](double c) {
        return c > mu + o_.clip_sigma * std::sqrt(gain_ * mu) + 2 * gain_;
      });
    }
    s.n_background = static_cast<int>(ring.size());
    if (s.n_background < 10) {
      s.flags |= flag::no_background;
      return;
    }
    s.background = mean();
    s.sum -= s.n_signal * s.background;
    s.floor = std::max(s.background, gain_ / s.n_background);
    s.blank_sum = gain_ * s.n_signal * s.floor * (1 + 1. * s.n_signal / s.n_background);
    const double significance2 = s.sum * s.sum / (s.blank_sum + gain_ * s.sum);
    if (s.flags == 0 && s.sum > 0 && significance2 >= o_.strong * o_.strong)
      s.weight = std::min(significance2, 2500.);
  }

  std::vector<const Slice*> references(int shell, int within) const {
    std::vector<const Slice*> found;
    std::copy_if(slices_.begin(), slices_.end(), std::back_inserter(found), [&](const Slice* s) {
      return s->weight > 0 && std::abs(s->shell - shell) <= within;
    });
    return found;
  }

  std::vector<const Slice*> pool(int shell) const {
    for (int within = 0; within < o_.shells; ++within) {
      if (auto found = references(shell, within); std::ssize(found) >= o_.min_references)
        return found;
    }
    return {};
  }

  void update_width(int shell) {
    double radial = 0, tangential = 0, weight = 0;
    for (const Slice* s : pool(shell)) {
      weight += s->weight;
      radial -= s->weight * std::pow(o_.bandwidth * s->rho, 2);
      for (const Pixel& p : s->pixels) {
        const double share = p.in_signal ? s->weight * (p.value - s->background) / s->sum : 0;
        radial += share * p.r * p.r;
        tangential += share * p.t * p.t;
      }
    }
    if (weight == 0) return;
    widths_[shell] = {std::max(radial / weight, 0.16), std::max(tangential / weight, 0.16)};
    if (o_.bandwidth > 0) widths_[shell][0] = std::max(widths_[shell][0], widths_[shell][1]);
  }

  std::vector<double> table_of(int shell) const {
    if (o_.profile == Profile::gaussian || pool(shell).empty()) return {};
    std::vector<double> table(256), weights(256, 2500);
    for (const Slice* s : pool(shell)) {
      for (const Pixel& p : s->pixels) {
        if (!p.in_signal) continue;
        table[s->cell(p)] += s->weight * s->sigma_r * s->sigma_t *
                             ((p.value - s->background) / s->sum - s->gaussian(p));
        weights[s->cell(p)] += s->weight;
      }
    }
    std::transform(table.begin(), table.end(), weights.begin(), table.begin(), std::divides());
    return table;
  }

  void pass_b(Slice& s, const std::vector<double>& table) const {
    if (table.empty()) s.flags |= flag::gaussian;
    std::vector<std::pair<Pixel, double>> region;
    double all = 0;
    for (const Pixel& p : s.pixels) {
      if (!p.in_fit) continue;
      const double correction =
          p.in_signal && !table.empty() ? table[s.cell(p)] / (s.sigma_r * s.sigma_t) : 0;
      all += region.emplace_back(p, std::max(s.gaussian(p) + correction, 0.)).second;
    }
    double signal = 0, read = 0, peak = 0, lost = 0;
    for (const auto& [p, height] : region) {
      s.mass += p.used && !(p.foreign && o_.overlap == Overlap::reject) ? height : 0;
      signal += p.in_signal ? height : 0;
      read += p.in_signal && p.used ? height : 0;
      peak = std::max(peak, height);
      lost = std::max(lost, p.readable ? 0 : height);
    }
    s.mass /= all;
    if (s.mass < o_.min_mass || read == 0 || lost > 0.9 * peak) s.flags |= flag::low_mass;
    if ((s.flags & flag::failed) != 0) return;
    s.kappa = signal / read;
    s.fit = s.sum;
    for (int round = 0; round < 4; ++round) {
      double den = 0, wsum = 0, top = 0, plain = 0, squares = 0;
      for (const auto& [p, height] : region) {
        const double share = p.used ? height / all : 0,
                     v = std::max(s.floor + s.fit * share, s.floor / 2);
        den += share * share / v;
        wsum += share / v;
        top += share * (p.value - s.background) / v;
        plain += share;
        squares += share * share;
      }
      s.fit = top / den;
      s.variance = gain_ * (1 / den + std::pow(wsum / den, 2) * s.floor / s.n_background);
      s.blank_fit = gain_ * s.floor * (1 / squares + std::pow(plain / squares, 2) / s.n_background);
    }
  }

  const Scene& scene_;
  const IntegrateOptions& o_;
  double gain_;
  std::vector<Slice*> slices_;
  std::vector<Pair<double>> widths_;
};

std::vector<double> fractions(const Scene& scene, int row, double oscillation, double sigma_m) {
  if (oscillation == 0) return {1};
  const HostTable<Predictions>& p = scene.predictions;
  const auto curve = [&](int n) {
    return std::erf((n - p.z[row]) * std::abs(p.zeta[row] * oscillation) /
                    (std::sqrt(2) * sigma_m)) /
           2;
  };
  std::vector<double> f;
  for (int n = p.frame_begin[row]; n < p.frame_end[row]; ++n)
    f.push_back(std::max(curve(n + 1) - curve(n), 1e-12));
  return f;
}

double total(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.);
}

double refitted_width(const Scene& scene, int event,
                      const std::vector<std::vector<Slice>>& slices) {
  const double oscillation = scene.setups.oscillation[event], given = scene.setups.sigma_m[event];
  if (oscillation == 0) return 0;
  const auto width = [&](int trial) { return given * std::exp2((trial - 32) / 16.); };
  std::vector<double> misfit(41);
  int references = 0;
  for (int row = scene.predictions.offsets[event]; row < scene.predictions.offsets[event + 1];
       ++row) {
    double sum = 0, variance = 0;
    int flags = 0;
    for (const Slice& s : slices[row]) {
      sum += s.fit;
      variance += s.variance;
      flags |= s.flags;
    }
    if (slices[row].size() < 2 || (flags & (flag::failed | flag::overlap)) != 0 || sum <= 0 ||
        total(fractions(scene, row, oscillation, given)) < 0.99 ||
        sum < scene.options.strong * std::sqrt(variance)) {
      continue;
    }
    ++references;
    for (int trial = 0; trial < 41; ++trial) {
      const std::vector<double> f = fractions(scene, row, oscillation, width(trial));
      for (std::size_t j = 0; j < f.size(); ++j)
        misfit[trial] += std::pow(slices[row][j].fit / sum - f[j] / total(f), 2);
    }
  }
  if (!scene.options.fit_rocking || references < scene.options.min_references) return given;
  return width(static_cast<int>(std::min_element(misfit.begin(), misfit.end()) - misfit.begin()));
}

void join(const Scene& scene, const std::vector<Slice>& slices, const std::vector<double>& f,
          HostTable<Intensities>& out) {
  const double gain = scene.detector.gain, partiality = total(f);
  int flags = 0, n_signal = 0, n_background = 0, backgrounds = 0;
  double background = 0, mass = 0, sum = 0, blank = 0, counts = 0, good = 0, fit = 0, variance = 0;
  std::vector<std::size_t> kept;
  for (std::size_t j = 0; j < slices.size(); ++j) {
    const Slice& s = slices[j];
    flags |= s.flags;
    n_signal += s.n_signal;
    n_background += s.n_background;
    backgrounds += (s.flags & flag::no_background) == 0 ? 1 : 0;
    background += s.background;
    mass += f[j] * s.mass / partiality;
    sum += s.kappa * s.sum;
    blank += s.kappa * s.kappa * s.blank_sum;
    counts += s.kappa * s.kappa * s.sum;
    if ((s.flags & flag::failed) != 0) continue;
    kept.push_back(j);
    good += f[j] / partiality;
    fit += s.fit;
  }
  fit /= good;
  for (int round = 0; round < 4; ++round) {
    std::vector<double> w(f.size());
    double norm = 0;
    for (const std::size_t j : kept) {
      const double p = f[j] / partiality;
      w[j] = p / (slices[j].blank_fit + gain * std::max(fit, 0.) * p / slices[j].mass);
      norm += w[j] * p;
    }
    fit = variance = 0;
    for (const std::size_t j : kept) {
      fit += w[j] / norm * slices[j].fit;
      variance += std::pow(w[j] / norm, 2) * slices[j].variance;
    }
  }
  const bool summed = kept.size() == slices.size();
  const bool fitted = (flags & flag::overload) == 0 && good >= scene.options.min_mass;
  out.flags.push_back(flags | (summed ? flag::summed : 0) | (fitted ? flag::fitted : 0));
  out.n_signal.push_back(n_signal);
  out.n_background.push_back(n_background);
  out.partiality.push_back(partiality);
  out.background.push_back(backgrounds > 0 ? background / backgrounds : NAN);
  out.mass.push_back(mass);
  out.i_sum.push_back(summed ? sum : NAN);
  out.var_sum.push_back(summed ? blank + gain * std::max(counts, 0.) : NAN);
  out.i_prf.push_back(fitted ? fit : NAN);
  out.var_prf.push_back(fitted ? variance : NAN);
}

}  // namespace

Outcome integrate_plainly(const Scene& scene) {
  const HostTable<Predictions>& p = scene.predictions;
  std::vector<std::vector<Slice>> slices(p.rows());
  for (int event = 0; event < p.events(); ++event) {
    for (int row = p.offsets[event]; row < p.offsets[event + 1]; ++row) {
      const double dx = p.x[row] - scene.setups.beam_x[event],
                   dy = p.y[row] - scene.setups.beam_y[event];
      const double rho = std::hypot(dx, dy);
      for (int n = p.frame_begin[row]; n < p.frame_end[row]; ++n) {
        slices[row].push_back({row, n, rho, rho > 0 ? dx / rho : 1, rho > 0 ? dy / rho : 0});
      }
    }
  }
  Outcome out;
  const Blocks& blocks = scene.blocks;
  for (int block = 0; block < blocks.count; ++block) {
    std::vector<Slice*> members;
    for (std::vector<Slice>& some : slices) {
      for (Slice& s : some) {
        const int n = s.frame - blocks.first_frame;
        if (n >= block * blocks.frames / blocks.count &&
            n < (block + 1) * blocks.frames / blocks.count)
          members.push_back(&s);
      }
    }
    if (!members.empty()) Block(scene, members).run(block, out.profiles);
  }
  for (int event = 0; event < p.events(); ++event) {
    out.sigma_m.push_back(refitted_width(scene, event, slices));
    for (int row = p.offsets[event]; row < p.offsets[event + 1]; ++row) {
      join(scene, slices[row],
           fractions(scene, row, scene.setups.oscillation[event], out.sigma_m.back()),
           out.intensities);
    }
  }
  return out;
}

}  // namespace dekko::bragg::test
