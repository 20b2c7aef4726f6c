// The translator against the interpreter.

#include <gmock/gmock.h>

#include <fstream>

#include "sim/core/translator/translation.hpp"
#include "spec/machine/reader.hpp"
#include "tests/support/process.hpp"
#include "tests/support/random_code.hpp"
#include "tests/support/twin_tiles.hpp"

namespace ipusim::test {
namespace {

using sim::Translate;

/// No whole number of pages.
constexpr uint32_t memory_bytes = (8 << 10) + 40;

class Translator : public testing::Test {
 protected:
  void SetUp() override {
    if (!sim::Translation::is_possible()) GTEST_SKIP() << "this host has no translator";
  }

  void compare(Translate policy, uint32_t first_seed, uint32_t programs, int64_t longest_budget) {
    TwinTiles twins(machine_, memory_bytes, policy);
    constexpr int64_t stops = 600;
    for (uint32_t seed = first_seed; seed < first_seed + programs; ++seed) {
      std::mt19937 random(seed);
      std::vector<int64_t> budgets(stops);
      for (int64_t& budget : budgets) budget = random() % 2 == 0 ? 1 : 1 + random() % longest_budget;
      ASSERT_EQ(twins.difference(RandomCode(seed, 40 + random() % 860, memory_bytes).image(), budgets), "")
          << "seed " << seed;
    }
    EXPECT_GT(twins.stops_translated, programs * stops / 10);
  }

  Machine machine_ = load_machine("small");
};
using TranslatorLong = Translator;

TEST_F(Translator, AgreesOnStateTrapsAndCycles) { compare(Translate::always, 0, 40, 40); }
TEST_F(TranslatorLong, AgreesOnManyPrograms) { compare(Translate::always, 40, 3000, 40); }
TEST_F(TranslatorLong, AgreesWhenItTakesOverFromTheInterpreter) { compare(Translate::when_hot, 5000, 60, 20'000); }

TEST_F(Translator, NoPageIsWritableAndExecutable) {
  TwinTiles twins(machine_, memory_bytes, Translate::always);
  ASSERT_EQ(twins.difference(RandomCode(1, 100, memory_bytes).image(), std::vector<int64_t>(20, 100)), "");
  ASSERT_GT(twins.stops_translated, 0);
  std::ifstream maps("/proc/self/maps");
  EXPECT_THAT(std::string(std::istreambuf_iterator(maps), {}),
              AllOf(testing::HasSubstr(" r-xp "), Not(testing::HasSubstr(" rwx"))));
}

TEST_F(Translator, HotCodeThatIsOverwrittenIsTranslatedAgain) {
  // The loop adds 1 a million times, is made to add 3, and runs again. 4,000,000 % 251 = 64.
  const std::string program = assemble(R"(
      li a0, 0; li s0, 2
    1: li t0, 1000000
    2: addi a0, a0, 1; addi t0, t0, -1; bnez t0, 2b
      la t1, 2b; lw t2, 3f; sw t2, 0(t1); addi s0, s0, -1; bnez s0, 1b
      li t0, 251; remu a0, a0, t0; addi a0, a0, -64; li a7, 93; ecall
    3: addi a0, a0, 3)");
  const Finished run = ipusim({"exec", program, "--config", "small", "--tiles", "3"});
  EXPECT_EQ(run.status, 0) << run.err;
}

}  // namespace
}  // namespace ipusim::test
