#pragma once

#include <unistd.h>

#include <string_view>

#include "support/error.hpp"

namespace ipusim {

/// Remembers the process that made it. `fork` copies an object, but the copy shares the original's sockets and shared
/// memory and has none of its threads, so the copy must neither use those nor tidy them up.
class OwningProcess {
 public:
  [[nodiscard]] bool is_this_one() const { return pid_ == ::getpid(); }

  /// Throws InputError in any other process. `what` names the object.
  void check(std::string_view what) const {
    if (is_this_one()) return;
    throw InputError("{} belongs to process {}, and cannot be used after a fork; make a new one in this process", what,
                     pid_);
  }

 private:
  pid_t pid_ = ::getpid();
};

}  // namespace ipusim
