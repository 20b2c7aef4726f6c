#pragma once

#include <gmock/gmock.h>

#include "spec/error.hpp"

namespace ipusim::test {

using testing::HasSubstr;

/// Matches text that has all the phrases.
template <typename... Phrases>
auto Says(const Phrases&... phrases) {
  return testing::AllOf(HasSubstr(phrases)...);
}

/// The message of the error that `action` must throw.
template <typename Expected = InputError>
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Expected& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

}  // namespace ipusim::test
