#pragma once

#include <fmt/core.h>

#include <mutex>
#include <set>
#include <string>

namespace ipusim::rtl {

/// Prints a warning on standard error, unless the process has printed one on this topic. Thousands of instances of a
/// design may all have the same to say.
inline void warn_once(const std::string& topic, const std::string& text) {
  static std::mutex mutex;
  static std::set<std::string> topics;
  const std::lock_guard lock(mutex);
  if (topics.insert(topic).second) std::fputs(fmt::format("warning: {}\n", text).c_str(), stderr);
}

}  // namespace ipusim::rtl
