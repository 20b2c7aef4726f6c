// The process that `ipusim replay` becomes. It is a program of its own because it links the model's side.

#include <nlohmann/json.hpp>

#include "sim/blocks/pattern.hpp"
#include "sim/chip/barrier.hpp"
#include "sim/chip/exchange_port_model.hpp"
#include "sim/core/lone_tile.hpp"
#include "sim/rtl/axi_instance.hpp"
#include "sim/rtl/block_instance.hpp"
#include "sim/rtl/core_instance.hpp"
#include "sim/units/matrix_model.hpp"
#include "sim/units/vector_model.hpp"
#include "spec/machine/reader.hpp"
#include "support/files.hpp"
#include "tools/outcome/outcome.hpp"
#include "tools/replay/random_accesses.hpp"
#include "tools/replay/random_program.hpp"
#include "tools/replay/random_requests.hpp"

namespace {

using namespace ipusim;
using namespace ipusim::rtl;
using Json = nlohmann::ordered_json;

/// In the order in which tools/cli/replay_command.cpp gives them. An empty one is an option left out.
enum Argument {
  recording_file = 1,
  random_block,
  machine_yaml,
  plugin,
  count,
  seed,
  stall,
  comparison,
  coverage_file,
  vector_folder,
  wave_file,
  format,
  argument_count
};
using Arguments = std::vector<std::string>;

/// Gives a send a tile memory that holds its message.
class Memory {
 public:
  explicit Memory(const Machine& machine) : bytes_(machine.tile.memory) {}

  void serve(const auto& /*request*/) {}
  void serve(ExchangeRequest& request) {
    sim::copy_pattern<true>(request.decoded().pattern, bytes_.data(), request.message.data());
    request.read = [this](uint32_t address, std::span<std::byte> data) {
      if (address < isa::memory_base || address - isa::memory_base + data.size() > bytes_.size()) return false;
      std::copy_n(&bytes_[address - isa::memory_base], data.size(), data.begin());
      return true;
    };
  }

 private:
  std::vector<std::byte> bytes_;
};

Json write_coverage(Design& design, const std::string& path) {
  write_file(path, {});
  design.write_coverage(path);
  int64_t points = 0, reached = 0;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    points += line.starts_with("C ") ? 1 : 0;
    reached += line.starts_with("C ") && !line.ends_with("' 0") ? 1 : 0;
  }
  return {{"points", points}, {"reached", reached}};
}

uint32_t seed_in(const Arguments& arguments) { return static_cast<uint32_t>(std::stoul(arguments[seed])); }

BenchOptions bench_options(const Arguments& arguments) {
  if (!arguments[vector_folder].empty()) make_folder(arguments[vector_folder]);
  if (!arguments[wave_file].empty()) write_file(arguments[wave_file], {});
  return {arguments[wave_file], arguments[vector_folder], std::stoi(arguments[stall]), seed_in(arguments)};
}

/// Has `run` give the block its transactions, and reports how that went.
int conclude(const Arguments& arguments, Instance& block, bool compares_time, const std::function<void()>& run) {
  if (block.source().plugin == nullptr && !(arguments[coverage_file].empty() && arguments[wave_file].empty()))
    throw InputError("the coverage and waves of a design in another simulator are that simulator's to write");
  block.check();
  try {
    run();
    block.finish();
  } catch (const sim::Trap&) {
    // The block keeps the reason.
    if (block.error().empty()) throw;
  }

  const RtlCounts& counts = block.counts();
  Json result = {{"block", block.site().block},
                 {"transactions", counts.transactions},
                 {"clock_cycles", counts.clock_cycles},
                 {"mismatches", counts.mismatches},
                 {"left_to_model", counts.left_to_model}};
  std::string text = fmt::format("{} transactions of {} agree in data{}, in {} clocks\n", counts.transactions,
                                 block.site().block, compares_time ? " and time" : "", counts.clock_cycles);
  if (counts.left_to_model != 0) text += fmt::format("{} more were left to the model\n", counts.left_to_model);
  if (!block.error().empty()) {
    text.clear();
  } else if (!arguments[coverage_file].empty()) {
    const Json& coverage = result["coverage"] = write_coverage(block.design(), arguments[coverage_file]);
    text += fmt::format("{} of {} coverage points were reached\n", coverage["reached"].get<int64_t>(),
                        coverage["points"].get<int64_t>());
  }
  if (arguments[format] == "json") {
    cli::set_json_result(result);
  } else {
    fmt::print("{}", text);
  }
  if (!block.error().empty()) throw ApplicationError("{}", block.error());
  return 0;
}

