#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "support/process.hpp"

namespace ipusim::test {

using Words = std::vector<std::string>;

struct Finished {
  /// The exit status, or minus the signal that ended it.
  int status;
  std::string out;
  std::string err;
};

/// A child process whose output is kept. It is killed if it outlives this object. However it ends, the test fails if
/// it has reported an InternalError.
class Process {
 public:
  explicit Process(Words command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return child_.pid(); }
  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;
  Finished wait();

 private:
  std::string files_;
  ChildProcess child_;
  bool was_waited_for_ = false;
};

/// Runs `ipusim` with these arguments.
Finished ipusim(Words arguments);
std::vector<pid_t> children_of(pid_t pid);
int64_t resident_bytes(pid_t pid);
/// A sanitizer keeps freed memory, so sizes then mean little.
#ifdef __SANITIZE_ADDRESS__
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif
/// Throws if the condition does not come true within a minute.
void wait_until(const std::function<bool()>& condition);

/// Builds assembly, whose first line is the entry, and returns the ELF file's path.
std::string assemble(const std::string& source);
/// Builds C++ for a tile. It has firmware/tile.hpp, `print(value)` for the value's bytes, and must define `int run()`.
std::string compile_for_tile(const std::string& source);

}  // namespace ipusim::test
