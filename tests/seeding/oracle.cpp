#include "oracle.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <tuple>

namespace dekko::test {
namespace {

using seeding::SeedOptions;

using Triple = std::array<float, 3>;

struct Point {
  int index;
  float x, y, z, r, var_r, var_z;
  int phi_bin, z_bin;
  double t = 0, var_t = 0;  ///< In mm, as lengths.
  Triple center = {}, outer = {}, inner = {}, separation = {};
};

struct Doublet {
  const Point* point;
  float u, v, l, c, e, x, y;
};

struct Triplet {
  const Point* top;
  float curvature, impact, rho;
};

float square(float x) { return x * x; }

double flight(const Point& a, const Point& b) {
  return std::hypot(double{a.x} - b.x, double{a.y} - b.y, double{a.z} - b.z);
}

/// Of the times that are known.
double time_chi2(const Point& b, const Point& m, const Point& t) {
  std::vector<std::pair<double, double>> times{
      {b.t + flight(b, m), b.var_t}, {m.t, m.var_t}, {t.t - flight(m, t), t.var_t}};
  std::erase_if(times, [](const auto& time) { return std::isnan(time.first); });
  double sum = 0, weights = 0, chi2 = 0;
  for (const auto& [time, variance] : times) {
    sum += time / variance;
    weights += 1 / variance;
  }
  for (const auto& [time, variance] : times) chi2 += std::pow(time - sum / weights, 2) / variance;
  return chi2;
}

/// a . (b x c)
float triple_product(const Triple& a, const Triple& b, const Triple& c) {
  return a[0] * (b[1] * c[2] - b[2] * c[1]) + a[1] * (b[2] * c[0] - b[0] * c[2]) +
         a[2] * (b[0] * c[1] - b[1] * c[0]);
}

std::optional<Triple> place(const Point& p, const Triple& direction, float tolerance) {
  const float w = triple_product(p.inner, p.outer, direction);
  const float on_inner = triple_product(p.separation, p.outer, direction);
  const float on_outer = triple_product(p.separation, p.inner, direction);
  if (std::max(std::abs(on_inner), std::abs(on_outer)) > std::abs(w) * tolerance) return {};
  Triple at;
  for (int i = 0; i < 3; ++i) at[i] = p.center[i] + p.outer[i] * (on_outer / w);
  return at;
}

/// Makes the doublets and the radius of the middle anew. False if a point cannot be placed.
bool place_all(const Point& m, Doublet& b, Doublet& t, float& r, float tolerance) {
  if (t.u == b.u) return false;
  const float sin_theta = 1 / std::sqrt(1 + b.c * b.c);
  const float a = (t.v - b.v) / (t.u - b.u), bend = 2 * (b.v - a * b.u);
  const float cx = m.x / m.r * sin_theta, sx = m.y / m.r * sin_theta;
  const auto along = [&](const Point& p, float f, float g) {
    return place(p, {cx * f - sx * g, cx * g + sx * f, b.c * sin_theta * std::sqrt(1 + a * a)},
                 tolerance);
  };
  const std::optional<Triple> middle = along(m, 1, a);
  if (!middle) return false;
  const auto [mx, my, mz] = *middle;
  r = std::sqrt(mx * mx + my * my);
  std::array<Doublet, 2> placed{b, t};
  for (Doublet& d : placed) {
    const std::optional<Triple> at = along(*d.point, 1 - bend * d.y, a + bend * d.x);
    if (!at) return false;
    const float x = (*at)[0] - mx, y = (*at)[1] - my, z = (*at)[2] - mz, q = 1 / (x * x + y * y);
    d.c = (d.point == b.point ? -z : z) * std::sqrt(q);
    d.u = (x * (mx * (1 / r)) + y * (my * (1 / r))) * q;
    d.v = (y * (mx * (1 / r)) - x * (my * (1 / r))) * q;
  }
  b = placed[0];
  t = placed[1];
  return true;
}

class Heap {
 public:
  explicit Heap(int capacity) : capacity_(capacity) {}
  bool empty() const { return seeds_.empty(); }

  void push(const OracleSeed& seed) {
    if (std::ssize(seeds_) == capacity_) {
      if (seed.weight <= seeds_[0].weight) return;
      std::pop_heap(seeds_.begin(), seeds_.end(), heavier);
      seeds_.pop_back();
    }
    seeds_.push_back(seed);
    std::push_heap(seeds_.begin(), seeds_.end(), heavier);
  }

