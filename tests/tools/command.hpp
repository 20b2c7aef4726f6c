#pragma once

// Using the `ipusim` command from tests.

#include <nlohmann/json.hpp>

#include <csignal>

#include "tests/support/errors.hpp"
#include "tests/support/places.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {

/// Runs `ipusim` with --json, and checks its status.
inline nlohmann::json json_of(Words arguments, int status = 0) {
  arguments.emplace_back("--json");
  const Finished run = ipusim(arguments);
  EXPECT_EQ(run.status, status) << run.err;
  return nlohmann::json::parse(run.out);
}

/// Checks that there is one line of error and this status, and returns the line.
inline std::string failure(int status, const Finished& run) {
  EXPECT_EQ(run.status, status) << run.err;
  EXPECT_THAT(run.err, testing::MatchesRegex("error: [^\n]*\n"));
  return run.err;
}

/// `ipusim serve`, ready for connections.
class Served : public Process {
 public:
  explicit Served(const std::string& name, const Words& options = {"--config", "small"})
      : Process(command(scratch(name), options)), socket(scratch(name)) {
    wait_until([this] { return std::filesystem::exists(socket); });
  }

  [[nodiscard]] nlohmann::json info() const { return json_of({"info", "--device", socket, "--tiles"})["devices"][0]; }

  const std::string socket;

 private:
  static Words command(const std::string& path, Words options) {
    options.insert(options.begin(), {ipusim_program(), "serve", "--socket", path});
    return options;
  }
};

}  // namespace ipusim::test
