#include <nlohmann/json.hpp>

#include "tools/cli/model_source.hpp"
#include "tools/cli/progress.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {

int execute(const CompileCommand& command, const DeviceOptions& options, bool json) {
  const Target target(options);
  const Stopwatch stopwatch;
  std::error_code missing;
  if (std::filesystem::equivalent(command.model.path, command.output, missing)) {
    throw InputError("the output {} is the model itself", command.output);
  }
  if (looks_like_executable(command.model.path)) throw InputError("{} is compiled already", command.model.path);
  std::string listing;
  // If no attempt fits, the first one's listing shows best what the program asks for.
  std::string first_listing;
  compiler::CompileOptions compile_options;
  if (!command.print.empty()) {
    compile_options.observer = [&](std::string_view stage, const std::string& text) {
      if (stage != command.print) return;
      if (first_listing.empty()) first_listing = text;
      listing = text;
    };
  }
  std::shared_ptr<const Executable> executable;
  try {
    executable = ModelSource(command.model).executable(target, compile_options);
  } catch (const InputError&) {
    if (!json) fmt::print("{}", first_listing);
    throw;
  }
  save_executable(*executable, command.output);
  if (json) {
    Json report = {{"tiles_used", executable->tiles_used},
                   {"max_tile_bytes", executable->max_tile_bytes},
                   {"wall_seconds", {{"compile", stopwatch.seconds()}}}};
    if (!command.print.empty()) report["listing"] = listing;
    set_json_result(report);
  } else {
    fmt::print("{}{}: {} tiles, at most {} KiB on one, compiled in {:.2f} s\n", listing, command.output,
               executable->tiles_used, ceil_div(executable->max_tile_bytes, 1024), stopwatch.seconds());
  }
  return 0;
}

}  // namespace ipusim::cli