  std::vector<OracleSeed> best_first() {
    std::sort_heap(seeds_.begin(), seeds_.end(), heavier);
    return seeds_;
  }

 private:
  static bool heavier(const OracleSeed& a, const OracleSeed& b) { return a.weight > b.weight; }
  int capacity_;
  std::vector<OracleSeed> seeds_;
};

class Oracle {
 public:
  explicit Oracle(const SeedOptions& options) : o_(options), edges_(options.z_bin_edges) {
    const auto beta = static_cast<float>(std::abs(o_.b_field) * 0.000299792458);
    const double s = std::sqrt(double{o_.rad_length_per_seed});
    const auto highland = static_cast<float>(0.0136 * s * (1 + 0.076 * std::log(s)));
    diameter2_ = square(2 * o_.min_pt / beta) * o_.helix_cut_tolerance;
    m1_ = square(highland / o_.min_pt) * square(o_.sigma_scattering);
    m2_ = square(highland / beta) * square(2 * o_.sigma_scattering);

    const float length = o_.z_max - o_.z_min;
    const float n = std::max(1.F, std::floor(length / (o_.cot_theta_max * o_.delta_r_max)));
    for (int i = 0; o_.z_bin_edges.empty() && i <= n; ++i)
      edges_.push_back(o_.z_min + i * (length / n));

    const auto as = [](double v) { return std::asin(std::min(1., v)); };
    const double radius = double{o_.min_pt} / beta, r1 = o_.r_max, r0 = r1 - o_.delta_r_max;
    double delta = as(r1 / (2 * radius));
    if (r0 > 0)
      delta += std::abs(as(o_.impact_max / r0) - as(o_.impact_max / r1)) - as(r0 / (2 * radius));
    phi_bins_ = static_cast<int>(std::min<double>(
        o_.max_phi_bins, std::ceil(2 * M_PI * o_.phi_bin_deflection_coverage / delta)));
    unbinned_ = o_.b_field == 0 || 2 * radius < r1;
    if (unbinned_) phi_bins_ = 1;
  }

  OracleResult run(const HostTable<seeding::SpacePoints>& in, std::int64_t event) {
    accept(in, event);
    quality_.assign(result_.accepted.size(), -infinity);
    for (const Point& middle : middles()) seed(middle);
    std::sort(result_.seeds.begin(), result_.seeds.end(), [](const auto& a, const auto& b) {
      return std::tie(a.middle, b.weight, a.bottom, a.top) <
             std::tie(b.middle, a.weight, b.bottom, b.top);
    });
    return result_;
  }

 private:
  void accept(const HostTable<seeding::SpacePoints>& in, std::int64_t event) {
    for (std::int64_t row = in.offsets[event]; row < in.offsets[event + 1]; ++row) {
      const float x = in.x[row] - o_.beam_position[0], y = in.y[row] - o_.beam_position[1];
      const float z = in.z[row], r = std::sqrt(x * x + y * y);
      const auto phi = static_cast<float>(std::atan2(double{y}, double{x}));
      const bool refused = (std::abs(z) > 200 && r < 45) || std::abs(z) - 150 > 27.2899F * r;
      const bool is_pixel = o_.strips && in.outer_strip_x[row] == 0 && in.outer_strip_y[row] == 0 &&
                            in.outer_strip_z[row] == 0;
      const bool ok = !is_pixel && o_.r_min <= r && r < o_.r_max && o_.phi_min <= phi &&
                      phi < o_.phi_max && edges_.front() <= z && z < edges_.back() &&
                      !(o_.itk_fast_cuts && refused) &&
                      (o_.volumes.empty() ||
                       std::count(o_.volumes.begin(), o_.volumes.end(), in.volume_id[row]) > 0);
      result_.accepted.push_back(ok);
      if (!ok) continue;
      const double width = (double{o_.phi_max} - o_.phi_min) / phi_bins_;
      points_.push_back(
          {static_cast<int>(row - in.offsets[event]), x, y, z, r,
           in.variance_r.empty() ? o_.variance_r : in.variance_r[row],
           in.variance_z.empty() ? o_.variance_z : in.variance_z[row],
           static_cast<int>((double{phi} - o_.phi_min) / width) % phi_bins_,
           static_cast<int>(std::upper_bound(edges_.begin(), edges_.end(), z) - edges_.begin()) -
               1});
      Point& p = points_.back();
      if (seeding::has_time_cuts(o_)) {
        p.t = static_cast<float>(in.t[row] * 299.792458);
        p.var_t =
            (in.variance_t.empty() ? *o_.variance_t : in.variance_t[row]) * std::pow(299.792458, 2);
      }
      if (!o_.strips) continue;
      p.center = {in.strip_center_x[row] - o_.beam_position[0],
                  in.strip_center_y[row] - o_.beam_position[1], in.strip_center_z[row]};
      p.outer = {in.outer_strip_x[row], in.outer_strip_y[row], in.outer_strip_z[row]};
      p.inner = {in.inner_strip_x[row], in.inner_strip_y[row], in.inner_strip_z[row]};
      p.separation = {in.strip_separation_x[row], in.strip_separation_y[row],
                      in.strip_separation_z[row]};
    }
  }

