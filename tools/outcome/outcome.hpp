#pragma once

// How a subcommand ends: its exit status, its line of error, and the one JSON object that --json promises.
// `ipusim` and the programs that it becomes share this.

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <string_view>

#include "support/error.hpp"

namespace ipusim::cli {

using Json = nlohmann::ordered_json;

/// A signal has stopped the subcommand, and it has saved what it had.
class Interrupted : public Error {
 public:
  explicit Interrupted(int number) : Error("interrupted"), signal(number) {}

  int signal;
};

/// Sets the object to print when the subcommand ends. If the subcommand then fails, the object gets an `error` too.
void set_json_result(Json object);

/// Prints the object that --json promises for a process that a signal is about to end. A signal handler may call it.
void print_interrupted_json();

/// Runs a subcommand and returns the process's exit status. An InternalError names `step` as what was being done.
int run_to_the_end(std::string_view step, bool json, const std::function<int()>& subcommand);

}  // namespace ipusim::cli
