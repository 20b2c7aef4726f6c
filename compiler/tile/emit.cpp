#include "compiler/tile/emit.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include "compiler/threads/parallel.hpp"
#include "compiler/tile/allocation.hpp"
#include "compiler/tile/command_sizes.hpp"
#include "compiler/tile/command_writer.hpp"
#include "compiler/tile/control_writer.hpp"
#include "compiler/tile/message_order.hpp"
#include "compiler/tile/rest_points.hpp"
#include "compiler/tile/step_map.hpp"
#include "compiler/tile/weight_pointers.hpp"
#include "spec/host_memory.hpp"
#include "spec/isa/extension.hpp"
#include "spec/machine/timing.hpp"
#include "support/embedded_file.hpp"

namespace ipusim {
std::span<const EmbeddedFile> firmware_images();
}

namespace ipusim::compiler {
namespace {

using abi::Command;

/// The descriptors of one exchange: each tile's list, one after another.
struct Lists {
  /// A word of a tile's list that holds an address within a buffer.
  struct Pointer {
    BufferId buffer;
    uint32_t word;
  };

  std::vector<uint32_t> words;
  /// Where each tile's list starts, and then where the last one ends.
  std::vector<size_t> starts;
  /// By tile, if the exchange has external transfers.
  std::vector<std::vector<Vertex::Patch>> patches;
  /// Those to weights that calls replace.
  std::vector<Pointer> pointers;
  /// For each of the exchange's external transfers, the word of its tile's list that holds its peer.
  std::vector<uint32_t> peer_words;
};

/// Adds one chip to an executable.
class Emitter {
 public:
  Emitter(const TileProgram& program, const TileCode& code, uint32_t chip, uint32_t first_table, Executable& result)
      : program_(program),
        machine_(result.machine),
        code_(code),
        chip_(chip),
        first_table_(first_table),
        stack_bytes_((machine_.tile.workers + 1) * code.stack_bytes),
        firmware_bytes_(result.image_address.value - isa::memory_base + stack_bytes_),
        sizes_(command_sizes(program)),
        allocation_(program, rooms()),
        writers_(start_images(program, code)),
        control_(writers_, result.image_address, [this](BufferId buffer) { return address(buffer); }),
        pointers_(program, writers_, result.image_address, [this](BufferId buffer) { return address(buffer); }),
        steps_(program, chip),
        result_(result) {}

  void run() {
    check_fit([&](uint32_t tile) { return sizes_[tile].least; });
    // A plan ends at a buffer that is larger than a tile, so the program is incomplete even if no step uses it.
    for (const Buffer& buffer : program_.buffers) {
      if (buffer.bytes <= machine_.tile.memory) continue;
      throw OutOfMemory("tile {}:{} needs {} bytes of its {} for '{}'", chip_, buffer.tile.value, buffer.bytes,
                        machine_.tile.memory, program_.labels[buffer.label]);
    }
    for (uint32_t tile = 0; tile < program_.tiles; ++tile) writers_[tile].reserve(sizes_[tile].most);
    // Lists are made in parallel, a batch of steps at a time so that they are not all held twice.
    constexpr size_t batch = 16;
    const std::vector<bool> rests = rest_points(program_);
    for (size_t first = 0; first < program_.steps.size(); first += batch) {
      std::vector<Lists> lists(std::min(batch, program_.steps.size() - first));
      parallel_for(lists.size(), [&](size_t i) {
        if (const auto* exchange = std::get_if<Exchange>(&program_.steps[first + i].action))
          lists[i] = lists_for(*exchange, rests[first + i]);
      });
      for (size_t i = 0; i < lists.size(); ++i) write(program_.steps[first + i], lists[i]);
    }
    check_fit([&](uint32_t tile) { return writers_[tile].bytes(); });
    for (CommandWriter& writer : writers_) result_.tile_images.push_back(Blob::owning(writer.take()));
    for (const TensorBuffers& source : program_.tensors) add_tensor(source);
    steps_.finish(allocation_, result_.step_map);
    result_.step_map.firmware_bytes = firmware_bytes_;
    for (const auto& values : program_.replica_words)
      result_.patch_values.insert(result_.patch_values.end(), values.begin(), values.end());
    for (uint32_t tile = 0; tile < program_.tiles; ++tile)
      result_.tiles_used += allocation_.extent(TileId{tile}) > 0 ? 1 : 0;
    result_.programs.resize(control_.programs().size());
    for (size_t index = 0; index < result_.programs.size(); ++index) {
      const ProgramInfo& part = control_.programs()[index];
      result_.programs[index].name = part.name;
      result_.programs[index].streams.insert(result_.programs[index].streams.end(), part.streams.begin(),
                                             part.streams.end());
    }
  }

