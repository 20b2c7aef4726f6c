#pragma once

#include <string>
#include <vector>

namespace ipusim::sweep {

/// The path at which a child finds its `attachment`.
constexpr const char* attachment_path = "/dev/fd/3";

struct ChildResult {
  /// The exit status, or minus the signal that ended it.
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs a program to its end, with no shell and no files on disk. The child gets SIGTERM if this process ends first,
/// however that happens. Any thread may call it. Throws Error if the program cannot be started.
ChildResult run_child(std::vector<std::string> command, std::string attachment);

}  // namespace ipusim::sweep
