#include "spec/machine/reader.hpp"
#include "support/error.hpp"
#include "tests/fuzz/yaml_text.hpp"

namespace ipusim::fuzz {
namespace {

/// A device gets its machine as YAML, so whatever was accepted must come through that unchanged.
void check_round_trip(const Machine& machine) {
  try {
    const std::string text = to_yaml(machine) + to_yaml(machine.setup);
    const Machine again = parse_machine(text, "again");
    require(to_yaml(again) == to_yaml(machine) && again.setup.faults.size() == machine.setup.faults.size(),
            "a machine reads back as it was written");
  } catch (const InputError& error) {
    require(false, fmt::format("a machine can be read back: {}", error.what()));
  }
}

/// The first line says how the rest comes to the reader.
void run(const std::string& input) {
  if (input.starts_with("#faults\n")) {
    static const Machine pod = load_machine("pod4");
    for (const InjectedFault& fault : parse_faults(input, "input")) {
      fault.check(pod);
      std::ignore = to_yaml(fault);
    }
  } else if (input.starts_with("#set\n")) {
    check_round_trip(load_machine("mk2", std::array{input.substr(5)}));
  } else if (input.starts_with("#carried\n")) {
    check_setup(parse_machine(input, "input"));
  } else {
    static const auto base = scratch_file("base.yaml", "extends: small\nlog.traffic: traffic.log\n");
    check_round_trip(load_machine(scratch_file("input", input)));
  }
}

std::vector<std::string> seeds() {
  std::vector<std::string> texts = {
      "extends: base.yaml\nchips: 2\n", "extends: input\n",
      "firmware: {tile: tile.elf, board: board.elf}\nlog:\n  traffic: a\n  instructions: b\n  tiles: [3, '0:1']\n",
      "#set\nlog.tiles=[1, 2]", "#set\nlog.instructions=run.log"};
  for (const char* fault : {"kind: bit_flip, chip: 0, tile: 1, address: 0x10040, bit: 3, cycle: 100, within: 50",
                            "kind: stuck_bit, event: now", "kind: hung_tile, event: run, after: 2",
                            "kind: link_errors, chip: 0, peer: 1, count: 3", "kind: link_down, chip: 1",
                            "kind: dma_error, event: dma, one_in: 10, seed: 4",
                            "kind: lost_interrupt, event: interrupt", "kind: spurious_interrupt, event: stream",
                            "kind: mailbox_timeout, event: mailbox", "kind: surprise_removal", "kind: any, seed: 1"}) {
    texts.push_back(fmt::format("#faults\n- {{{}}}\n", fault));
    texts.push_back(fmt::format("#set\nfaults={{{}}}", fault));
    texts.push_back(fmt::format("#carried\nchips: 4\nfaults: [{{{}}}]\n", fault));
  }
  for (const MachineKey& key : machine_keys()) {
    texts.push_back(fmt::format("#carried\n{}: {}\n", key.path, key.format(key.most)));
    texts.push_back(fmt::format("#set\n{}={}", key.path, key.format(key.least)));
  }
  return texts;
}

}  // namespace

const Target target{.run = run, .seeds = seeds, .mutate = mutate_yaml, .names_files = true};

}  // namespace ipusim::fuzz
