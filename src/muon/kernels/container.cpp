#include "dekko/muon/container.hpp"

#include <stdexcept>
#include <utility>

#include "kernel/table_access.hpp"

namespace dekko::muon {
namespace {

constexpr bool shares_host_memory = std::is_same_v<MemorySpace, Kokkos::HostSpace>;

void check_index(std::string_view what, std::int64_t index, std::int64_t size) {
  if (index >= 0 && index < size) return;
  throw std::out_of_range(core::concat(what, " ", index, " is out of range for size ", size));
}

/// The table as kernels see it.
template <template <class> class Columns>
TableView<Columns> device_view(const HostTable<Columns>& host, const Table<Columns>& device,
                               bool current) {
  if (!current) throw std::logic_error("the device has no current copy; call copy_to_device");
  if (!shares_host_memory) return device;
  TableView<Columns> view;
  view.offsets = View<const std::int64_t>(host.offsets.data(), host.offsets.size());
  view.each_column(
      [](const ColumnInfo&, auto& to, const auto& from) {
        to = std::decay_t<decltype(to)>(from.data(), from.size());
      },
      view, host);
  return view;
}

/// The container owns what the Views show, so it may hand that out for writing.
template <class To, class From>
void point_at_columns(To& pointers, const From& table) {
  To::each_column(
      [](const ColumnInfo&, auto& to, const auto& from) {
        to = const_cast<std::decay_t<decltype(to)>>(from.data());
      },
      pointers, table);
}

}  // namespace

SpacePointContainer::SpacePointContainer(std::int64_t size) {
  if (size < 0) throw std::out_of_range(core::concat("size ", size, " is negative"));
  points_.offsets = {0, size};
  complete(points_);
  point_at_tables();
}

SpacePointContainer::SpacePointContainer(const std::vector<std::vector<SpacePoint>>& buckets) {
  for (const std::vector<SpacePoint>& bucket : buckets) {
    buckets_.start.push_back(std::ssize(points_.muon_id));
    for (const SpacePoint& point : bucket) push_back(points_, point);
    buckets_.end.push_back(std::ssize(points_.muon_id));
  }
  points_.offsets = {0, std::ssize(points_.muon_id)};
  complete(points_);
  point_at_tables();
}

SpacePointContainer::SpacePointContainer(SpacePointContainer&& other) noexcept {
  *this = std::move(other);
}

SpacePointContainer& SpacePointContainer::operator=(SpacePointContainer&& other) noexcept {
  points_ = std::exchange(other.points_, {{}, {}});
  buckets_ = std::exchange(other.buckets_, {{}, {}});
  device_points_ = std::exchange(other.device_points_, {});
  device_buckets_ = std::exchange(other.device_buckets_, {});
  host_ = std::exchange(other.host_, {});
  current_ = std::exchange(other.current_, false);
  return *this;
}

void SpacePointContainer::point_at_tables() {
  host_.size = std::ssize(points_.muon_id);
  host_.bucket_count = std::ssize(buckets_.start);
  points_.offsets = {0, host_.size};
  buckets_.offsets = {0, host_.bucket_count};
  point_at_columns(host_.points, points_);
  point_at_columns(host_.buckets, buckets_);
}

PointProxy SpacePointContainer::at(std::int64_t i) const {
  check_index("point", i, size());
  return host_[i];
}

BucketRange SpacePointContainer::bucket(std::int64_t i) const {
  check_index("bucket", i, bucket_count());
  return host_.bucket(i);
}

void SpacePointContainer::add_bucket(std::int64_t start, std::int64_t end) {
  if (start < 0 || start > end || end > size()) {
    throw std::out_of_range(
        core::concat("bucket [", start, ", ", end, ") is not a range within size ", size()));
  }
  current_ = false;
  buckets_.start.push_back(start);
  buckets_.end.push_back(end);
  point_at_tables();
}

void SpacePointContainer::change(std::int64_t i) {
  check_index("point", i, size());
  current_ = false;
}

void SpacePointContainer::set_geometry_id(std::int64_t i, std::uint64_t id) {
  change(i);
  points_.geometry_id[i] = id;
}

void SpacePointContainer::set_id(std::int64_t i, const MuonId& id) {
  const std::uint32_t bits = id.pack();
  change(i);
  points_.muon_id[i] = bits;
}

void SpacePointContainer::set_coordinates(std::int64_t i, const Vector3& position,
                                          const Vector3& direction, const Vector3& to_next) {
  change(i);
  const auto set = [i](const Vector3& v, auto& x, auto& y, auto& z) {
    x[i] = v.x;
    y[i] = v.y;
    z[i] = v.z;
  };
  set(position, points_.position_x, points_.position_y, points_.position_z);
  set(direction, points_.direction_x, points_.direction_y, points_.direction_z);
  set(to_next, points_.to_next_x, points_.to_next_y, points_.to_next_z);
  set(normal_of(direction, to_next), points_.normal_x, points_.normal_y, points_.normal_z);
}

void SpacePointContainer::set_radius(std::int64_t i, double radius) {
  change(i);
  points_.drift_radius[i] = radius;
}

void SpacePointContainer::set_time(std::int64_t i, double time) {
  change(i);
  points_.time[i] = time;
}

void SpacePointContainer::set_variances(std::int64_t i, const Variances& variances) {
  change(i);
  points_.variance_phi[i] = variances.phi;
  points_.variance_eta[i] = variances.eta;
  points_.variance_time[i] = variances.time;
}

void SpacePointContainer::set_layer_index(std::int64_t i, int layer) {
  MuonId id = at(i).id();
  check_index("layer", layer, 16);
  id.layer = layer + 1;
  set_id(i, id);
}

void SpacePointContainer::copy_to_device(const ExecutionSpace& exec) {
  point_at_tables();
  if (!shares_host_memory) {
    device_points_.upload(exec, points_);
    device_buckets_.upload(exec, buckets_);
    exec.fence();
  }
  current_ = true;
}

void SpacePointContainer::copy_to_host(const ExecutionSpace& exec) {
  if (!current_) return;
  const auto fetch = [&](const ColumnInfo&, auto& to, const auto& from) {
    detail::copy_out(exec, to, from);
  };
  if (!shares_host_memory) {
    points_.each_column(fetch, points_, device_points_);
    buckets_.each_column(fetch, buckets_, device_buckets_);
  }
  exec.fence();
}

void SpacePointContainer::release_device() {
  device_points_ = {};
  device_buckets_ = {};
  current_ = false;
}

TableView<SpacePoints> SpacePointContainer::device_points() const {
  return device_view(points_, device_points_, current_);
}

TableView<Buckets> SpacePointContainer::device_buckets() const {
  return device_view(buckets_, device_buckets_, current_);
}

SpacePointHandle SpacePointContainer::device_handle() const {
  SpacePointHandle handle = host_;
  point_at_columns(handle.points, device_points());
  point_at_columns(handle.buckets, device_buckets());
  return handle;
}

}  // namespace dekko::muon