 private:
  static std::vector<CommandWriter> start_images(const TileProgram& program, const TileCode& code) {
    const auto programs = static_cast<uint32_t>(std::ranges::count_if(program.steps, begins_program));
    std::vector<CommandWriter> writers;
    for (uint32_t tile = 0; tile < program.tiles; ++tile) {
      writers.emplace_back(
          abi::ImageHeader{abi::image_magic, programs, code.stack_bytes, tile >= program.first_io_tile ? 1U : 0U});
    }
    return writers;
  }

  /// The tile's place among the executable's images, which hold the chips of a replica one after another.
  [[nodiscard]] TileId in_replica(TileId tile) const { return TileId{chip_ * program_.tiles + tile.value}; }

  /// If an earlier chip holds the same tensor in pieces of the same form, this chip's pieces are added to that entry.
  void add_tensor(const TensorBuffers& source) {
    StoredTensor tensor = source.tensor;
    auto& pieces = tensor.placement.pieces;
    for (size_t i = 0; i < pieces.size(); ++i) {
      pieces[i].tile = in_replica(pieces[i].tile);
      pieces[i].address = TileAddress{address(source.buffers[i])};
    }
    const auto same = [&](const StoredTensor& other) {
      return other.source == tensor.source && other.placement.strides == tensor.placement.strides;
    };
    const auto earlier =
        chip_ == 0 || tensor.source < 0 ? result_.tensors.end() : std::ranges::find_if(result_.tensors, same);
    if (earlier == result_.tensors.end()) return result_.tensors.push_back(std::move(tensor));
    earlier->placement.pieces.insert(earlier->placement.pieces.end(), pieces.begin(), pieces.end());
  }

  /// The last replica words are the sync groups' numbers.
  [[nodiscard]] ReplicaWord first_group_word() const {
    return static_cast<ReplicaWord>(program_.replica_words.size() - program_.sync_groups.size());
  }

  static bool begins_program(const Step& step) {
    const auto* control = std::get_if<Control>(&step.action);
    return control != nullptr && control->kind == Control::Kind::program;
  }

  [[nodiscard]] uint32_t address(BufferId buffer) const {
    return static_cast<uint32_t>(isa::memory_base + machine_.tile.memory - stack_bytes_ - allocation_.depth(buffer));
  }

  [[nodiscard]] std::vector<Allocation::Room> rooms() const {
    const int64_t free = machine_.tile.memory - firmware_bytes_;
    std::vector<Allocation::Room> rooms;
    rooms.reserve(sizes_.size());
    for (const CommandSize& size : sizes_) rooms.push_back({free - size.most, free - size.least});
    return rooms;
  }

  void check_fit(const std::function<int64_t(uint32_t tile)>& command_bytes) {
    const auto other_bytes = [&](uint32_t tile) { return firmware_bytes_ + command_bytes(tile); };
    const auto needed = [&](uint32_t tile) { return other_bytes(tile) + allocation_.extent(TileId{tile}); };
    uint32_t fullest = 0;
    for (uint32_t tile = 0; tile < program_.tiles; ++tile) {
      if (needed(tile) > needed(fullest)) fullest = tile;
    }
    if (needed(fullest) > machine_.tile.memory)
      throw allocation_.failure(TileId{fullest}, other_bytes(fullest), machine_.tile.memory, chip_);
    result_.max_tile_bytes = std::max(result_.max_tile_bytes, static_cast<uint32_t>(needed(fullest)));
  }

