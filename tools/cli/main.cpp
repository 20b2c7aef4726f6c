#include <algorithm>
#include <vector>

#include "tools/cli/arguments.hpp"
#include "tools/cli/signals.hpp"
#include "tools/outcome/outcome.hpp"

namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// The ranks of a job share one standard output, which is rank 0's to write.
bool speaks_for_its_job() {
  const std::string_view rank = variable("OMPI_COMM_WORLD_RANK");
  return rank.empty() || rank == "0" || variable("IPUSIM_MPI") == "0";
}

}  // namespace

int main(int argc, char** argv) {
  using namespace ipusim::cli;
  // Arguments that cannot be parsed are a failure too, so this does not ask the parser.
  const std::vector<std::string_view> words(argv, argv + argc);
  const bool json = std::ranges::count(words, "--json") > 0 && speaks_for_its_job();
  return run_to_the_end(fmt::format("running 'ipusim {}'", argc > 1 ? words[1] : ""), json, [&] {
    stop_on_signals();
    return dispatch(argc, argv);
  });
}
