#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ipusim {

/// The rules of AXI4 that a design is checked against. docs/rtl-axi.md says what each one asks.
enum class AxiRule : uint8_t {
  answer_after_request,
  answer_has_request,
  valid_holds,
  payload_holds,
  last_ends_burst,
  response_is_okay,
  burst_is_legal,
  burst_within_4k,
  strobes_in_transfer,
};

/// These are in the order of AxiRule.
inline constexpr std::array<std::string_view, 9> axi_rule_names = {
    "answer_after_request", "answer_has_request", "valid_holds",     "payload_holds",       "last_ends_burst",
    "response_is_okay",     "burst_is_legal",     "burst_within_4k", "strobes_in_transfer",
};

}  // namespace ipusim
