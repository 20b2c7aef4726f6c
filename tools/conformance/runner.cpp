#include "tools/conformance/runner.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "spec/management.hpp"

namespace ipusim::conformance {
namespace {

using Verdict = Result::Verdict;

/// Of wall time. Only a driver that loops without waiting on the bus, or a run that never ends, comes near it.
constexpr unsigned limit_seconds = 60;

[[noreturn]] void check_and_exit(const Requirement& requirement, const DeviceSource& source,
                                 const ipusim_driver& driver, int socket) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // What a driver prints must not end up among the results.
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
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
  management::send_text(socket, report);
  std::fflush(stdout);
  ::_exit(0);
}

std::string describe_ending(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("the process exited with status {}", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGALRM) return fmt::format("it did not end within {} s", limit_seconds);
  return fmt::format("the process crashed: {}", ::strsignal(WTERMSIG(status)));
}

}  // namespace

Result check_apart(const Requirement& requirement, const DeviceSource& source, const ipusim_driver& driver) {
  const auto began = std::chrono::steady_clock::now();
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error("cannot make a socket: {}", errno_text());
  const FileDescriptor reading(ends[0]);
  FileDescriptor writing(ends[1]);
  std::fflush(stdout);
  const pid_t child = ::fork();
  if (child < 0) throw Error("cannot start a process: {}", errno_text());
  if (child == 0) check_and_exit(requirement, source, driver, writing.get());
  writing = {};
  std::string report;
  while (management::receive_text(reading.get(), report)) {
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  if (report.empty()) return {&requirement, Verdict::failed, describe_ending(status), seconds};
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
