#include "sim/rtl/axi_instance.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "sim/blocks/tile_memory.hpp"
#include "sim/rtl/warnings.hpp"

namespace ipusim::rtl {
namespace {

std::string describe_place(uint64_t address, size_t bytes, bool write) {
  return fmt::format("a {} of {} bytes at {:#x}", write ? "write" : "read", bytes, address);
}

std::string describe_accesses(std::span<const blocks::Access> accesses) {
  if (accesses.empty()) return "no access";
  return describe_place(accesses[0].address, accesses[0].data.size(), accesses[0].write) +
         (accesses.size() > 1 ? fmt::format(", and {} more", accesses.size() - 1) : "");
}

/// Throws Mismatch unless the design has made the same accesses, or given the same data, as in the recording.
void require_same(AxiTransaction::Accesses& found, AxiTransaction::Accesses& expected, std::string_view whose) {
  const std::vector<blocks::Access> ours = found.views(), theirs = expected.views();
  for (size_t i = 0; i < std::max(ours.size(), theirs.size()); ++i) {
    const auto show = [&](std::span<const blocks::Access> all) {
      return i < all.size() ? describe_accesses(all.subspan(i, 1)) : "absent";
    };
    if (i >= ours.size() || i >= theirs.size() || found.places[i] != expected.places[i])
      throw Mismatch::of(fmt::format("{} access {}", whose, i), show(ours), show(theirs), "reference");
    const auto [byte, other] = std::ranges::mismatch(ours[i].data, theirs[i].data);
    if (byte == ours[i].data.end()) continue;
    throw Mismatch::of(fmt::format("{} byte at {:#x}", whose, ours[i].address + (byte - ours[i].data.begin())),
                       std::to_integer<int>(*byte), std::to_integer<int>(*other), "reference");
  }
}

}  // namespace

AxiInstance::AxiInstance(const Machine& machine, const RtlSetup::Attachment& setup, const Site& site,
                         const BenchOptions& options)
    : Instance(machine, site.source(setup.plugin, setup.bridge), site, options), setup_(setup) {
  if (const std::filesystem::path folder = machine.setup.rtl.record; !folder.empty())
    recorder_.emplace(folder / (site.stem() + ".jsonl"), site.block.c_str(), machine);
}

void AxiInstance::connect(DesignBench& bench) {
  end_log();
  const auto serve_one = [this](const blocks::Access& access) { return serve(access); };
  design_.emplace(bench, setup_, site().block,
                  &setup_ == &machine_.setup.rtl.peripheral ? serve_one : AxiSubordinate::Memory());
  warn_of_undriven_inputs();
  log_.follows_reset = true;
  phase_ = 0;
  running_on_ = setup_.run_on;
}

bool AxiInstance::serve(const blocks::Access& access) {
  const auto address = static_cast<int64_t>(access.address);
  if (address < isa::memory_base || address - isa::memory_base > machine_.tile.memory - std::ssize(access.data)) {
    warn_once("mastered outside", fmt::format("rtl.peripheral: {} is outside tile memory, and gets DECERR",
                                              describe_place(access.address, access.data.size(), access.write)));
    return false;
  }
  if (expected_ != nullptr) {
    const std::span recorded = std::span(expected_->mastered.bytes)
                                   .subspan(std::min(log_.mastered.bytes.size(), expected_->mastered.bytes.size()));
    if (!access.write)
      std::copy_n(recorded.begin(), std::min(recorded.size(), access.data.size()), access.data.begin());
  } else if (memory_ != nullptr && access.write) {
    std::ranges::copy(access.data, memory_->writable(address, std::ssize(access.data)));
  } else if (memory_ != nullptr) {
    std::copy_n(memory_->readable(address, std::ssize(access.data)), access.data.size(), access.data.begin());
  }
  if (is_logging()) log_.mastered.add(access);
  return true;
}

void AxiInstance::clock() {
  const bool before = design_->interrupts();
  design_->clock();
  if (is_logging() && design_->interrupts() != before)
    log_.interrupt_changes.push_back({log_.idle_clocks + log_.clocks});
}

void AxiInstance::idle_clock() {
  clock();
  ++log_.idle_clocks;
}

void AxiInstance::run_until(Cycles cycle, bool wakes) {
  const RtlSetup::Ratio ratio = design_->ratio();
  for (; free_ < cycle && (wakes || running_on_ > 0); free_ += Cycles{1}) {
    for (phase_ += ratio.clocks; phase_ >= ratio.cycles; phase_ -= ratio.cycles) {
      bench().progress("");
      idle_clock();
    }
    running_on_ = design_->is_mastering() ? std::max<int64_t>(setup_.run_on, 1) : std::max<int64_t>(running_on_ - 1, 0);
  }
  free_ = std::max(free_, cycle);
}

int64_t AxiInstance::run(std::span<const blocks::Access> accesses) {
  const auto note = [&] {
    log_.accesses = {};
    for (const blocks::Access& access : is_logging() ? accesses : accesses.first(0)) log_.accesses.add(access);
  };
  // A failure ends the recording with what is here then.
  note();
  log_.has_failed = true;
  for (design_->begin(accesses); design_->is_accessed(); ++log_.clocks) clock();
  log_.has_failed = false;
  note();
  return log_.clocks;
}

Cycles AxiInstance::occupy(Cycles cycle, int64_t clocks) {
  const Cycles taken{ceil_div(clocks * design_->ratio().cycles, design_->ratio().clocks)};
  free_ = cycle + taken;
  // A manager port needs a clock to show that it is busy.
  running_on_ = std::max<int64_t>(setup_.run_on, design_->acts_by_itself() ? 1 : 0);
  return taken;
}

void AxiInstance::end_log() {
  const AxiTransaction log = std::exchange(log_, {});
  if (recorder_ && (log.idle_clocks > 0 || !log.accesses.places.empty())) log.write(*recorder_, log_cycle_);
}

Cycles AxiInstance::access(std::span<const blocks::Access> accesses, Cycles cycle) {
  return attempt(
      cycle, [&] { return describe_accesses(accesses); },
      [&] {
        run_until(cycle, false);
        log_cycle_ = cycle;
        const int64_t clocks = run(accesses);
        end_log();
        return occupy(cycle, clocks);
      });
}

bool AxiInstance::is_awake() const { return is_connected() && running_on_ > 0 && design_->acts_by_itself(); }

bool AxiInstance::catch_up(Cycles cycle, bool wakes) {
  // A design that has yet to be reset has no past to catch up with.
  wakes &= is_connected();
  return with_design(
      cycle, [] { return "no access"; },
      [&] {
        run_until(cycle, wakes);
        return design_->interrupts();
      });
}

Cycles AxiInstance::await_interrupt(Cycles cycle) {
  return with_design(
      cycle, [] { return "a wait for its interrupt"; },
      [&] {
        if (!design_->has_interrupt())
          throw BenchFailure("it has no output 'irq' or 'interrupt'; set rtl.peripheral.interrupt");
        run_until(cycle, false);
        bench().progress("the interrupt");
        int64_t clocks = 0;
        for (; !design_->interrupts(); ++clocks) idle_clock();
        return occupy(cycle, clocks);
      });
}

void AxiInstance::compare(AxiTransaction expected, Cycles cycle) {
  if (expected.follows_reset) reset();
  AxiTransaction::Accesses given = expected.accesses;
  const std::vector<blocks::Access> accesses = given.views();
  for (const blocks::Access& access : accesses) {
    if (!access.write) std::ranges::fill(access.data, std::byte{});
  }
  expected_ = &expected;
  attempt(
      cycle, [&] { return describe_accesses(accesses); },
      [&] {
        while (log_.idle_clocks < expected.idle_clocks) {
          bench().progress("");
          idle_clock();
        }
        run(accesses);
        AxiTransaction found = std::exchange(log_, {});
        if (expected.has_failed) return;
        require_same(found.accesses, expected.accesses, "the");
        require_same(found.mastered, expected.mastered, "its manager port's");
        if (machine_.setup.rtl.compare == RtlSetup::data) return;
        if (found.clocks != expected.clocks)
          throw Mismatch::of("the number of clocks", found.clocks, expected.clocks, "reference");
        if (found.interrupt_changes != expected.interrupt_changes)
          throw Mismatch::of("the list of clocks at which its interrupt changes", found.interrupt_changes,
                             expected.interrupt_changes, "reference");
      });
  expected_ = nullptr;
}

void AxiInstance::finish() {
  Instance::finish();
  end_log();
  if (recorder_) recorder_->flush();
}

}  // namespace ipusim::rtl
