// The conformance suite can fail: bugs between the model and its host make it seem a faulty device.

#include <cstring>

#include "spec/machine/reader.hpp"
#include "tests/support/errors.hpp"
#include "tools/conformance/device_sources.hpp"
#include "tools/conformance/drivers.hpp"

namespace ipusim::test {
namespace {

using namespace conformance;
using driver::Status;
using pci::Region;

/// An access of up to 8 bytes. A bug changes a write before the device sees it, or a read afterwards.
struct Access {
  Region region;
  uint64_t offset;
  bool write;
  uint64_t value;

  [[nodiscard]] bool reads(const Register& reg) const {
    return !write && region == Region::registers && offset == reg.offset;
  }
  [[nodiscard]] bool writes(const Register& reg) const {
    return write && region == Region::registers && offset == reg.offset;
  }
};

struct Bug {
  const char* what;
  const char* requirement;
  void (*change)(Access&);
  bool keeps_mappings = false;
};

class BuggyDevice : public driver::Bus {
 public:
  BuggyDevice(driver::Bus& device, const Bug& bug) : device_(device), bug_(bug) {}

  Status read(Region region, uint64_t offset, std::span<std::byte> data) override {
    const Status status = device_.read(region, offset, data);
    for (size_t done = 0; done < data.size(); done += 8)
      change(region, offset + done, false, data.subspan(done, std::min<size_t>(data.size() - done, 8)));
    return status;
  }
  Status write(Region region, uint64_t offset, std::span<const std::byte> data) override {
    std::vector<std::byte> copy(data.begin(), data.end());
    change(region, offset, true, copy);
    return device_.write(region, offset, copy);
  }
  Status map(size_t bytes, driver::DmaBuffer& buffer) override { return device_.map(bytes, buffer); }
  void unmap(const driver::DmaBuffer& buffer) override {
    if (!bug_.keeps_mappings) device_.unmap(buffer);
  }
  Status wait(bool& interrupted) override { return device_.wait(interrupted); }

 private:
  void change(Region region, uint64_t offset, bool write, std::span<std::byte> bytes) {
    Access access{region, offset, write, 0};
    std::memcpy(&access.value, bytes.data(), bytes.size());
    bug_.change(access);
    std::memcpy(bytes.data(), &access.value, bytes.size());
  }

  driver::Bus& device_;
  const Bug& bug_;
};

constexpr auto bugs = std::to_array<Bug>({
    {"a wrong reset value", "register.CYCLE_LIMIT.reset_value",
     [](Access& a) { a.value |= a.reads(reg::cycle_limit) ? 1 : 0; }},
    {"a register of 32 bits", "register.DMA_LIST.access",
     [](Access& a) { a.value &= a.writes(reg::dma_list) ? ~0U : ~0UL; }},
    {"any write clears all interrupts", "register.INTERRUPTS.access",
     [](Access& a) { a.value |= a.writes(reg::interrupts) ? reg::interrupts.mask : 0; }},
    {"a BAR of half the size", "pci.bar_0_shows_its_size",
     [](Access& a) { a.value |= a.region == Region::config && a.offset == 0x10 && !a.write ? 0x800 : 0; }},
    {"the vector's mask is ignored", "interrupt.vector_mask",
     [](Access& a) { a.value = a.write && a.region == Region::msix ? 0 : a.value; }},
    {"all interrupts are always enabled", "interrupt.disabled_cause_is_kept_until_enabled",
     [](Access& a) { a.value |= a.writes(reg::interrupt_enable) ? reg::interrupt_enable.mask : 0; }},
    {"bus mastering is always on", "dma.needs_bus_mastering",
     [](Access& a) {
       a.value |=
           a.write && a.region == Region::config && a.offset == pci::command_offset ? pci::command_bus_master : 0;
     }},
    {"a list's low address bits are dropped", "dma.refuses_a_misaligned_list",
     [](Access& a) { a.value &= a.writes(reg::dma_list) ? ~7UL : ~0UL; }},
    {"a list's length has 16 bits", "dma.longest_list_keeps_its_order",
     [](Access& a) { a.value = a.writes(reg::dma_start) ? std::min<uint64_t>(a.value, 0xffff) : a.value; }},
    {"unmapped memory stays reachable", "dma.unmapped_data_faults", [](Access&) {}, true},
    {"a stop clears memory", "reset.stop.halted",
     [](Access& a) {
       a.value = a.writes(reg::control) && a.value == reg::control_stop ? reg::control_clear : a.value;
     }},
    {"a release passes one sync only", "run.release_passes_several_syncs",
     [](Access& a) { a.value = a.writes(reg::sync_release) ? 1 : a.value; }},
    {"the mailbox has no time-out", "mailbox.silence_times_out",
     [](Access& a) { a.value = a.writes(reg::mailbox_timeout) ? 0 : a.value; }},
    {"the controller cannot be restarted", "recovery.silent_controller",
     [](Access& a) { a.value &= a.writes(reg::control) ? ~reg::control_restart_board : ~0UL; }},
    {"faults name no worker", "error.worker_is_named",
     [](Access& a) { a.value = a.reads(reg::fault_context) ? 0 : a.value; }},
});

TEST(Conformance, CatchesEachPlantedDeviceBugByTheRequirementThatItBreaks) {
  const DeviceSource sound = in_process_source(load_machine("small"));
  const Bug none{"", "", [](Access&) {}};
  for (const Bug& bug : bugs) {
    const Requirement requirement = select_requirements(bug.requirement).at(0);
    const auto verdict = [&](const Bug& planted) {
      const DeviceSource source = [&](const auto& use) {
        sound([&](const Subject& subject) {
          BuggyDevice device(subject.bus, planted);
          use({device, subject.inject});
        });
      };
      return check_apart(requirement, source, built_in_driver());
    };
    EXPECT_EQ(verdict(none).verdict, Result::Verdict::passed) << bug.requirement;
    const Result result = verdict(bug);
    EXPECT_EQ(result.verdict, Result::Verdict::failed) << bug.what;
    EXPECT_THAT(result.reason, testing::Not(Says("process"))) << bug.what;
  }
}

}  // namespace

}  // namespace ipusim::test
