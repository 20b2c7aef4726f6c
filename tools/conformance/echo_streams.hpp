#pragma once

#include <array>

#include "tools/conformance/rig.hpp"

namespace ipusim::conformance {

/// The two rings of Task::echo, in the rig's `data`. They take effect at the next release.
class EchoStreams {
 public:
  static constexpr uint32_t slots = 4;

  explicit EchoStreams(Rig& rig) : rig_(rig), memory_(*new (rig.data.bytes.data()) Memory{}) {
    memory_.in = {rig.data.address + offsetof(Memory, inputs), sizeof(uint32_t), slots, 1};
    memory_.out = {rig.data.address + offsetof(Memory, outputs), sizeof(uint32_t), slots, 1};
    rig.write(reg::stream_table, rig.data.address);
    rig.write(reg::stream_count, 2);
  }

  [[nodiscard]] StreamRing& in() const { return memory_.in; }
  [[nodiscard]] StreamRing& out() const { return memory_.out; }

  /// Call these two while the device stands still.
  void give(uint32_t value) const { memory_.inputs[memory_.in.host_count++ % slots] = value; }
  [[nodiscard]] uint32_t take() const {
    expect(memory_.out.device_count > memory_.out.host_count, "the output ring has an item");
    return memory_.outputs[memory_.out.host_count++ % slots];
  }

  /// Until the driver reports that the tiles wait, which must be for this ring.
  void await_wait(uint64_t ring) const {
    rig_.wait_for(reg::interrupts_stream);
    rig_.expect_register(reg::stream_waiting, ring + 1);
  }

 private:
  struct Memory {
    StreamRing in;
    StreamRing out;
    std::array<uint32_t, slots> inputs;
    std::array<uint32_t, slots> outputs;
  };

  Rig& rig_;
  Memory& memory_;
};

}  // namespace ipusim::conformance
