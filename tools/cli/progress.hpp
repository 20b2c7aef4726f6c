#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

namespace ipusim::cli {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// One line on standard error that says how far long work is, and vanishes afterwards. Only a terminal gets it.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  template <typename... Args>
  void show(fmt::format_string<Args...> format, Args&&... args) {
    if (!terminal_ || since_shown_.seconds() < pause_seconds) return;
    fmt::print(stderr, "\r{}\x1b[K", fmt::format(format, std::forward<Args>(args)...));
    since_shown_ = {};
    visible_ = true;
  }

  /// Makes way for other output.
  void clear() {
    if (visible_) std::fputs("\r\x1b[K", stderr);
    since_shown_ = {};
    visible_ = false;
  }

 private:
  static constexpr double pause_seconds = 0.25;
  bool terminal_ = ::isatty(STDERR_FILENO) != 0;
  bool visible_ = false;
  Stopwatch since_shown_;
};

}  // namespace ipusim::cli
