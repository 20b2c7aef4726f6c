#pragma once

#include <gmock/gmock.h>

#include "support/internal_error.hpp"

namespace ipusim::test {

using testing::HasSubstr;

/// Matches text that has all the phrases.
template <typename... Phrases>
auto Says(const Phrases&... phrases) {
  return testing::AllOf(HasSubstr(phrases)...);
}

/// Fails any test during which an InternalError was made, even if something caught it as a wider class.
class InternalErrorWatch : public testing::EmptyTestEventListener {
 public:
  /// For a test that provokes them: those so far do not count.
  static void excuse() { excused_ = InternalError::count(); }

  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    EXPECT_EQ(InternalError::count(), excused_) << "there was an InternalError";
    excuse();
  }

 private:
  static inline int64_t excused_ = 0;
};

inline const bool watching_for_internal_errors = [] {
  testing::UnitTest::GetInstance()->listeners().Append(new InternalErrorWatch);
  return true;
}();

/// The message of the error that `action` must throw.
template <typename Expected = InputError>
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Expected& error) {
    // Another process's comes as text.
    EXPECT_THAT(error.what(), testing::Not(HasSubstr(std::string(InternalError::phrase))));
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

}  // namespace ipusim::test
