// The process that `ipusim replay` becomes. It is a program of its own because it links the model's side.

#include <nlohmann/json.hpp>

#include "sim/blocks/pattern.hpp"
#include "sim/chip/barrier.hpp"
#include "sim/chip/exchange_port_model.hpp"
#include "sim/rtl/block_instance.hpp"
#include "sim/units/matrix_model.hpp"
#include "spec/machine/reader.hpp"
#include "support/files.hpp"
#include "tools/outcome/outcome.hpp"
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

BenchOptions bench_options(const Arguments& arguments) {
  if (!arguments[vector_folder].empty()) make_folder(arguments[vector_folder]);
  if (!arguments[wave_file].empty()) write_file(arguments[wave_file], {});
  return {arguments[wave_file], arguments[vector_folder], std::stoi(arguments[stall]),
          static_cast<uint32_t>(std::stoul(arguments[seed]))};
}

template <typename Request>
int replay(const Arguments& arguments, Machine machine, Recording* recording, blocks::MakeModel<Request> make_model) {
  RtlSetup& setup = machine.setup.rtl;
  if (!arguments[plugin].empty())
    (setup.*replaceable_blocks[block_number(Request::block)].setup).plugin = arguments[plugin];
  if (arguments[comparison] == "data" || arguments[stall] != "0") setup.compare = RtlSetup::data;
  setup.record.clear();
  BlockInstance<Request> block(machine, {Request::block}, bench_options(arguments), make_model);
  block.check();

  ipusim::replay::RandomRequests random(machine, std::stoul(arguments[seed]));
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
  try {
    while (next()) {
      memory.serve(request);
      block.compare(request, cycle, response);
    }
    block.finish();
  } catch (const sim::Trap&) {
    // The block keeps the reason.
  }

  const RtlCounts& counts = block.counts();
  Json result = {{"block", Request::block},
                 {"transactions", counts.transactions},
                 {"clock_cycles", counts.clock_cycles},
                 {"mismatches", counts.mismatches},
                 {"left_to_model", counts.left_to_model}};
  std::string text =
      fmt::format("{} transactions of {} agree in data{}, in {} clocks\n", counts.transactions, Request::block,
                  setup.compare == RtlSetup::data ? "" : " and time", counts.clock_cycles);
  if (counts.left_to_model != 0)
    text += fmt::format("{} more were left out, as the design does not know their forms\n", counts.left_to_model);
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

int run(const Arguments& arguments) {
  std::optional<Recording> file;
  Recording* recording = arguments[recording_file].empty() ? nullptr : &file.emplace(arguments[recording_file]);
  const std::string& block = file ? file->block() : arguments[random_block];
  Machine machine = parse_machine(arguments[machine_yaml], "the machine");
  if (file) machine.setup = std::exchange(machine, file->machine()).setup;
  if (block == SyncRequest::block) return replay(arguments, machine, recording, sim::make_sync_model);
  if (block == ExchangeRequest::block) return replay(arguments, machine, recording, sim::make_exchange_port_model);
  if (block == AmpRequest::block) return replay(arguments, machine, recording, sim::make_matrix_model);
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