  int loop_position(const Point& p) const {
    const auto& loop = o_.z_bins_custom_looping;
    const auto found = std::find(loop.begin(), loop.end(), p.z_bin + 1);
    return loop.empty()          ? p.z_bin
           : found == loop.end() ? -1
                                 : static_cast<int>(found - loop.begin());
  }

  std::vector<Point> middles() {
    float lowest = infinity, highest = 0;
    for (const Point& p : points_) {
      lowest = std::min(lowest, p.r);
      highest = std::max(highest, p.r);
    }
    std::vector<Point> list;
    for (const Point& p : points_) {
      Pair<float> range{o_.r_min_middle, o_.r_max_middle};
      if (o_.variable_middle_range) {
        range = {2 * std::floor(lowest / 2) + o_.middle_range_margins[0],
                 2 * std::floor(highest / 2) - o_.middle_range_margins[1]};
      } else if (!o_.r_range_middle.empty()) {
        range = {o_.r_range_middle[2 * p.z_bin], o_.r_range_middle[2 * p.z_bin + 1]};
      }
      if (loop_position(p) >= 0 && range[0] <= p.r && p.r <= range[1]) list.push_back(p);
    }
    std::stable_sort(list.begin(), list.end(), [&](const Point& a, const Point& b) {
      return std::tuple(a.phi_bin, loop_position(a), a.r) <
             std::tuple(b.phi_bin, loop_position(b), b.r);
    });
    result_.middles = std::ssize(list);
    return list;
  }

  bool are_neighbors(const Point& m, const Point& p, bool top) const {
    const auto& pairs = top ? o_.z_bin_neighbors_top : o_.z_bin_neighbors_bottom;
    const int apart = std::abs(m.phi_bin - p.phi_bin), step = p.z_bin - m.z_bin;
    return std::min(apart, phi_bins_ - apart) <= o_.num_phi_neighbors &&
           step >= (pairs.empty() ? -1 : pairs[2 * m.z_bin]) &&
           step <= (pairs.empty() ? 1 : pairs[2 * m.z_bin + 1]);
  }

