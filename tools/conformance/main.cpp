// The conformance suite's process, which `ipusim conformance` becomes. It is a program of its own because it links
// SystemC.

#include <nlohmann/json.hpp>
#include <tbb/global_control.h>

#include <systemc>

#include "spec/machine/reader.hpp"
#include "support/files.hpp"
#include "tools/conformance/device_sources.hpp"
#include "tools/conformance/drivers.hpp"
#include "tools/conformance/results.hpp"
#include "tools/outcome/outcome.hpp"

namespace {

using namespace ipusim;
using namespace ipusim::conformance;
using enum Result::Verdict;

/// In the order in which tools/cli/conformance_command.cpp gives them. An empty one is an option left out.
enum Argument { transport = 1, device, machine_yaml, threads, filter, driver_file, junit_file, format, argument_count };

void list(const Requirements& requirements, bool json) {
  auto rows = nlohmann::ordered_json::array();
  for (const Requirement& requirement : requirements) {
    rows.push_back({{"name", requirement.name}, {"section", requirement.section}});
    if (!requirement.rule.empty()) rows.back()["rule"] = requirement.rule;
    if (!json) fmt::print("{:<64}docs/{}\n", requirement.name, requirement.section);
  }
  if (json) cli::set_json_result({{"requirements", rows}});
}

void write_junit(const std::string& path, std::span<const Result> results) {
  const std::string text = as_junit(results);
  if (!path.empty()) write_file(path, std::array{std::as_bytes(std::span(text))});
}

int run(const std::vector<std::string>& arguments) {
  const bool json = arguments[format] == "json";
  const Requirements requirements = select_requirements(arguments[filter]);
  if (arguments[transport] == "list") {
    list(requirements, json);
    return 0;
  }
  const ipusim_driver& driver =
      arguments[driver_file].empty() ? built_in_driver() : load_driver(arguments[driver_file]);
  const int thread_count = std::stoi(arguments[threads]);
  const auto machine = [&] { return parse_machine(arguments[machine_yaml], arguments[device]); };
  const DeviceSource source = arguments[transport] == "shared" ? shared_source(arguments[device])
                              : arguments[transport] == "tlm"  ? in_process_source(machine())
                                                               : private_source(machine(), thread_count);
  std::optional<tbb::global_control> limit;
  if (thread_count > 0) limit.emplace(tbb::global_control::max_allowed_parallelism, thread_count);

  std::vector<Result> results;
  for (const Requirement& requirement : requirements) {
    results.push_back(check_apart(requirement, source, driver));
    if (!json && same_failure(results, results.back()) == nullptr) fmt::print("{}", as_line(results.back()));
  }
  const size_t failures = count_of(results, failed);
  if (json) {
    cli::set_json_result(cli::Json::parse(as_json(results)));
  } else {
    fmt::print("{}{} passed, {} failed, {} skipped\n", repeats_as_text(results), count_of(results, passed), failures,
               count_of(results, skipped));
  }
  write_junit(arguments[junit_file], results);
  if (failures > 0) throw ApplicationError("{} of {} requirements failed", failures, results.size());
  return 0;
}

}  // namespace

int sc_main(int argc, char** argv) {
  const bool json = argc == argument_count && std::string_view(argv[format]) == "json";
  return cli::run_to_the_end("running 'ipusim conformance'", json, [&] {
    if (argc != argument_count) throw InputError("use 'ipusim conformance' instead");
    return run({argv, argv + argc});
  });
}

int main(int argc, char** argv) {
  ::setenv("SYSTEMC_DISABLE_COPYRIGHT_MESSAGE", "1", 1);
  return sc_core::sc_elab_and_sim(argc, argv);
}
