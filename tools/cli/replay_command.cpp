#include "tools/cli/replay_command.hpp"

#include "spec/machine/keys.hpp"
#include "support/process.hpp"
#include "tools/cli/target.hpp"

namespace ipusim::cli {
namespace {

struct ReplayCommand {
  std::string recording, random_block, plugin, coverage, vectors, waves;
  int64_t count = 1000;
  uint32_t seed = 0;
  int stall = 0;
  bool data_only = false;
};

int execute(const ReplayCommand& command, const DeviceOptions& options, bool json) {
  if (command.recording.empty() == command.random_block.empty())
    throw InputError("give either a recording or --random BLOCK");
  const Machine machine = Target(options).machine();
  replace_process({beside_this_program("ipusim-replay"), command.recording, command.random_block,
                   to_yaml(machine) + to_yaml(machine.setup), command.plugin, std::to_string(command.count),
                   std::to_string(command.seed), std::to_string(command.stall), command.data_only ? "data" : "",
                   command.coverage, command.vectors, command.waves, json ? "json" : "text"});
}

}  // namespace

void add_replay_command(const AddCommand& add) {
  const auto command = std::make_shared<ReplayCommand>();
  Parser app = add("replay", "Run recorded or random transactions through one block of RTL",
                   [command](const DeviceOptions& options, bool json) { return execute(*command, options, json); });
  app.remove_option("--device");
  app.add_option("recording", command->recording, "A file that rtl.record has written").type_name("FILE");
  app.add_option("--random", command->random_block, "Make up transactions for this block")
      .one_of({"sync", "exchange", "amp", "vector", "core", "streaming_memory"});
  app.add_count("--count", command->count, 1, 1'000'000'000,
                "So many of them, or of programs for a core (default: 1000)")
      .needs("--random");
  app.add_count("--seed", command->seed, 0, std::numeric_limits<uint32_t>::max(), "Of random transactions and stalls");
  app.add_count("--stall", command->stall, 0, 95,
                "Hold back this percentage of valids and readies; implies --data-only");
  app.add_flag("--data-only", command->data_only, "Compare data and order, and not time");
  app.add_option("--plugin", command->plugin, "Test this design and not the shipped one").type_name("PLUGIN.so");
  app.add_option("--coverage", command->coverage, "Write Verilator's line coverage there").type_name("FILE");
  app.add_option("--vectors", command->vectors, "Write vectors.txt and testbench.sv there, for other simulators")
      .type_name("DIR");
  app.add_option("--waves", command->waves, "Write FST waveforms there").type_name("FILE");
}

}  // namespace ipusim::cli
