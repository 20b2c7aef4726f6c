// A checkpoint's file, which the host reads, and from which a device then runs.

#include <xxhash.h>

#include "cosim/tlm_bus.hpp"
#include "driver/driver.hpp"
#include "runtime/device/checkpoint_file.hpp"
#include "runtime/streams/stream_journal.hpp"
#include "spec/isa/exchange.hpp"
#include "tests/fuzz/small_device.hpp"

namespace ipusim::fuzz {
namespace {

using driver::Status;

constexpr Cycles cycle_limit{60'000};
constexpr size_t most_bytes = 1 << 20;

std::span<const std::byte> bytes_in(std::string_view text) { return std::as_bytes(std::span(text)); }
std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class Bench {
 public:
  Bench() { require(driver_.attach() == Status::ok && bus_.map(2 * most_bytes, memory_) == Status::ok, "it starts"); }

  /// Gives the device's part of a checkpoint of this program, which every tile runs.
  std::string save(const std::string& image, Cycles at) {
    check(driver_.reset());
    std::ranges::copy(bytes_in(image), data());
    for (uint16_t chip = 0; chip < chip_count; ++chip)
      check(transfer({0, isa::memory_base, image.size(), DmaKind::to_tiles, chip, 0, tile_count}));
    check(driver_.set_pause(at));
    check(driver_.start({chip_count, tile_count, TileAddress{isa::memory_base}, {.limit = cycle_limit}}));
    while (sim::advance_simulation()) continue;
    uint64_t bytes = 0;
    check(driver_.checkpoint_bytes(bytes));
    require(bytes > 0, "a seed has a checkpoint");
    check(transfer({0, 0, bytes, DmaKind::from_checkpoint}));
    return text_of({data(), bytes});
  }

  void restore(std::span<const std::byte> part) {
    if (part.empty() || part.size() > most_bytes) return;
    check(driver_.reset());
    // Restoring clears the memories, and their slack with them.
    guards_.fill_slack(std::byte{});
    std::ranges::copy(part, data());
    check(transfer({0, 0, part.size(), DmaKind::to_checkpoint}));
    check(driver_.restore(cycle_limit));
    while (sim::advance_simulation()) continue;
    Fault fault;
    check(driver_.fault(fault));
    note(std::string(describe(fault.cause).name));
    check(driver_.stop());
    guards_.check_slack();
  }

 private:
  static void check(Status status) { require(status == Status::ok, "the device answers its driver"); }

  std::byte* data() { return memory_.bytes.data() + sizeof(DmaDescriptor); }

  Status transfer(DmaDescriptor descriptor) {
    descriptor.host_address = memory_.address + sizeof(descriptor);
    std::memcpy(memory_.bytes.data(), &descriptor, sizeof(descriptor));
    return driver_.transfer(memory_.address, 1, Cycles{1'000'000'000});
  }

  sim::Ipu ipu_{"ipu", small_machine()};
  cosim::TlmBus bus_{"bus", ipu_};
  driver::Driver driver_{bus_};
  TileGuards guards_{ipu_};
  driver::DmaBuffer memory_;
};

Bench& bench() {
  // SystemC elaborates once in a process.
  static auto* only = new Bench;
  return *only;
}

/// An input has each piece unpacked, after its length, or no mutation would get past the checksums.
std::string file_of(std::string_view input) {
  std::string pieces;
  while (input.size() >= sizeof(uint32_t)) {
    const std::string_view piece = input.substr(sizeof(uint32_t), value_at<uint32_t>(input));
    pieces += text_of(checkpoint::compress(bytes_in(piece)));
    input.remove_prefix(sizeof(uint32_t) + piece.size());
  }
  return raw(checkpoint::Preamble{.checksum = XXH3_64bits(pieces.data(), pieces.size())}) + pieces;
}

std::string input_of(std::span<const std::byte> pieces) {
  std::string input;
  while (!pieces.empty()) {
    const auto piece = checkpoint::decompress(checkpoint::take_piece(pieces), most_bytes);
    input += raw(static_cast<uint32_t>(piece.size())) + text_of(piece);
  }
  return input;
}

void run(const std::string& input) {
  static const Machine machine = small_machine();
  const std::string file = input.starts_with("IPUCHKPT") ? input : file_of(input);
  StreamJournal journal;
  bench().restore(checkpoint::parse(bytes_in(file), machine, {0, [&](Archive& archive) { archive(journal); }}));
}

std::vector<std::string> seeds() {
  StreamJournal journal{.items = {{.ring = 1, .bytes = {std::byte{7}}}}};
  const std::string host = text_of(checkpoint::write_piece([&](Archive& archive) {
    checkpoint::archive_machine(archive, small_machine());
    (void)archive.same(uint64_t{0});
    archive(journal);
  }));
  // Each chip's tiles run workers, sync with the chip or the system, and exchange.
  using enum isa::DescriptorKind;
  constexpr uint32_t worker = isa::memory_base + 0x100, list = worker + 4;
  constexpr isa::Pattern data{isa::memory_base + 0x1000, 32};
  std::vector<std::string> inputs;
  for (const isa::Zone zone : {isa::Zone::chip, isa::Zone::system}) {
    std::array<uint32_t, 2 * isa::max_descriptor_words> words{};
    const uint32_t* end = isa::encode({receive, 0, 0, data}, isa::encode({send, 0, 0, data}, words.data()));
    Code code;
    for (int pass = 0; pass < 3; ++pass) {
      code.operands(worker, 0, 6).issue(isa::control_opcode, isa::Control::start);
      code.issue(isa::control_opcode, isa::Control::sync, zone).operands(list, 4 * (end - words.data()), 0);
      code.issue(isa::control_opcode, isa::Control::exchange);
    }
    code.call(isa::SystemCall::exit).bytes.resize(worker - isa::memory_base);
    code.issue(isa::control_opcode, isa::Control::exit).bytes += raw(words);
    for (const int64_t at : {0, 300}) inputs.push_back(input_of(bytes_in(host + bench().save(code.bytes, Cycles{at}))));
  }
  const std::string file = file_of(inputs.front());
  inputs.push_back(file);
  return inputs;
}

/// Most of an input is tile memory. The state that the reader must distrust is near the start or end of a piece.
void mutate(std::string& input, Random& random) {
  std::vector<size_t> borders = {0};
  while (borders.back() + sizeof(uint32_t) < input.size())
    borders.push_back(borders.back() + sizeof(uint32_t) + value_at<uint32_t>(input, borders.back()));
  const size_t border = std::min(borders[random() % borders.size()], input.size());
  const size_t near = random() % 2 == 0 ? border + random() % 1024 : border - std::min<size_t>(border, random() % 1024);
  std::string part = input.substr(std::min(near, input.size()), 16);
  if (part.size() < 16) return;
  mutate_numbers(part, random);
  input.replace(near, part.size(), part);
}

}  // namespace

const Target target{run, seeds, mutate};

}  // namespace ipusim::fuzz
