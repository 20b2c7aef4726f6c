#pragma once

// The one place where an exception of a library, such as that of `map::at`, becomes an error that names a step.

#include <cstdint>
#include <exception>
#include <string_view>

#include "support/error.hpp"

namespace ipusim {

/// Something failed in a way that no check foresaw: a bug in ipusim, or a host that has run out of memory.
class InternalError : public Error {
 public:
  /// `step` completes the phrase "internal error while ...".
  InternalError(std::string_view step, const std::exception& cause);

  /// Every message has this phrase, so that it can be recognised in the output of another process.
  static constexpr std::string_view phrase = "internal error while ";

  /// How many this process has made. Tests use it to notice one that was caught on the way.
  static int64_t count();
};

/// Carries an exception of the user's own code through `during`, which throws the original again.
struct CallbackException {
  std::exception_ptr original;
};

/// Runs `action`. An Error passes as it is, and any other std::exception becomes an InternalError that names `step`.
/// The innermost step is the one that is named.
template <typename Action>
decltype(auto) during(std::string_view step, const Action& action) {
  try {
    return action();
  } catch (const CallbackException& carried) {
    std::rethrow_exception(carried.original);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& cause) {
    std::throw_with_nested(InternalError(step, cause));
  }
}

/// Calls the user's code from inside one `during`, so that what it throws reaches the user unchanged.
template <typename Callback, typename... Arguments>
void call_back(const Callback& callback, const Arguments&... arguments) {
  try {
    callback(arguments...);
  } catch (const std::exception&) {
    throw CallbackException{std::current_exception()};  // NOLINT(bugprone-std-exception-baseclass)
  }
}

}  // namespace ipusim
