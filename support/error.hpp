#pragma once

/// @file
/// The exceptions that ipusim throws. The class of each tells the caller how to go on.

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>
#include <utility>

namespace ipusim {

/// Base of everything that ipusim throws. `what()` names the cause and the place, for a user to read.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// A file, option or argument is wrong. Nothing was run.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The simulated program failed. The device is sound: the next run resets what it must and goes on.
class ApplicationError : public Error {
 public:
  using Error::Error;
};

/// The reset that a failed device needs, for Device::recover.
enum class RecoveryAction { ipu_reset, link_reset, partition_reset, full_reset };

/// Returns the action's name in capitals, such as "IPU_RESET".
std::string_view name_of(RecoveryAction action);

/// The device failed, and works again after `recovery_action()`.
class RecoverableError : public Error {
 public:
  RecoverableError(RecoveryAction action, std::string_view message)
      : Error("{} (recovery: {})", message, name_of(action)), action_(action) {}

  [[nodiscard]] RecoveryAction recovery_action() const { return action_; }

 private:
  RecoveryAction action_;
};

/// The device is gone, or never answered. Only opening another one helps.
class UnrecoverableError : public Error {
 public:
  using Error::Error;
};

/// The system's words for the present `errno`.
std::string errno_text();

}  // namespace ipusim