  std::optional<Doublet> doublet(const Point& m, const Point& p, bool top) const {
    const float dr = top ? p.r - m.r : m.r - p.r, dz = top ? p.z - m.z : m.z - p.z;
    const float origin = m.z * dr - m.r * dz;
    if (dr < (top ? o_.delta_r_min_top : o_.delta_r_min_bottom).value_or(o_.delta_r_min) ||
        dr > (top ? o_.delta_r_max_top : o_.delta_r_max_bottom).value_or(o_.delta_r_max) ||
        dz < o_.delta_z_min || dz > o_.delta_z_max || origin < o_.collision_region_min * dr ||
        origin > o_.collision_region_max * dr || std::abs(dz) > o_.cot_theta_max * dr ||
        !are_neighbors(m, p, top)) {
      return std::nullopt;
    }
    const float u0 = -1 / m.r, cos = -m.x * u0, sin = -m.y * u0, dx = p.x - m.x, dy = p.y - m.y;
    const float x = dx * cos + dy * sin, y = dy * cos - dx * sin, q = 1 / (dx * dx + dy * dy);
    const float l = std::sqrt(q), c = dz * l;
    const Doublet d{
        &p, x * q, y * q, l, c, q * ((m.var_z + p.var_z) + (c * c) * (m.var_r + p.var_r)), x, y};
    const float g = top ? o_.impact_max : -o_.impact_max;
    if ((o_.interaction_point_cut || (unbinned_ && !o_.strips)) && std::abs(m.r * y) > g * x) {
      const float v0 = (y > 0 ? -g : g) * (u0 * u0), a = (d.v - v0) / (d.u - u0), h = v0 - a * u0;
      if ((h * h) * (o_.b_field == 0 ? 1 / (m1_ * q) : diameter2_) > 1 + a * a) return std::nullopt;
    }
    if (o_.itk_fast_cuts && !top && p.r < 45 && std::abs(c) > 1.5F) return std::nullopt;
    if (o_.doublet_time_sigmas && std::abs((top ? p.t - m.t : m.t - p.t) - flight(m, p)) >
                                      *o_.doublet_time_sigmas * std::sqrt(m.var_t + p.var_t)) {
      return std::nullopt;
    }
    return d;
  }

  std::vector<Doublet> doublets(const Point& m, bool top) const {
    std::vector<Doublet> list;
    for (const Point& p : points_) {
      if (const auto d = doublet(m, p, top)) list.push_back(*d);
    }
    std::stable_sort(list.begin(), list.end(),
                     [](const auto& a, const auto& b) { return a.c < b.c; });
    return list;
  }

  bool turns_too_far(const Doublet& b, const Doublet& t, float error) const {
    const double turn = std::abs(std::remainder(
        std::atan2(double{t.v}, double{t.u}) - std::atan2(-double{b.v}, -double{b.u}), 2 * M_PI));
    return turn > M_PI / 2 || (o_.b_field == 0 && std::pow(std::sin(turn), 2) > m1_ + error);
  }

  std::vector<Triplet> triplets(const Point& m, const Doublet& bottom,
                                const std::vector<Doublet>& tops, std::size_t& cursor) const {
    std::vector<Triplet> list;
    for (std::size_t j = cursor; j < tops.size(); ++j) {
      Doublet b = bottom, t = tops[j];
      float r = m.r;
      if (o_.strips && !place_all(m, b, t, r, o_.strip_tolerance)) continue;
      const float k = 1 + bottom.c * bottom.c, kink = square(b.c - t.c);
      const float slopes = o_.strips ? square((b.c + t.c) / 2) : b.c * t.c;
      const float error = (t.e + b.e) + 2 * (slopes * m.var_r + m.var_z) * b.l * t.l;
      const float a = (t.v - b.v) / (t.u - b.u), w = 1 + a * a, intercept = b.v - a * b.u;
      const bool has_field = o_.b_field != 0, fail1 = kink > error + m1_ * k;
      if (!fail1 && (t.u == b.u || (has_field && w < square(intercept) * diameter2_))) continue;
      if (!fail1 && o_.triplet_time_chi2 &&
          time_chi2(*b.point, m, *t.point) > *o_.triplet_time_chi2)
        continue;
      if (fail1 || (has_field && kink > error + (square(intercept) / w) * (k * m2_))) {
        if (o_.triplet_search == seeding::TripletSearch::exhaustive || o_.strips || unbinned_)
          continue;
        if (t.c > b.c) break;
        cursor = fail1 ? j + 1 : j;
        continue;
      }
      if (unbinned_ && turns_too_far(b, t, error)) continue;
      const float impact = std::abs((a - intercept * r) * r);
      const float distance = std::sqrt(square(t.point->r - m.r) + square(t.point->z - m.z));
      if (impact > o_.impact_max) continue;
      list.push_back({t.point, intercept / std::sqrt(w), impact,
                      o_.use_delta_r_instead_of_top_radius ? distance : t.point->r});
    }
    std::stable_sort(list.begin(), list.end(),
                     [](const auto& x, const auto& y) { return x.curvature < y.curvature; });
    return list;
  }

