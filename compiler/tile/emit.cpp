#include "compiler/tile/emit.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <set>

#include "compiler/tile/allocation.hpp"
#include "compiler/tile/command_writer.hpp"
#include "compiler/tile/message_order.hpp"
#include "compiler/tile/rest_points.hpp"
#include "spec/embedded_file.hpp"
#include "spec/isa/extension.hpp"

namespace ipusim {
std::span<const EmbeddedFile> firmware_images();
}

namespace ipusim::compiler {
namespace {

using abi::Command;

const ElfFile& firmware() {
  static const ElfFile file = ElfFile::parse(std::string(firmware_images().front().content), "the firmware");
  return file;
}

/// A tile's descriptors for one exchange.
struct List {
  std::vector<uint32_t> words;
  std::vector<Vertex::Patch> patches;
};
using Lists = std::vector<List>;

class Emitter {
 public:
  Emitter(const TileProgram& program, const Machine& machine)
      : program_(program),
        machine_(machine),
        allocation_(program),
        stack_bytes_((machine.tile.workers + 1) * abi::stack_bytes),
        writers_(program.tiles, CommandWriter(std::ranges::count_if(program.steps, begins_program))) {
    result_.machine = machine;
    result_.code = firmware().segments.at(0).content;
    result_.code_address = firmware().segments.at(0).address;
    result_.entry = firmware().entry;
    result_.symbols = firmware().symbols;
    result_.image_address = firmware().address_of("image");
    result_.labels = program.labels;
  }

  Executable run() {
    check_fit();
    // Lists are made in parallel, a batch of steps at a time so that they are not all held twice.
    constexpr size_t batch = 32;
    const std::vector<bool> rests = rest_points(program_);
    for (size_t first = 0; first < program_.steps.size(); first += batch) {
      std::vector<Lists> lists(std::min(batch, program_.steps.size() - first));
      tbb::parallel_for(size_t{0}, lists.size(), [&](size_t i) {
        if (const auto* exchange = std::get_if<Exchange>(&program_.steps[first + i].action))
          lists[i] = lists_for(*exchange, rests[first + i]);
      });
      for (size_t i = 0; i < lists.size(); ++i) write(program_.steps[first + i], lists[i]);
    }
    check_fit();
    for (CommandWriter& writer : writers_) result_.tile_images.push_back(Blob::owning(writer.take()));
    for (const TensorBuffers& source : program_.tensors) {
      auto& pieces = result_.tensors.emplace_back(source.tensor).placement.pieces;
      for (size_t i = 0; i < pieces.size(); ++i) pieces[i].address = TileAddress{address(source.buffers[i])};
    }
    std::ranges::sort(result_.patches, {}, [](const ImagePatch& patch) { return std::pair(patch.tile, patch.word); });
    for (const auto& values : program_.replica_words)
      result_.patch_values.insert(result_.patch_values.end(), values.begin(), values.end());
    return std::move(result_);
  }

 private:
  /// A scope that is being written. Positions are by tile.
  struct OpenScope {
    Control::Kind kind;
    std::vector<uint32_t> starts;
    /// Commands that jump past the scope's end.
    std::vector<std::vector<uint32_t>> exits;
  };

  static bool begins_program(const Step& step) {
    const auto* control = std::get_if<Control>(&step.action);
    return control != nullptr && control->kind == Control::Kind::program;
  }

  [[nodiscard]] uint32_t address(BufferId buffer) const {
    return static_cast<uint32_t>(isa::memory_base + machine_.tile.memory - stack_bytes_ - allocation_.depth(buffer));
  }

  void check_fit() {
    const auto other_bytes = [&](uint32_t tile) {
      return result_.image_address.value - isa::memory_base + writers_[tile].bytes() + stack_bytes_;
    };
    const auto needed = [&](uint32_t tile) { return other_bytes(tile) + allocation_.extent(TileId{tile}); };
    uint32_t fullest = 0;
    result_.tiles_used = 0;
    for (uint32_t tile = 0; tile < program_.tiles; ++tile) {
      if (needed(tile) > needed(fullest)) fullest = tile;
      result_.tiles_used += allocation_.extent(TileId{tile}) > 0 ? 1 : 0;
    }
    if (needed(fullest) > machine_.tile.memory)
      throw allocation_.failure(TileId{fullest}, other_bytes(fullest), machine_.tile.memory);
    result_.max_tile_bytes = static_cast<uint32_t>(needed(fullest));
  }

