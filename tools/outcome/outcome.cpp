#include "tools/outcome/outcome.hpp"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <optional>

#include "support/internal_error.hpp"
#include "support/owning_process.hpp"

namespace ipusim::cli {
namespace {

std::optional<Json> result;
/// Whichever clears this prints the object, so that the main thread and a signal handler never both do.
std::atomic<bool> json_is_owed = false;
const OwningProcess process;

/// docs/command.md has the table of exit statuses.
int status_of(const Error& error) {
  if (const auto* interrupted = dynamic_cast<const Interrupted*>(&error)) return 128 + interrupted->signal;
  if (dynamic_cast<const ApplicationError*>(&error) != nullptr) return 1;
  return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 3;
}

/// Bytes that are not UTF-8, which a tile can print and a name can hold, become U+FFFD.
void print_result() {
  if (result && json_is_owed.exchange(false))
    std::puts(result->dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

}  // namespace

void set_json_result(Json object) {
  result = std::move(object);
  json_is_owed = true;
}

void print_interrupted_json() {
  constexpr std::string_view object = "{\n  \"error\": \"interrupted\"\n}\n";
  if (!process.is_this_one() || !json_is_owed.exchange(false)) return;
  [[maybe_unused]] const ssize_t written = ::write(STDOUT_FILENO, object.data(), object.size());
}

int run_to_the_end(std::string_view step, bool json, const std::function<int()>& subcommand) {
  json_is_owed = json;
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
    print_result();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw InputError("cannot write to standard output");
    return status;
  } catch (const Error& error) {
    if (!result) result = Json::object();
    (*result)["error"] = error.what();
    print_result();
    std::fflush(stdout);
    const bool interrupted = dynamic_cast<const Interrupted*>(&error) != nullptr;
    std::fprintf(stderr, "%s%s\n", interrupted ? "" : "error: ", error.what());
    return status_of(error);
  }
}

}  // namespace ipusim::cli