  /// The weight, and the number of compatible triplets.
  std::pair<float, int> weigh(const Triplet& t, const std::vector<Triplet>& all) const {
    float weight = -t.impact * o_.impact_weight_factor;
    std::vector<float> radii{t.rho};
    for (const Triplet& other : all) {
      if (std::ssize(radii) > o_.compat_seed_limit) break;
      if (other.curvature < t.curvature - o_.delta_inv_helix_diameter ||
          other.curvature > t.curvature + o_.delta_inv_helix_diameter ||
          std::any_of(radii.begin(), radii.end(),
                      [&](float r) { return std::abs(r - other.rho) < o_.delta_r_min; })) {
        continue;
      }
      radii.push_back(other.rho);
      weight += o_.compat_seed_weight;
    }
    const int n = static_cast<int>(radii.size()) - 1;
    return {n > o_.num_seed_increment ? weight + o_.seed_weight_increment : weight, n};
  }

  int region(const Point& p) const {
    return o_.conf_central_z[0] <= p.z && p.z <= o_.conf_central_z[1] ? 0 : 1;
  }
  int need(const Point& p) const {
    return (p.r > o_.conf_r_max[region(p)] ? o_.conf_n_top_large_r
                                           : o_.conf_n_top_small_r)[region(p)];
  }
  bool vetoed(const OracleSeed& s) const {
    return s.weight < std::min({quality_[s.bottom], quality_[s.middle], quality_[s.top]});
  }

  void fill_heaps(const Point& m, const Doublet& bottom, const std::vector<Triplet>& list,
                  Heap& high, Heap& low) {
    const Point& b = *bottom.point;
    const bool enough =
        std::ssize(list) >= (b.r > o_.conf_r_max[region(m)] ? 1 : 2) + (high.empty() ? 0 : 1);
    std::optional<OracleSeed> best_low;
    for (const Triplet& t : list) {
      const auto [weight, compatible] = weigh(t, list);
      OracleSeed seed{b.index, m.index, t.top->index, weight, m.z - m.r * bottom.c};
      result_.triplets.push_back(seed);
      if (!o_.seed_confirmation) {
        low.push(seed);
        continue;
      }
      const int spare = compatible + 1 - need(b);
      const bool displaced = t.impact > o_.conf_min_impact[region(b)] &&
                             (b.r < o_.conf_min_bottom_radius[region(b)] ||
                              std::abs(seed.z_vertex) > o_.conf_max_z_origin[region(b)]);
      seed.weight += o_.compat_seed_weight - std::abs(seed.z_vertex) * o_.z_origin_weight_factor;
      if (!enough || spare < 0 || (spare == 0 && displaced) || vetoed(seed)) continue;
      if (spare > 0) high.push(seed);
      if (spare == 0 && (!best_low || seed.weight > best_low->weight)) best_low = seed;
    }
    if (best_low) low.push(*best_low);
  }

  void seed(const Point& m) {
    const std::vector<Doublet> bottoms = doublets(m, false), tops = doublets(m, true);
    if (bottoms.empty() || tops.empty() || (o_.seed_confirmation && std::ssize(tops) < need(m)))
      return;
    result_.doublets += std::ssize(bottoms) + std::ssize(tops);
    Heap high(o_.max_quality_seeds_per_spm_conf);
    Heap low(
        o_.max_seeds_per_spm_conf.value_or(o_.seed_confirmation ? 5 : o_.max_seeds_per_spm + 1));
    std::size_t cursor = 0;
    for (const Doublet& b : bottoms) fill_heaps(m, b, triplets(m, b, tops, cursor), high, low);
    int emitted = 0;
    for (const OracleSeed& s : (high.empty() ? low : high).best_first()) {
      if (emitted > o_.max_seeds_per_spm || (o_.seed_confirmation && vetoed(s))) continue;
      ++emitted;
      result_.seeds.push_back(s);
      for (const int p : {s.bottom, s.middle, s.top}) quality_[p] = std::max(quality_[p], s.weight);
    }
  }

  const SeedOptions& o_;
  std::vector<float> edges_;
  float diameter2_, m1_, m2_;
  int phi_bins_;
  bool unbinned_;
  std::vector<Point> points_;
  std::vector<float> quality_;
  OracleResult result_;
};

}  // namespace

OracleResult seed_naively(const SeedOptions& options, const HostTable<seeding::SpacePoints>& points,
                          std::int64_t event) {
  return Oracle(options).run(points, event);
}

}  // namespace dekko::test
