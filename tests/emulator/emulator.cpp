#include "emulator/emulator.hpp"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <map>
#include <span>
#include <stdexcept>
#include <typeindex>

namespace emulator {
namespace {

namespace context = boost::context;

enum class Waits { to_run, shuffle, wave_shuffle, ballot, wave_barrier, team_barrier, done };

/// Runs the body of one team after another.
struct Lane {
  Lane();

  std::uint64_t wait(Waits next, const void* address, std::uint64_t value = 0, int from = 0) {
    waits = next;
    place = address;
    given = value;
    source = from;
    scheduler = std::move(scheduler).resume();
    return taken;
  }

  context::fiber fiber;
  context::fiber scheduler;
  Waits waits = Waits::done;
  const void* place = nullptr;
  int source = 0;
  std::uint64_t given = 0;
  std::uint64_t taken = 0;
};

struct Team {
  const std::function<void(int)>* body = nullptr;
  int number = 0;
  Lane* running = nullptr;
  std::map<std::type_index, std::shared_ptr<void>> on_chip;
  int on_chip_bytes = 0;
} team;

Lane::Lane()
    : fiber(std::allocator_arg, context::protected_fixedsize_stack(256 << 10),
            [this](context::fiber&& caller) -> context::fiber {
              scheduler = std::move(caller);
              while (true) {
                (*team.body)(team.number);
                wait(Waits::done, nullptr);
              }
            }) {}

Lane& running() {
  if (team.running == nullptr) throw std::logic_error("an operation of a wave, outside a team");
  return *team.running;
}

using Lanes = std::span<const std::unique_ptr<Lane>>;

/// Completes the operations at which a wave's lanes wait. False if there were none. Lanes that
/// have skipped a branch wait at the next ballot or shuffle of the whole wave for the others, as a
/// wave's lanes do.
bool exchange(Lanes wave) {
  const bool is_together =
      std::ranges::all_of(wave, [&](const auto& lane) { return lane->place == wave[0]->place; });
  bool moved = false;
  for (const auto& lane : wave) {
    if (lane->waits == Waits::shuffle || lane->waits == Waits::wave_shuffle) {
      if (lane->waits == Waits::wave_shuffle && !is_together) continue;
      const Lane& source = *wave[lane->source];
      if (source.place != lane->place) throw std::logic_error("a shuffle from an inactive lane");
      lane->taken = source.given;
    } else if (lane->waits != Waits::wave_barrier) {
      continue;
    }
    lane->waits = Waits::to_run;
    moved = true;
  }
  const auto votes_now = [](const auto& lane) { return lane->waits == Waits::ballot; };
  const auto shuffles = [](const auto& lane) { return lane->waits == Waits::wave_shuffle; };
  if (moved) return true;
  if (std::ranges::any_of(wave, shuffles)) throw std::logic_error("a shuffle in a divergent wave");
  if (std::ranges::none_of(wave, votes_now)) return false;
  std::uint64_t votes = 0;
  for (int i = 0; i < wave_width; ++i) {
    if (!votes_now(wave[i]) || wave[i]->place != wave[0]->place) {
      throw std::logic_error("a ballot in a divergent wave");
    }
    votes |= (wave[i]->given & 1) << i;
  }
  for (const auto& lane : wave) {
    lane->taken = votes;
    lane->waits = Waits::to_run;
  }
  return true;
}

/// Takes each wave through one operation. False once all wait for the team, or are done.
bool step(Lanes lanes) {
  const int waves = static_cast<int>(lanes.size()) / wave_width;
  bool moved = false;
  for (int turn = 0; turn < waves; ++turn) {
    const int number = in_order(turn, waves);
    const Lanes wave = lanes.subspan(std::size_t{1} * number * wave_width, wave_width);
    for (int i = 0; i < wave_width; ++i) {
      const int index = in_order(i, wave_width);
      Lane& lane = *wave[index];
      if (lane.waits != Waits::to_run) continue;
      thread_index = {static_cast<unsigned>(index), static_cast<unsigned>(number)};
      team.running = &lane;
      lane.fiber = std::move(lane.fiber).resume();
    }
    team.running = nullptr;
    moved |= exchange(wave);
  }
  return moved;
}

void run_team(Lanes lanes) {
  do {
    for (const auto& lane : lanes) lane->waits = Waits::to_run;
    while (step(lanes)) {
    }
    for (const auto& lane : lanes) {
      if (lane->place != lanes[0]->place) throw std::logic_error("a barrier in a divergent team");
    }
  } while (lanes[0]->waits != Waits::done);
}

}  // namespace

std::shared_ptr<void> garbage(std::size_t bytes) {
  constexpr std::align_val_t alignment{256};
  return {std::memset(::operator new(bytes, alignment), 0xA5, bytes),
          [](void* memory) { ::operator delete(memory, alignment); }};
}

void launch(Kernel kernel, int teams, int waves, int lanes, const std::function<void(int)>& body) {
  static std::vector<std::unique_ptr<Lane>> pool;
  kernel.threads = waves * lanes;
  try {
    if (lanes != wave_width || waves < 1 || kernel.threads > kernel.bounds.threads) {
      throw std::logic_error("a team of a shape that the GPU or the launch bounds do not allow");
    }
    while (std::ssize(pool) < kernel.threads) pool.push_back(std::make_unique<Lane>());
    for (int i = 0; i < teams; ++i) {
      team = {.body = &body, .number = in_order(i, teams), .on_chip = {}};
      run_team(Lanes(pool).first(kernel.threads));
      kernel.on_chip_bytes = std::max(kernel.on_chip_bytes, team.on_chip_bytes);
    }
  } catch (const std::logic_error& error) {
    pool.clear();  // Its lanes are in the middle of the kernel.
    throw std::logic_error(kernel.label + ": " + error.what());
  }
  device.launches.push_back(std::move(kernel));
}

std::uint64_t shuffle(std::uint64_t value, int source_lane, bool of_whole_wave) {
  return running().wait(of_whole_wave ? Waits::wave_shuffle : Waits::shuffle,
                        __builtin_return_address(0), value, source_lane);
}

std::uint64_t ballot(bool vote) {
  return running().wait(Waits::ballot, __builtin_return_address(0), vote ? 1 : 0);
}

void wave_barrier() { running().wait(Waits::wave_barrier, __builtin_return_address(0)); }

void team_barrier() { running().wait(Waits::team_barrier, __builtin_return_address(0)); }

void* on_chip(const std::type_info& type, std::size_t bytes) {
  std::shared_ptr<void>& memory = team.on_chip[type];
  if (!memory) {
    memory = garbage(bytes);
    team.on_chip_bytes += static_cast<int>(bytes);
  }
  return memory.get();
}

}  // namespace emulator
