#include <algorithm>
#include <utility>

#include "bragg/geometry.hpp"
#include "core/text.hpp"

namespace dekko::bragg {
namespace {

/// The l from `low` to `high` at which a line of lattice points is inside a sphere.
struct Chord {
  Chord(const Vector3& start, const Vector3& step, double radius) {
    const double middle = -start.dot(step) / step.squaredNorm();
    const double rest =
        (radius * radius - (start + middle * step).squaredNorm()) / step.squaredNorm();
    if (!(radius > 0 && rest >= 0)) return;
    const auto whole = [](double l) {
      return static_cast<int>(core::clamp(core::floor(l), -1e9, 1e9));
    };
    low = whole(middle - core::sqrt(rest)) + 1;
    high = whole(middle + core::sqrt(rest));
  }
  int low = 1, high = 0;
};

/// Widens a sphere past the rounding of its chords.
constexpr double slack = 1 + 1e-9;

struct Reflection {
  Miller hkl;
  double d;
  Impact impact;
  double z, zeta = 0, lorentz = 1;
  int entering = 0, frame_begin = 0, frame_end = 0;
};

class Predictor {
 protected:
  Predictor(const Experiment& experiment, const PredictOptions& options)
      : experiment_(experiment), options_(options), g_(experiment, options) {}

  /// f(h, k, q at l = 0, the l in range), in rising order.
  template <class F>
  void for_each_line(Share share, const F& f) const {
    const Matrix3 cell = as_eigen(experiment_.crystal.cell);
    const auto most = [&](int axis) {
      return static_cast<int>(cell.row(axis).norm() * g_.q_max * slack);
    };
    const auto first_h = [&](std::int64_t index) {
      return static_cast<int>(index * (2 * most(0) + 1) / share.count) - most(0);
    };
    for (int h = first_h(share.index), end = first_h(share.index + 1), k_max = most(1); h < end;
         ++h) {
      for (int k = -k_max; k <= k_max; ++k) {
        const Vector3 start = h * g_.reciprocal.col(0) + k * g_.reciprocal.col(1);
        const Chord inside(start, g_.reciprocal.col(2), g_.q_max * slack);
        if (inside.low <= inside.high) f(h, k, start, inside);
      }
    }
  }

  bool is_candidate(const Miller& hkl, double q) const {
    const auto& is_absent = experiment_.crystal.is_absent;
    return q > 0 && q < 2 * g_.k && 1 / q >= g_.d_min &&
           (options_.d_max == 0 || 1 / q <= options_.d_max) && !(is_absent && is_absent(hkl));
  }

  void add(const Reflection& r) {
    HostTable<Predictions>& rows = out_.rows;
    rows.h.push_back(r.hkl[0]);
    rows.k.push_back(r.hkl[1]);
    rows.l.push_back(r.hkl[2]);
    rows.entering.push_back(r.entering);
    rows.frame_begin.push_back(r.frame_begin);
    rows.frame_end.push_back(r.frame_end);
    rows.x.push_back(r.impact.x);
    rows.y.push_back(r.impact.y);
    rows.z.push_back(r.z);
    rows.d.push_back(r.d);
    rows.zeta.push_back(r.zeta);
    rows.lp.push_back(r.lorentz / r.impact.polarization);
    rows.qe.push_back(r.impact.qe);
    if (experiment_.panels() > 1) rows.panel.push_back(r.impact.panel);
  }

  Predicted finish() {
    out_.rows.offsets.push_back(std::ssize(out_.rows.h));
    out_.setup.offsets.push_back(1);
    out_.setup.beam_x = {g_.beam_centre[0]};
    out_.setup.beam_y = {g_.beam_centre[1]};
    out_.setup.oscillation = {experiment_.scan ? experiment_.scan->oscillation : 0};
    out_.setup.sigma_m = {experiment_.scan ? experiment_.crystal.sigma_m : 0};
    return std::move(out_);
  }

  const Experiment& experiment_;
  const PredictOptions& options_;
  Geometry g_;
  Predicted out_;
};

/// Tries only the points of each line that lie in a thin shell around the Ewald sphere.
class StillPredictor : Predictor {
 public:
  StillPredictor(const Experiment& experiment, const PredictOptions& options)
      : Predictor(experiment, options) {}

  Predicted run(Share share) {
    const Vector3 step = g_.reciprocal.col(2);
    for_each_line(share, [&](int h, int k, const Vector3& start, const Chord& inside) {
      const Chord outer(start + g_.s0, step, (g_.k + g_.shell_depth) * slack);
      const Chord hole(start + g_.s0, step, (g_.k - g_.shell_depth) / slack);
      for (int l = std::max(inside.low, outer.low); l <= std::min(inside.high, outer.high); ++l) {
        if (l >= hole.low && l <= hole.high) {
          l = hole.high;
        } else {
          try_point({h, k, l}, start + l * step);
        }
      }
    });
    return finish();
  }

