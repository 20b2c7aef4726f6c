#include "support/internal_error.hpp"

#include <gtest/gtest-spi.h>

#include <filesystem>
#include <map>

#include "tests/support/errors.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

std::string internal_error_of(const std::function<void()>& action) {
  try {
    during("taking the outer step", [&] { during("taking the inner step", action); });
  } catch (const InternalError& error) {
    InternalErrorWatch::excuse();
    return error.what();
  }
  return "";
}

void look_up_nothing() { (void)std::map<int, int>().at(1); }

TEST(InternalErrors, NameTheInnermostStepAndTheCause) {
  EXPECT_THAT(internal_error_of(look_up_nothing), testing::StartsWith("internal error while taking the inner step: "));
  EXPECT_THAT(internal_error_of([] { throw std::bad_alloc(); }), Says("inner step: the host is out of memory"));
  EXPECT_THAT(internal_error_of([] { (void)std::filesystem::file_size("/no/such"); }), Says("inner step", "/no/such"));
}

TEST(InternalErrors, LeaveIpusimsErrorsAndThoseOfCallbacksAlone) {
  EXPECT_EQ(error_of([] { during("reading", [] { throw InputError("bad"); }); }), "bad");
  EXPECT_THROW(during("running", [] { call_back(look_up_nothing); }), std::out_of_range);
}

TEST(InternalErrors, FailATestThatExpectsAnyError) {
  EXPECT_NONFATAL_FAILURE(error_of<Error>([] { during("reading", look_up_nothing); }), "internal error while reading");
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  EXPECT_NONFATAL_FAILURE(InternalErrorWatch().OnTestEnd(test), "there was an InternalError");
}

TEST(InternalErrors, FailATestWhoseProcessReportsOneEvenInTheBackground) {
  const Words reporting = {"sh", "-c", fmt::format("echo '{}serving' >&2", InternalError::phrase)};
  EXPECT_NONFATAL_FAILURE(Process(reporting).wait(), "while serving");
  const auto leave_it = [&] {
    const Process process(reporting);
    wait_until([&] { return !process.err().empty(); });
  };
  EXPECT_NONFATAL_FAILURE(leave_it(), "while serving");
}

}  // namespace
}  // namespace ipusim::test