  [[nodiscard]] Lists lists_for(const Exchange& exchange, bool rest_point) const {
    Lists lists{.starts = {0}};
    for (const uint32_t words : list_words(program_, exchange)) lists.starts.push_back(lists.starts.back() + words);
    lists.words.resize(lists.starts.back());
    std::vector<uint32_t> lengths(program_.tiles);
    const auto add = [&](BufferId buffer, isa::Descriptor descriptor) {
      const uint32_t tile = program_.tile_of(buffer).value;
      if (pointers_.is_replaced(buffer)) lists.pointers.push_back({buffer, lengths[tile]});
      descriptor.pattern.address += address(buffer);
      uint32_t* const list = &lists.words[lists.starts[tile]];
      lengths[tile] = isa::encode(descriptor, list + lengths[tile]) - list;
    };
    std::vector<uint32_t> sends(program_.tiles);
    for (const MessageRef& next : order_messages(program_, exchange, machine_)) {
      const Multicast& multicast = exchange.multicasts[next.multicast];
      const Multicast::Message& message = multicast.messages[next.message];
      const uint32_t sender = program_.tile_of(message.source).value;
      if (sends[sender] == isa::max_sends)
        throw OutOfMemory("tile {}:{} has over {} sends in one exchange", chip_, sender, isa::max_sends);
      const bool broadcast = is_broadcast(machine_, std::ssize(multicast.receivers));
      add(message.source, {.kind = isa::DescriptorKind::send, .pattern = message.from, .broadcast = broadcast});
      const isa::Descriptor receive{.kind = isa::DescriptorKind::receive,
                                    .peer = sender,
                                    .index = sends[sender],
                                    .pattern = message.to,
                                    .broadcast = broadcast};
      for (const BufferId receiver : multicast.receivers) add(receiver, receive);
      ++sends[sender];
    }
    // Only one stream marks the start of an iteration, however many share the iteration's first exchange.
    std::optional<uint32_t> resting_stream;
    if (!exchange.external.empty()) lists.patches.resize(program_.tiles);
    for (const ExternalTransfer& transfer : exchange.external) {
      const uint32_t tile = program_.tile_of(transfer.buffer).value;
      if (transfer.address_word) lists.patches[tile].push_back({lengths[tile], *transfer.address_word});
      if (transfer.peer_word) lists.patches[tile].push_back({lengths[tile] + isa::peer_word, *transfer.peer_word});
      lists.peer_words.push_back(lengths[tile] + isa::peer_word);
      isa::Descriptor descriptor = transfer.descriptor;
      descriptor.rest_point =
          rest_point && isa::is_stream(descriptor.kind) && resting_stream.value_or(descriptor.peer) == descriptor.peer;
      if (descriptor.rest_point) resting_stream = descriptor.peer;
      if (transfer.rows) descriptor.index = address(transfer.rows->buffer) + transfer.rows->offset;
      if (transfer.rows && pointers_.is_replaced(transfer.rows->buffer))
        lists.pointers.push_back({transfer.rows->buffer, lengths[tile] + isa::peer_word + 1});
      add(transfer.buffer, descriptor);
    }
    return lists;
  }

  void write(const Step& step, const Lists& lists) {
    steps_.begin(step);
    if (const auto* set = std::get_if<ComputeSet>(&step.action)) {
      for (const Vertex& vertex : set->vertices) write(vertex, step.label);
    } else if (const auto* exchange = std::get_if<Exchange>(&step.action)) {
      write(*exchange, lists);
    } else {
      const auto& control = std::get<Control>(step.action);
      pointers_.before(control);
      control_.write(control, program_.labels[step.label]);
      pointers_.after(control);
    }
  }

  void write(const Vertex& vertex, LabelId label) {
    CommandWriter& writer = writers_[vertex.tile.value];
    if (program_.float_traps != 0) writer.open(Command::float_traps, {program_.float_traps | label << 8});
    const uint32_t start =
        writer.open(vertex.supervises ? Command::supervise : Command::run, {entry_of(vertex.function), vertex.workers});
    const uint32_t state = writer.position();
    steps_.mark(vertex.tile, state);
    writer.append(vertex.state);
    writer.close(start);
    for (const Vertex::Reference& reference : vertex.references) {
      writer[state + reference.word] += address(reference.buffer);
      if (pointers_.is_replaced(reference.buffer)) pointers_.note(reference.buffer, state + reference.word);
    }
    note_patches(vertex.tile, state, vertex.patches);
  }

  uint32_t entry_of(std::string_view function) {
    const auto [entry, fresh] = entries_.try_emplace(function);
    if (fresh) entry->second = code_.file.address_of(function).value;
    return entry->second;
  }

  /// Each patch's word is counted from `position` in the tile's image.
  void note_patches(TileId tile, uint32_t position, std::span<const Vertex::Patch> patches) {
    for (const Vertex::Patch& patch : patches)
      result_.patches.push_back({in_replica(tile), position + patch.word, first_table_ + patch.added});
  }

  void write(const Exchange& exchange, const Lists& lists) {
    for (const ExternalTransfer& transfer : exchange.external) {
      if (isa::is_stream(transfer.descriptor.kind)) control_.note_stream(transfer.descriptor.peer);
    }
    std::vector<uint32_t> positions(program_.tiles);
    for (uint32_t tile = 0; tile < program_.tiles; ++tile) {
      CommandWriter& writer = writers_[tile];
      const auto list = std::span(lists.words).subspan(lists.starts[tile], lists.starts[tile + 1] - lists.starts[tile]);
      if (list.empty()) {
        writer.sit_out();
        continue;
      }
      const uint32_t start =
          exchange.group ? writer.open(Command::system_exchange, {0, 0}) : writer.open(Command::exchange);
      if (exchange.group)
        note_patches(TileId{tile}, start, std::array{Vertex::Patch{1, first_group_word() + *exchange.group}});
      positions[tile] = writer.position();
      if (!lists.patches.empty()) note_patches(TileId{tile}, positions[tile], lists.patches[tile]);
      steps_.mark(TileId{tile}, positions[tile]);
      writer.append(list);
      writer.close(start);
    }
    for (const Lists::Pointer& pointer : lists.pointers)
      pointers_.note(pointer.buffer, positions[program_.tile_of(pointer.buffer).value] + pointer.word);
    for (size_t i = 0; i < exchange.external.size(); ++i) {
      const ExternalTransfer& transfer = exchange.external[i];
      const TileId tile = program_.tile_of(transfer.buffer);
      if (isa::is_remote(transfer.descriptor.kind))
        pointers_.note_remote(transfer.descriptor.peer, tile, positions[tile.value] + lists.peer_words[i]);
    }
  }