 private:
  void try_point(const Miller& hkl, const Vector3& q) {
    const double length = q.norm();
    if (!is_candidate(hkl, length)) return;
    const double parallel = q.dot(g_.along_beam);
    const Vector3 sideways = q - parallel * g_.along_beam;
    const double across = sideways.norm();
    if (!(across > 0)) return;
    // Where q would meet the sphere if it were turned towards the beam.
    const double alpha = -length * length / (2 * g_.k);
    const double beta = core::sqrt(length * length - alpha * alpha);
    const double turn =
        core::atan2(parallel * beta - across * alpha, across * beta + parallel * alpha);
    const Crystal& crystal = experiment_.crystal;
    if (!(core::abs(turn) <
          1 / (length * crystal.domain_size) + crystal.half_mosaicity * degree / 2))
      return;
    const auto impact = g_.impact(g_.s0 + alpha * g_.along_beam + beta / across * sideways);
    const int frame = experiment_.first_frame;
    if (impact) add({hkl, 1 / length, *impact, frame + 0.5, 0, 1, 0, frame, frame + 1});
  }
};

class SweepPredictor : Predictor {
 public:
  SweepPredictor(const Experiment& experiment, const PredictOptions& options)
      : Predictor(experiment, options),
        scan_(*experiment.scan),
        axis_(as_eigen(scan_.axis).normalized()),
        across_(axis_.cross(g_.s0)),
        mounted_(as_eigen(scan_.mounting) * g_.reciprocal),
        step_(scan_.oscillation * degree),
        half_range_(scan_.frames * core::abs(step_) / 2),
        middle_(scan_.start * degree + scan_.frames * step_ / 2),
        towards_middle_(core::sincos(middle_)),
        width_(options.n_sigma * experiment.crystal.sigma_m * degree) {
    const Matrix3 inverse = mounted_.inverse();
    for (const Matrix& point : experiment.crystal.scan_points) {
      points_.emplace_back(as_eigen(scan_.mounting) * as_eigen(point));
      drift_ = core::max(drift_, (points_.back() * inverse - Matrix3::Identity()).norm());
    }
    for (const Vector& point : experiment.beam.scan_points) beams_.push_back(as_eigen(point));
    for (const Matrix& point : scan_.scan_points) tilts_.push_back(as_eigen(point));
    // To a lattice point, a beam that drifts is like a crystal that drifts the other way.
    double beam_drift = 0;
    for (int i = 0; i <= scan_.frames && !(beams_.empty() && tilts_.empty()); ++i) {
      const Vector3 s0 = beams_.empty() ? g_.s0 : beams_[i];
      const Vector3 seen = tilts_.empty() ? s0 : Vector3(tilts_[i].transpose() * s0);
      beam_drift = core::max(beam_drift, (seen - g_.s0).norm() / g_.k);
    }
    drift_ += beam_drift * (1 + drift_);
  }

  Predicted run(Share share) {
    for_each_line(share, [&](int h, int k, const Vector3& /*start*/, const Chord& inside) {
      const Vector3 start = h * mounted_.col(0) + k * mounted_.col(1);
      for (int l = inside.low; l <= inside.high; ++l)
        try_point({h, k, l}, start + l * mounted_.col(2));
    });
    return finish();
  }

 private:
  /// A lattice point is on the Ewald sphere where u cos(phi) + v sin(phi) = c.
  struct Crossing {
    Vector3 r;
    double u, v, c;
    double slope2;  ///< The squared derivative there; negative if there is no such angle.

    /// (cos, sin) of the angle, times u^2 + v^2. `sign` is +1 where the point enters.
    Eigen::Vector2d direction(double sign) const {
      const double s = sign * core::sqrt(slope2);
      return {u * c - v * s, v * c + u * s};
    }
    double angle_near(double sign, double near) const {
      const Eigen::Vector2d towards = direction(sign);
      const double angle = core::atan2(towards.y(), towards.x());
      return angle + 2 * core::pi * core::floor((near - angle) / (2 * core::pi) + 0.5);
    }
  };

  /// `across` is the rotation axis times `s0`.
  Crossing crossing_of(const Vector3& r, const Vector3& s0, const Vector3& across) const {
    const double axial = r.dot(axis_) * axis_.dot(s0);
    const double u = r.dot(s0) - axial, v = -r.dot(across), c = -r.squaredNorm() / 2 - axial;
    return {r, u, v, c, u * u + v * v - c * c};
  }

  /// How far from the middle of the scan a crossing of the static crystal may lie, and still reach
  /// into the scan once it has drifted.
  double reach_of(const Crossing& crossing) const {
    const double length = crossing.r.norm(), slope = core::sqrt(crossing.slope2);
    const double radius = core::sqrt(crossing.u * crossing.u + crossing.v * crossing.v);
    const double push = drift_ * length * (g_.k + length * (1 + drift_));
    const double shift = crossing.slope2 > 4 * radius * push
                             ? 2 * push / slope
                             : core::min(6 * core::sqrt(push / radius), core::pi);
    const double least_zeta = (slope - radius * shift - 2 * push) / (g_.k * length * (1 + drift_));
    return (half_range_ + shift + width_ / core::max(least_zeta, options_.min_zeta)) * slack;
  }

