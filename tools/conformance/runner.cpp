#include "tools/conformance/runner.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "support/process.hpp"
#include "support/sockets.hpp"

namespace ipusim::conformance {
namespace {

using Verdict = Result::Verdict;

/// The wall time that one requirement may take. Only a driver that loops without waiting on the bus, or a run that
/// never ends, comes near it.
constexpr unsigned limit_seconds = 60;

/// Returns the verdict in one byte, followed by its reason.
std::string check(const Requirement& requirement, const DeviceSource& source, const ipusim_driver& driver) {
  std::string report(1, static_cast<char>(Verdict::passed));
  try {
    source([&](const Subject& subject) {
      ::alarm(limit_seconds);
      Rig(subject, driver).check(requirement);
    });
  } catch (const Skipped& skipped) {
    report = static_cast<char>(Verdict::skipped) + std::string(skipped.what());
  } catch (const std::exception& error) {
    report = static_cast<char>(Verdict::failed) + std::string(error.what());
  }
  return report;
}

/// Says why a process ended without a report.
std::string describe_ending(const ProcessEnding& ending) {
  if (ending.signal == 0) return "the process " + ending.describe();
  if (ending.signal == SIGALRM) return fmt::format("it did not end within {} s", limit_seconds);
  return fmt::format("the process crashed: {}", ::strsignal(ending.signal));
}

}  // namespace

Result check_apart(const Requirement& requirement, const DeviceSource& source, const ipusim_driver& driver) {
  const auto began = std::chrono::steady_clock::now();
  auto [reading, writing] = socket_pair("a requirement's result");
  const auto check_and_report = [&, socket = writing.get()] {
    send_text(socket, check(requirement, source, driver));
    std::fflush(stdout);
    return 0;
  };
  // What a driver prints must not end up among the results.
  const ProcessOptions options{.descriptors = {{STDOUT_FILENO, STDERR_FILENO}}, .signal_when_parent_ends = SIGKILL};
  // The copy would otherwise print again whatever is still in the buffer.
  std::fflush(stdout);
  ChildProcess child = ChildProcess::start_copy(check_and_report, options);
  writing = {};
  std::string report;
  while (receive_text(reading.get(), report)) {
  }
  const ProcessEnding ending = child.wait();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  if (report.empty()) return {&requirement, Verdict::failed, describe_ending(ending), seconds};
  return {&requirement, static_cast<Verdict>(report[0]), report.substr(1), seconds};
}

Requirements select_requirements(const std::string& pattern) {
  Requirements all = all_requirements();
  std::erase_if(all, [&](const Requirement& requirement) {
    return ::fnmatch(("*" + pattern + "*").c_str(), requirement.name.c_str(), FNM_CASEFOLD) != 0;
  });
  if (all.empty()) throw InputError("no requirement's name contains '{}'; --list shows them", pattern);
  return all;
}

}  // namespace ipusim::conformance
