#include "compiler/tile/command_sizes.hpp"

#include "spec/program_abi.hpp"

namespace ipusim::compiler {
namespace {

uint32_t words_of(isa::DescriptorKind kind, const isa::Pattern& pattern) {
  return isa::descriptor_words(static_cast<uint32_t>(kind) << 24 | pattern.depth << 28);
}

}  // namespace

std::vector<uint32_t> list_words(const TileProgram& program, const Exchange& exchange) {
  std::vector<uint32_t> words(program.tiles);
  for (const Multicast& multicast : exchange.multicasts) {
    uint32_t received = 0;
    for (const Multicast::Message& message : multicast.messages) {
      words[program.tile_of(message.source).value] += words_of(isa::DescriptorKind::send, message.from);
      received += words_of(isa::DescriptorKind::receive, message.to);
    }
    for (const BufferId receiver : multicast.receivers) words[program.tile_of(receiver).value] += received;
  }
  for (const ExternalTransfer& transfer : exchange.external)
    words[program.tile_of(transfer.buffer).value] += words_of(transfer.descriptor.kind, transfer.descriptor.pattern);
  return words;
}

std::vector<CommandSize> command_sizes(const TileProgram& program) {
  // In bytes: what comes before a vertex's state, and before that with floating-point traps; the rest of an exchange's
  // command; the commands of a control step; and for each weight of a call, a `rebase` and a few entries of its table.
  constexpr int64_t vertex_head = 12;
  constexpr int64_t traps = 8;
  constexpr int64_t exchange_head = 12;
  constexpr int64_t control = 32;
  constexpr int64_t weight = 12 + 4 * sizeof(abi::RebasedWord);
  std::vector<CommandSize> sizes(program.tiles);
  int64_t everywhere = sizeof(abi::ImageHeader);
  for (const Step& step : program.steps) {
    if (const auto* set = std::get_if<ComputeSet>(&step.action)) {
      for (const Vertex& vertex : set->vertices)
        sizes[vertex.tile.value].least +=
            vertex_head + 4 * std::ssize(vertex.state) + (program.float_traps != 0 ? traps : 0);
    } else if (const auto* exchange = std::get_if<Exchange>(&step.action)) {
      const std::vector<uint32_t> words = list_words(program, *exchange);
      for (uint32_t tile = 0; tile < program.tiles; ++tile) sizes[tile].least += int64_t{4} * words[tile];
      everywhere += exchange_head;
    } else {
      everywhere += control + weight * std::ssize(std::get<Control>(step.action).remote_buffers);
      for (const BufferId buffer : std::get<Control>(step.action).weights)
        sizes[program.tile_of(buffer).value].most += weight;
    }
  }
  for (CommandSize& size : sizes) size.most += size.least + everywhere;
  return sizes;
}

}  // namespace ipusim::compiler