  void try_point(const Miller& hkl, const Vector3& r) {
    const Crossing crossing = crossing_of(r, g_.s0, across_);
    const double radius2 = crossing.u * crossing.u + crossing.v * crossing.v;
    if (!(crossing.slope2 >= 0 && radius2 > 0)) return;
    const double reach = reach_of(crossing);
    for (const double sign : {1., -1.}) {
      // A chord is no longer than its arc, and takes no trigonometry.
      const Eigen::Vector2d middle(towards_middle_.cos, towards_middle_.sin);
      if (2 * (radius2 - crossing.direction(sign).dot(middle)) > (reach * reach + 1e-12) * radius2)
        continue;
      const double q = (g_.reciprocal * Vector3(hkl[0], hkl[1], hkl[2])).norm();
      if (!is_candidate(hkl, q)) return;
      const double first = crossing.angle_near(sign, middle_ - reach + core::pi);
      for (int turn = 0; first + 2 * core::pi * turn <= middle_ + reach; ++turn) {
        follow(hkl, 1 / q, crossing, sign, first + 2 * core::pi * turn);
      }
    }
    std::sort(found_.begin(), found_.end(), [](const Reflection& a, const Reflection& b) {
      return std::tie(a.z, a.entering) < std::tie(b.z, b.entering);
    });
    for (const Reflection& reflection : found_) add(reflection);
    found_.clear();
  }

  double frames_to(double angle) const { return (angle - scan_.start * degree) / step_; }

  void follow(const Miller& hkl, double d, Crossing crossing, double sign, double angle) {
    const bool drifts = !(beams_.empty() && tilts_.empty()), varies = drifts || !points_.empty();
    Vector3 s0 = g_.s0;  // As the goniometer sees it.
    Matrix3 tilt = Matrix3::Identity();
    // Three rounds settle a crystal's slow change. A beam or a goniometer may move much faster.
    double moved = 0;
    for (int round = 0; varies && (round < 3 || (drifts && round < 50 && moved > 1e-3)); ++round) {
      const double at = core::clamp<double>(frames_to(angle), 0, scan_.frames);
      const int before = std::min(static_cast<int>(at), scan_.frames - 1);
      const auto now = [&]<class T>(const std::vector<T>& points, const T& steady) -> T {
        if (points.empty()) return steady;
        return points[before] + (at - before) * (points[before + 1] - points[before]);
      };
      s0 = now(beams_, g_.s0);
      tilt = now(tilts_, tilt);
      if (!tilts_.empty()) s0 = tilt.transpose() * s0;
      crossing = crossing_of(now(points_, mounted_) * Vector3(hkl[0], hkl[1], hkl[2]), s0,
                             axis_.cross(s0));
      if (!(crossing.slope2 >= 0)) return;
      const double last = std::exchange(angle, crossing.angle_near(sign, angle));
      moved = core::abs((angle - last) / step_);
    }
    const Vector3& r = crossing.r;
    const Eigen::Vector2d turned = crossing.direction(sign).normalized();
    const Vector3 axial = r.dot(axis_) * axis_;
    Vector3 s1 = s0 + axial + (r - axial) * turned.x() + axis_.cross(r) * turned.y();
    if (drifts) s1 = g_.k * (tilt * s1).normalized();
    const auto impact = g_.impact(s1);
    if (!impact) return;

    const double zeta = axis_.dot(s1.cross(g_.s0).normalized()), at = frames_to(angle);
    if (!(core::abs(zeta) >= options_.min_zeta)) {
      out_.near_axis += at >= 0 && at < scan_.frames ? 1 : 0;
      return;
    }
    const double first = experiment_.first_frame, z = first + at;
    const double half = width_ / core::abs(zeta * step_);
    const double begin = core::max(core::floor(z - half), first);
    const double end = core::min(-core::floor(-(z + half)), first + scan_.frames);
    if (!(begin < end)) return;
    found_.push_back({hkl, d, *impact, z, zeta, core::abs(s1.dot(across_)) / (g_.k * g_.k),
                      sign > 0 ? 1 : 0, static_cast<int>(begin), static_cast<int>(end)});
  }

  const Scan& scan_;
  Vector3 axis_, across_;
  Matrix3 mounted_;  ///< Takes hkl to the lattice point at angle 0.
  double step_, half_range_, middle_;
  core::SinCos towards_middle_;
  double width_;                 ///< Half the range of a reflection with zeta = 1.
  std::vector<Matrix3> points_;  ///< Like `mounted_`, at each scan point.
  std::vector<Vector3> beams_;   ///< s0 at each scan point.
  std::vector<Matrix3> tilts_;   ///< The goniometer's drift there.
  double drift_ = 0;             ///< No lattice point moves by more than this share of its length.
  std::vector<Reflection> found_;
};

}  // namespace

Predicted predict(const Experiment& experiment, const PredictOptions& options, Share share) {
  validate(options);
  if (share.index < 0 || share.index >= share.count) {
    core::refuse("there is no share ", share.index, " of ", share.count);
  }
  return experiment.scan ? SweepPredictor(experiment, options).run(share)
                         : StillPredictor(experiment, options).run(share);
}

}  // namespace dekko::bragg
