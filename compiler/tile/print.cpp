#include <fmt/format.h>

#include <array>

#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {
namespace {

std::string summary(const ComputeSet& set) {
  return fmt::format("compute {} on {} tiles", set.vertices.empty() ? "nothing" : set.vertices[0].function,
                     set.vertices.size());
}

std::string summary(const Exchange& exchange) {
  size_t sends = 0;
  size_t receives = 0;
  int64_t bytes = 0;
  for (const Multicast& multicast : exchange.multicasts) {
    sends += multicast.messages.size();
    receives += multicast.messages.size() * multicast.receivers.size();
    for (const Multicast::Message& message : multicast.messages)
      bytes += message.to.bytes() * std::ssize(multicast.receivers);
  }
  if (!exchange.external.empty()) return fmt::format("exchange {} transfers off the chip", exchange.external.size());
  return fmt::format("exchange {} sends, {} receives of {} bytes", sends, receives, bytes);
}

std::string summary(const Control& control) {
  static constexpr std::array names = {"program", "repeat", "loop",     "branch", "exit unless",
                                       "end",     "passes", "function", "invoke"};
  return names.at(static_cast<size_t>(control.kind));
}

}  // namespace

std::string to_string(const TileProgram& program) {
  std::string text;
  for (const Step& step : program.steps) {
    text += fmt::format("{}  # {}\n", std::visit([](const auto& action) { return summary(action); }, step.action),
                        program.labels[step.label]);
  }
  return text;
}

}  // namespace ipusim::compiler