  const TileProgram& program_;
  const Machine& machine_;
  const TileCode& code_;
  uint32_t chip_;
  /// The number, in the executable, of this chip's first replica word.
  uint32_t first_table_;
  int64_t stack_bytes_;
  /// The firmware and the stacks, which every tile has.
  int64_t firmware_bytes_;
  std::vector<CommandSize> sizes_;
  Allocation allocation_;
  std::vector<CommandWriter> writers_;
  ControlWriter control_;
  WeightPointers pointers_;
  StepMapWriter steps_;
  /// The addresses of the vertices' functions that have been looked up.
  std::map<std::string_view, uint32_t> entries_;
  Executable& result_;
};

/// Gives each of the program's sync groups a replica word, with its number in the executable's table.
void number_sync_groups(TileProgram& program, std::unordered_map<ChipSet, uint32_t>& numbers,
                        std::vector<ChipSet>& table) {
  for (const std::vector<ChipSet>& by_replica : program.sync_groups) {
    std::vector<uint32_t>& word = program.replica_words.emplace_back();
    for (const ChipSet& group : by_replica) {
      const auto [entry, is_new] = numbers.try_emplace(group, table.size() + 1);
      if (is_new) table.push_back(group);
      word.push_back(entry->second);
    }
  }
  if (table.size() > max_sync_groups)
    throw InputError("the program syncs {} different groups of chips; the limit is {}", table.size(), max_sync_groups);
}

}  // namespace

const TileCode& TileCode::library() {
  static const TileCode code{ElfFile::parse(std::string(firmware_images().front().content), "the firmware")};
  return code;
}

TileCode TileCode::of(const Machine& machine) {
  if (machine.setup.tile_firmware.empty()) return library();
  // The depth of a replacement firmware's calls is unknown, so it gets larger stacks than the library needs.
  constexpr uint32_t roomy_stack_bytes = 2048;
  TileCode code{ElfFile::read(machine.setup.tile_firmware), roomy_stack_bytes, true};
  const ElfFile& file = code.file;
  file.check_fits(machine.tile.memory, "tile memory");
  const ElfFile::Segment& segment = file.segments.front();
  if (file.segments.size() > 1 || segment.content.size() != segment.bytes ||
      file.address_of("image") < segment.address + segment.bytes) {
    throw InputError("{} must be one segment of code, with 'image' after it; link it with firmware/tile.ld", file.name);
  }
  return code;
}

Executable emit(std::vector<TileProgram> chips, const Machine& machine, const TileCode& code) {
  Executable result{.machine = machine,
                    .code = code.file.segments.at(0).content,
                    .code_address = code.file.segments.at(0).address,
                    .entry = code.file.entry,
                    .symbols = code.file.symbols,
                    .image_address = code.file.address_of("image"),
                    .labels = chips.back().labels,
                    .chips = static_cast<uint32_t>(chips.size()),
                    .prints = code.prints,
                    .elf = code.file.content};
  const uint32_t tiles = std::ranges::max_element(chips, {}, &TileProgram::tiles)->tiles;
  uint32_t tables = 0;
  std::unordered_map<ChipSet, uint32_t> group_numbers;
  for (uint32_t chip = 0; chip < chips.size(); ++chip) {
    TileProgram program = std::move(chips[chip]);
    for (std::vector<Origin>& all = result.step_map.origins; all.size() < program.origins.size();)
      all.push_back(std::move(program.origins[all.size()]));
    reach_tiles(program, tiles);
    number_sync_groups(program, group_numbers, result.sync_groups);
    Emitter(program, code, chip, tables, result).run();
    tables += static_cast<uint32_t>(program.replica_words.size());
  }
  std::ranges::sort(result.patches, {}, [](const ImagePatch& patch) { return std::pair(patch.tile, patch.word); });
  return result;
}

}  // namespace ipusim::compiler
