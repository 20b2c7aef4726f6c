#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <sstream>

#include "tests/tools/command.hpp"

namespace ipusim::test {
namespace {

using testing::HasSubstr;

/// What bash offers for the last of these words.
Words completions(const std::string& typed) {
  const std::string script = R"(source <("$0" completion bash); COMP_WORDS=(ipusim )" + typed +
                             R"(); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _ipusim; echo "${COMPREPLY[@]}")";
  std::istringstream text(Process({"/bin/bash", "-c", script, ipusim_program()}).wait().out);
  return {std::istream_iterator<std::string>(text), {}};
}

TEST(Help, CompletesSubcommandsAndTheirOptions) {
  EXPECT_EQ(completions("re"), (Words{"report", "reset", "replay"}));
  EXPECT_EQ(completions("run model.onnx --ra"), Words{"--random-inputs"});
  EXPECT_EQ(completions("bench --json link --b"), (Words{"--bytes", "--both-ways"}));
  EXPECT_EQ(completions("bench link --con"), Words{"--config"});
  EXPECT_EQ(completions("run ''"), Words{});
}

TEST(HelpLong, EverySubcommandHasAnExampleWhoseOptionsExist) {
  std::vector<Words> paths;
  for (const std::string& name : completions("''")) paths.push_back({name});
  for (const std::string& name : completions("bench ''")) paths.push_back({"bench", name});
  ASSERT_GT(paths.size(), 25);
  for (Words path : paths) {
    const std::string name = fmt::format("{}", fmt::join(path, " "));
    path.emplace_back("--help");
    const std::string help = ipusim(path).out;
    ASSERT_THAT(help, HasSubstr("Example:\n")) << name;
    std::istringstream example(help.substr(help.find("Example:\n")));
    EXPECT_THAT(example.str(), HasSubstr("ipusim " + name + " "));
    for (std::string word; example >> word;) {
      if (name != "bench" && word.starts_with("--")) {
        EXPECT_THAT(completions(name + " --"), testing::Contains(word));
      }
    }
  }
}

}  // namespace
}  // namespace ipusim::test
