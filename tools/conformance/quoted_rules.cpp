// What the manual asks of a driver, word for word, for the requirements that check it.

#include <fnmatch.h>

#include <array>

#include "tools/conformance/requirement.hpp"

namespace ipusim::conformance {
namespace {

struct Quotation {
  /// The requirements' names, with * as a wildcard.
  const char* pattern;
  std::string_view words;
};

constexpr auto quotations = std::to_array<Quotation>({
    {"boot.attach_enables_*", "Check the vendor and device, and set bits 1 and 2 of the command register."},
    {"boot.attach_rejects_another_device", "Check the vendor and device"},
    {"boot.attach_rejects_another_register_map", "Check that `ID` and `VERSION` hold their reset values."},
    {"boot.attach_rejects_another_protocol", "send `version`, and check the protocol"},
    {"boot.attach_*", "Write `CONTROL.discard`, and do a [full reset](#recovery)."},
    {"mailbox.silence_*", "If `MAILBOX_STATUS` is `busy`, an earlier command has had no answer."},
    {"mailbox.late_answer_*", "Serve `INTERRUPTS`, and forget any `mailbox` or `alarm` bit"},
    {"dma.empty_list_*", "A count of 0 does nothing and raises no interrupt, so a driver must not wait for one."},
    {"dma.time_out_*", "[Stop](#resets) the device before using its memory or sending another."},
    {"interrupt.driver_enables_*", "To serve an interrupt, read `INTERRUPTS`, write back exactly what was read"},
    {"interrupt.driver_keeps_a_cause_*", "To serve an interrupt, read `INTERRUPTS`, write back exactly what was read"},
    {"interrupt.driver_keeps_events_*", "Keep the bits that you were not waiting for, too"},
    {"interrupt.driver_forgets_*", "After a stop or a clear, forget the bits that you had kept"},
    {"interrupt.driver_*",
     "So read `INTERRUPTS` after every wait, with a message or without, and trust only the bits."},
    {"reset.driver_flushes_*",
     "To stop the device, write `CONTROL.stop`, clear all of `INTERRUPTS`, and read any register."},
    {"reset.*.*", "Each works in any state, and ends any run and any DMA list."},
    {"recovery.removal_*", "A device that has been removed reads as all ones, in every region."},
});

}  // namespace

std::string_view quoted_rule(const std::string& name) {
  for (const Quotation& quotation : quotations) {
    if (::fnmatch(quotation.pattern, name.c_str(), 0) == 0) return quotation.words;
  }
  return {};
}

}  // namespace ipusim::conformance
