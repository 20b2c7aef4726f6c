#include <nlohmann/json.hpp>

#include <algorithm>

#include "runtime/device/bare_program.hpp"
#include "runtime/profile/costs_json.hpp"
#include "tools/cli/checkpoint_request.hpp"
#include "tools/cli/power_warning.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/rtl_report.hpp"
#include "tools/cli/target.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {

int execute(const ExecCommand& command, const DeviceOptions& options, bool json) {
  const Target target(options);
  const ElfFile program = ElfFile::read(command.path);

  Progress progress;
  std::string output;
  BareRun run{command.tiles, Cycles{command.max_cycles}};
  run.progress = [&](const RunCounters& counters) { progress.show("running: {} cycles", counters.total().value); };
  run.output = [&](TileId tile, int file, std::string_view text) {
    if (tile != TileId{0}) return;
    if (json && file == STDOUT_FILENO) {
      output += text;
      return;
    }
    progress.clear();
    std::FILE* stream = file == STDOUT_FILENO ? stdout : stderr;
    std::fwrite(text.data(), 1, text.size(), stream);
    std::fflush(stream);
  };
  CheckpointRequest checkpoints(command.diagnosis);
  run.checkpoints = checkpoints.options();
  const auto device = target.device(1);
  if (command.diagnosis.check) device->set_checking(true);
  const BareResult result = RtlReport::around(*device, json, [&] {
    try {
      return run_bare_program(*device, program, run);
    } catch (const ApplicationError&) {
      if (json) set_json_result({{"output", output}});
      throw;
    }
  });
  progress.clear();

  const Costs costs = costs_of(target.machine(), result.counters);
  warn_of_power(costs);
  if (json) {
    Json object = {{"exit_codes", result.exit_codes},
                   {"output", output},
                   {"instructions", result.counters.instructions},
                   {"cycles", result.counters.total().value},
                   {"wall_seconds", {{"run", result.wall_seconds}}}};
    object.update(costs_as_json(costs));
    set_json_result(RtlReport(*device).added_to(object));
  }
  checkpoints.require_saved(result.counters.total());
  const auto failed = std::ranges::find_if(result.exit_codes, [](int code) { return code != 0; });
  if (failed == result.exit_codes.end()) return 0;
  throw ApplicationError("tile 0:{} exited with status {}", failed - result.exit_codes.begin(), *failed);
}

}  // namespace ipusim::cli