  [[nodiscard]] Lists lists_for(const Exchange& exchange, bool rest_point) const {
    Lists lists(program_.tiles);
    const auto add = [&](BufferId buffer, isa::Descriptor descriptor) {
      descriptor.pattern.address += address(buffer);
      std::array<uint32_t, isa::max_descriptor_words> words{};
      std::vector<uint32_t>& list = lists[program_.tile_of(buffer).value].words;
      list.insert(list.end(), words.data(), isa::encode(descriptor, words.data()));
    };
    std::vector<uint32_t> sends(program_.tiles);
    for (const MessageRef& next : order_messages(program_, exchange, machine_)) {
      const Multicast& multicast = exchange.multicasts[next.multicast];
      const Multicast::Message& message = multicast.messages[next.message];
      const uint32_t sender = program_.tile_of(message.source).value;
      if (sends[sender] == isa::max_sends)
        throw OutOfMemory("tile 0:{} has over {} sends in one exchange", sender, isa::max_sends);
      add(message.source, {isa::DescriptorKind::send, 0, 0, message.from});
      for (const BufferId receiver : multicast.receivers)
        add(receiver, {isa::DescriptorKind::receive, sender, sends[sender], message.to});
      ++sends[sender];
    }
    for (const ExternalTransfer& transfer : exchange.external) {
      List& list = lists[program_.tile_of(transfer.buffer).value];
      const auto first = static_cast<uint32_t>(list.words.size());
      if (transfer.address_word) list.patches.push_back({first, *transfer.address_word});
      if (transfer.peer_word) list.patches.push_back({first + isa::peer_word, *transfer.peer_word});
      isa::Descriptor descriptor = transfer.descriptor;
      descriptor.rest_point = rest_point;
      if (transfer.rows) descriptor.index = address(transfer.rows->buffer) + transfer.rows->offset;
      add(transfer.buffer, descriptor);
    }
    return lists;
  }

  void write(const Step& step, const Lists& lists) {
    if (const auto* set = std::get_if<ComputeSet>(&step.action)) {
      for (const Vertex& vertex : set->vertices) write(vertex);
    } else if (const auto* exchange = std::get_if<Exchange>(&step.action)) {
      write(*exchange, lists);
    } else {
      write(std::get<Control>(step.action), program_.labels[step.label]);
    }
  }

  void write(const Vertex& vertex) {
    CommandWriter& writer = writers_[vertex.tile.value];
    const uint32_t start = writer.open(Command::run, {firmware().address_of(vertex.function).value, vertex.workers});
    const uint32_t state = writer.position();
    writer.append(vertex.state);
    writer.close(start);
    for (const Vertex::Reference& reference : vertex.references)
      writer[state + reference.word] += address(reference.buffer);
    note_patches(vertex.tile, state, vertex.patches);
  }

  /// Their words count from `position` of the tile's image.
  void note_patches(TileId tile, uint32_t position, std::span<const Vertex::Patch> patches) {
    for (const Vertex::Patch& patch : patches) result_.patches.push_back({tile, position + patch.word, patch.added});
  }

  void write(const Exchange& exchange, const Lists& lists) {
    for (const ExternalTransfer& transfer : exchange.external) {
      if (isa::is_stream(transfer.descriptor.kind)) streams_.insert(transfer.descriptor.peer);
    }
    for (uint32_t tile = 0; tile < program_.tiles; ++tile) {
      CommandWriter& writer = writers_[tile];
      if (lists[tile].words.empty()) {
        writer.sit_out();
        continue;
      }
      const uint32_t start =
          exchange.group ? writer.open(Command::system_exchange, {0, 0}) : writer.open(Command::exchange);
      if (exchange.group)
        note_patches(TileId{tile}, start,
                     std::array{Vertex::Patch{1, exchange.group->front()}, Vertex::Patch{2, exchange.group->back()}});
      note_patches(TileId{tile}, writer.position(), lists[tile].patches);
      writer.append(lists[tile].words);
      writer.close(start);
    }
  }

  void write(const Control& control, const std::string& label) {
    using enum Control::Kind;
    if (control.kind == end) return close_scope();
    if (control.kind != exit_unless)
      scopes_.push_back({control.kind, {}, std::vector<std::vector<uint32_t>>(program_.tiles)});
    for (uint32_t tile = 0; tile < program_.tiles; ++tile) {
      CommandWriter& writer = writers_[tile];
      if (control.kind == program) writer.begin_program(result_.programs.size(), result_.image_address.value);
      if (control.count)
        writer.open(Command::set, {address(control.words[tile]), static_cast<uint32_t>(*control.count)});
      scopes_.back().starts.push_back(writer.position());
      if (control.words.empty()) continue;
      const Command test = control.kind == repeat ? Command::count_down : Command::jump_unless;
      scopes_.back().exits[tile].push_back(writer.open(test, {address(control.words[tile]), 0}));
    }
    if (control.kind == program) result_.programs.push_back({label});
  }

  void close_scope() {
    const OpenScope& scope = scopes_.back();
    for (uint32_t tile = 0; tile < program_.tiles; ++tile) {
      CommandWriter& writer = writers_[tile];
      if (scope.kind == Control::Kind::program) {
        writer.open(Command::end);
      } else if (scope.kind != Control::Kind::branch) {
        writer.open(Command::jump, {scope.starts[tile] - writer.position()});
      }
      const uint32_t after = writer.position();
      for (const uint32_t exit : scope.exits[tile]) writer[exit + 2] = after - exit;
    }
    if (scope.kind == Control::Kind::program) {
      result_.programs.back().streams.assign(streams_.begin(), streams_.end());
      streams_.clear();
    }
    scopes_.pop_back();
  }

  const TileProgram& program_;
  const Machine& machine_;
  Allocation allocation_;
  int64_t stack_bytes_;
  std::vector<CommandWriter> writers_;
  std::vector<OpenScope> scopes_;
  /// Those of the program being written.
  std::set<uint32_t> streams_;
  Executable result_;
};

}  // namespace

Executable emit(const TileProgram& program, const Machine& machine) { return Emitter(program, machine).run(); }

}  // namespace ipusim::compiler
