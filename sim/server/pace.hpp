#pragma once

#include "sim/ipu.hpp"
#include "spec/vfio_user/protocol.hpp"

namespace ipusim::sim {

/// Decides when a served device's time passes: whenever it has work, or else only when its client says so.
class Pace {
 public:
  explicit Pace(Ipu& ipu) : ipu_(ipu) {}

  /// Lets the device run by itself again, as it does for a new client.
  void set_free() {
    is_free_ = ipu_.clock().may_skip = true;
    request_ = Request::none;
  }

  /// Takes a write to vfio_user::time_region.
  bool ask(uint64_t offset, uint64_t value) {
    if (offset != vfio_user::next_event_offset &&
        (offset != vfio_user::advance_offset || value > vfio_user::max_advance))
      return false;
    is_free_ = false;
    request_ = offset == vfio_user::advance_offset ? Request::cycles : Request::next_event;
    ipu_.clock().may_skip = request_ == Request::next_event;
    end_ = static_cast<uint64_t>(ipu_.clock().now().value) + value;
    return true;
  }

  /// While this holds, the client's next command must wait. As on PCIe, the answer to a read does not overtake an
  /// interrupt's message.
  [[nodiscard]] bool is_behind() const { return request_ != Request::none || ipu_.host_link().msix.is_sending(); }
  [[nodiscard]] bool has_work() const { return is_behind() || (is_free_ && sc_core::sc_pending_activity()); }

  /// Runs the kernel a little. It must have work.
  void step() {
    if (request_ == Request::cycles) return step_towards_end();
    request_ = Request::none;
    advance_simulation();
  }

 private:
  enum class Request : uint8_t { none, cycles, next_event };

  void step_towards_end() {
    DeviceClock& clock = ipu_.clock();
    const uint64_t left = (end_ - clock.now().value) & std::numeric_limits<int64_t>::max();
    const sc_core::sc_time time = clock.time_to_middle_of(left);
    if (!sc_core::sc_pending_activity()) {
      clock.skip(left);
      request_ = Request::none;
    } else if (sc_core::sc_time_to_pending_activity() <= time) {
      advance_simulation();
    } else {
      if (time != sc_core::SC_ZERO_TIME) sc_core::sc_start(time);
      request_ = Request::none;
    }
  }

  Ipu& ipu_;
  bool is_free_ = true;
  Request request_ = Request::none;
  /// The clock's value at which an advance ends.
  uint64_t end_ = 0;
};

}  // namespace ipusim::sim
