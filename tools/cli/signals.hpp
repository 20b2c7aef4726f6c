#pragma once

#include <stop_token>

namespace ipusim::cli {

/// Has SIGINT and SIGTERM end the command and its devices, whatever its threads are doing. Call it before starting any.
void stop_on_signals();

/// While this lives, the first such signal only requests a stop, so that the command can save its work. A second one
/// ends the command as usual.
class GracefulStop {
 public:
  GracefulStop();
  GracefulStop(const GracefulStop&) = delete;
  GracefulStop& operator=(const GracefulStop&) = delete;
  ~GracefulStop();

  [[nodiscard]] std::stop_token token() const { return source_.get_token(); }
  /// Throws Interrupted if a signal has come.
  void throw_if_signalled() const;

 private:
  std::stop_source source_;
};

}  // namespace ipusim::cli
