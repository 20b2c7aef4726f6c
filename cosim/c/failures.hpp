#pragma once

#include <string>

#include "support/error.hpp"

namespace ipusim::cosim {

/// What ipusim_cosim_error returns.
inline thread_local std::string last_error;

/// Runs the body of a C function. If that throws, it keeps the message and returns `failure`.
template <typename Result, typename Body>
Result guarded(Result failure, Body body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    last_error = error.what();
    return failure;
  }
}

/// Throws InputError if a caller has passed null, as one does who has not checked an earlier result.
template <typename Value>
Value* given(Value* pointer, const char* name) {
  if (pointer == nullptr) throw InputError("the argument '{}' is null", name);
  return pointer;
}

}  // namespace ipusim::cosim
