#pragma once

// How a subcommand ends: its exit status, its line of error, and the one JSON object that --json promises.
// `ipusim` and the programs that it becomes share this.

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <optional>

#include "support/internal_error.hpp"
#include "support/owning_process.hpp"

namespace ipusim::cli {

using Json = nlohmann::ordered_json;

/// A signal has stopped the subcommand, and it has saved what it had.
class Interrupted : public Error {
 public:
  explicit Interrupted(int number) : Error("interrupted"), signal(number) {}

  int signal;
};

namespace outcome {

inline std::optional<Json> result;
/// Whoever clears this prints the object: the main thread, or the taker of a signal.
inline std::atomic<bool> json_is_owed = false;
inline const OwningProcess process;

inline int status_of(const Error& error) {
  if (const auto* interrupted = dynamic_cast<const Interrupted*>(&error)) return 128 + interrupted->signal;
  if (dynamic_cast<const ApplicationError*>(&error) != nullptr) return 1;
  return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 3;
}

/// Bytes that are not UTF-8, which a tile can print and a name can hold, become U+FFFD.
inline void print_result() {
  if (result && json_is_owed.exchange(false))
    std::puts(result->dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

}  // namespace outcome

/// The object to print when the subcommand ends. If it then fails, the object gets an `error` too.
inline void set_json_result(Json object) {
  outcome::result = std::move(object);
  outcome::json_is_owed = true;
}

/// For a process that a signal is about to end. A signal handler may call it.
inline void print_interrupted_json() {
  constexpr std::string_view object = "{\n  \"error\": \"interrupted\"\n}\n";
  if (!outcome::process.is_this_one() || !outcome::json_is_owed.exchange(false)) return;
  [[maybe_unused]] const ssize_t written = ::write(STDOUT_FILENO, object.data(), object.size());
}

/// Runs a subcommand and returns the process's exit status. `step` is for an InternalError.
inline int run_to_the_end(std::string_view step, bool json, const std::function<int()>& subcommand) {
  outcome::json_is_owed = json;
  for (const int number : {SIGINT, SIGTERM}) {
    const auto before = std::signal(number, [](int raised) {
      print_interrupted_json();
      std::signal(raised, SIG_DFL);
      std::raise(raised);
    });
    // A shell starts its background jobs with SIGINT ignored.
    if (before == SIG_IGN) std::signal(number, SIG_IGN);
  }
  try {
    const int status = during(step, subcommand);
    outcome::print_result();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw InputError("cannot write to standard output");
    return status;
  } catch (const Error& error) {
    if (!outcome::result) outcome::result = Json::object();
    (*outcome::result)["error"] = error.what();
    outcome::print_result();
    std::fflush(stdout);
    const bool interrupted = dynamic_cast<const Interrupted*>(&error) != nullptr;
    std::fprintf(stderr, "%s%s\n", interrupted ? "" : "error: ", error.what());
    return outcome::status_of(error);
  }
}

}  // namespace ipusim::cli