template <typename Request>
int replay_block(const Arguments& arguments, const Machine& machine, Recording* recording,
                 blocks::MakeModel<Request> make_model) {
  BlockInstance<Request> block(machine, {Request::block}, bench_options(arguments), make_model);
  replay::RandomRequests random(machine, seed_in(arguments));
  const auto model = make_model(machine);
  const auto kind = make_kind<Request>(machine);
  Request request;
  Cycles cycle;
  Response response;
  auto next = [&, left = std::stoll(arguments[count])]() mutable {
    if (recording != nullptr)
      return recording->next([&](const RecordReader& record) { request = kind->read(record); }, cycle, response);
    if (left-- == 0) return false;
    request = {};
    random.fill(request);
    response = model->transact(request);
    return true;
  };
  Memory memory(machine);
  return conclude(arguments, block, machine.setup.rtl.compare == RtlSetup::all, [&] {
    while (next()) {
      memory.serve(request);
      block.compare(request, cycle, response);
    }
  });
}

int replay_axi(const Arguments& arguments, const Machine& machine, Recording* recording, const std::string& name,
               const RtlSetup::Attachment& setup) {
  if (!setup.exists()) throw InputError("name the design with --plugin, or in rtl.{}", name);
  AxiInstance design(machine, setup, {name}, bench_options(arguments));
  return conclude(arguments, design, machine.setup.rtl.compare == RtlSetup::all, [&] {
    AxiTransaction transaction;
    for (Cycles cycle; recording != nullptr && transaction.read(*recording, cycle);) design.compare(transaction, cycle);
    replay::RandomAccesses random(seed_in(arguments));
    for (int64_t left = recording != nullptr ? 0 : std::stoll(arguments[count]); left > 0; --left)
      design.compare(random.next(), {});
  });
}

int replay_programs(const Arguments& arguments, const Machine& machine) {
  if (machine.tile.memory < replay::random_program_bytes)
    throw InputError("random programs need a tile.memory of at least {} bytes", replay::random_program_bytes);
  CoreInstance processor(machine, {"core"}, bench_options(arguments));
  sim::LoneTile tile(machine);
  sim::TileCore& core = tile.core();
  core.attach(processor);
  replay::Dice dice(seed_in(arguments));
  return conclude(arguments, processor, false, [&] {
    for (int64_t left = std::stoll(arguments[count]); left > 0; --left) {
      const std::vector<uint32_t> words = replay::random_program(dice);
      std::ranges::copy(std::as_bytes(std::span(words)),
                        core.memory().writable(isa::memory_base, replay::random_program_bytes));
      core.start(TileAddress{isa::memory_base});
      while (core.take_turn({replay::random_program_bytes}).stop != sim::Stop::exited) continue;
    }
  });
}

/// Puts the options into the machine's setup.
void apply_options(const Arguments& arguments, const std::string& block, RtlSetup& setup) {
  const auto use_plugin = [&](auto& design) {
    if (arguments[plugin].empty()) return;
    design.plugin = arguments[plugin];
    design.bridge.clear();
  };
  if (const size_t number = block_number(block); number < replaceable_blocks.size()) {
    RtlSetup::Block& design = setup.*replaceable_blocks[number].setup;
    design.mode = RtlSetup::lockstep;
    use_plugin(design);
  } else {
    use_plugin(block == "peripheral" ? setup.peripheral : setup.streaming_memory);
  }
  // No model says how long a memory on AXI takes.
  if (arguments[comparison] == "data" || arguments[stall] != "0" || arguments[random_block] == "streaming_memory")
    setup.compare = RtlSetup::data;
  setup.record.clear();
}

int run(const Arguments& arguments) {
  std::optional<Recording> file;
  Recording* recording = arguments[recording_file].empty() ? nullptr : &file.emplace(arguments[recording_file]);
  const std::string& block = file ? file->block() : arguments[random_block];
  Machine machine = parse_machine(arguments[machine_yaml], "the machine");
  if (file) machine.setup = std::exchange(machine, file->machine()).setup;
  RtlSetup& setup = machine.setup.rtl;
  apply_options(arguments, block, setup);
  if (block == SyncRequest::block) return replay_block(arguments, machine, recording, sim::make_sync_model);
  if (block == ExchangeRequest::block)
    return replay_block(arguments, machine, recording, sim::make_exchange_port_model);
  if (block == AmpRequest::block) return replay_block(arguments, machine, recording, sim::make_matrix_model);
  if (block == VectorRequest::block) return replay_block(arguments, machine, recording, sim::make_vector_model);
  if (block == "peripheral") return replay_axi(arguments, machine, recording, block, setup.peripheral);
  if (block == "streaming_memory") return replay_axi(arguments, machine, recording, block, setup.streaming_memory);
  if (block == "core" && !file) return replay_programs(arguments, machine);
  throw InputError("{}:1: there is no block '{}'", arguments[recording_file], block);
}

}  // namespace

int main(int argc, char** argv) {
  const bool json = argc == argument_count && std::string_view(argv[format]) == "json";
  return cli::run_to_the_end("running 'ipusim replay'", json, [&] {
    if (argc != argument_count) throw InputError("use 'ipusim replay' instead");
    return run({argv, argv + argc});
  });
}
