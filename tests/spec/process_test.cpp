// The one launcher of processes.

#include "support/process.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <regex>
#include <sstream>
#include <thread>

#include "support/sockets.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/places.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

namespace fs = std::filesystem;
using Group = ProcessOptions::Group;

Words shell(const std::string& script) { return {"/bin/sh", "-c", script}; }

ChildProcess sleeper(const ProcessOptions& options = {}) { return ChildProcess::start({"/bin/sleep", "600"}, options); }

std::string read_to_end(const FileDescriptor& socket) {
  std::string text;
  while (receive_text(socket.get(), text)) {
  }
  return text;
}

std::string output_of(const Words& command, ProcessOptions options = {}) {
  auto [ours, theirs] = socket_pair("a test");
  options.descriptors.push_back({STDOUT_FILENO, theirs.get()});
  ChildProcess child = ChildProcess::start(command, options);
  theirs = {};
  std::string text = read_to_end(ours);
  EXPECT_EQ(child.wait().code(), 0);
  return text;
}

std::string refusal_of(const Words& command, const ProcessOptions& options = {}) {
  return error_of<StartError>([&] { ChildProcess::start(command, options); });
}

/// Runs a check in a copy of this process, where it may change limits, signals and the environment.
void expect_in_a_copy(const std::function<void()>& check) {
  std::fflush(stdout);
  const auto body = [&] {
    check();
    std::fflush(stdout);
    return testing::Test::HasFailure() ? 1 : 0;
  };
  EXPECT_EQ(ChildProcess::start_copy(body).wait().code(), 0);
}

bool has_a_child() { return ::waitpid(-1, nullptr, WNOHANG) != -1; }

TEST(ChildProcess, SaysHowItEnded) {
  ChildProcess child = ChildProcess::start(shell("exit 3"));
  EXPECT_EQ(child.wait().describe(), "exited with status 3");
  EXPECT_EQ(child.stop(SIGKILL).code(), 3);
  const ProcessEnding killed = sleeper().stop(SIGTERM);
  EXPECT_EQ(killed.code(), -SIGTERM);
  EXPECT_THAT(killed.describe(), Says("was killed by signal 15"));
}

TEST(ChildProcess, PassesArgumentsWithNoShell) {
  EXPECT_EQ(output_of({"/usr/bin/printf", "[%s]", "a b", "", "$HOME"}), "[a b][][$HOME]");
}

TEST(ChildProcess, EndsWithItsObjectUnlessReleased) {
  expect_in_a_copy([] {
    {
      ChildProcess child = sleeper();
      child.wait_at_most(10);
      EXPECT_FALSE(child.has_ended());
    }
    EXPECT_FALSE(has_a_child());
    const pid_t released = sleeper().release();
    EXPECT_EQ(::waitpid(released, nullptr, WNOHANG), 0);
    ::kill(released, SIGKILL);
    ::waitpid(released, nullptr, 0);
  });
}

TEST(ChildProcess, AnEmptyObjectTouchesNoOtherChild) {
  ChildProcess child = sleeper();
  EXPECT_FALSE(ChildProcess().stop(SIGKILL).is_known);
  EXPECT_FALSE(child.has_ended());
}

TEST(ChildProcess, ACopyOfItsObjectLeavesItAlone) {
  ChildProcess child = sleeper();
  expect_in_a_copy([&] { child = {}; });
  EXPECT_EQ(child.stop(SIGTERM).signal, SIGTERM);
}

TEST(ChildProcess, DescriptorsMayTradeNumbers) {
  auto [first, first_end] = socket_pair("a test");
  auto [second, second_end] = socket_pair("a test");
  const int a = first_end.get();
  const int b = second_end.get();
  const auto body = [&] { return send_text(a, "a") && send_text(b, "b") ? 0 : 1; };
  EXPECT_EQ(ChildProcess::start_copy(body, {.descriptors = {{a, b}, {b, a}}}).wait().code(), 0);
  first_end = {};
  second_end = {};
  EXPECT_EQ(read_to_end(first), "b");
  EXPECT_EQ(read_to_end(second), "a");
}

TEST(ChildProcess, InheritsOrClosesOtherDescriptors) {
  const FileDescriptor file(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  const FileDescriptor inheritable(::fcntl(file.get(), F_DUPFD, 100));
  const auto has = [](int number, const ProcessOptions& options) {
    return ChildProcess::start(shell(fmt::format("test -e /proc/self/fd/{}", number)), options).wait().code() == 0;
  };
  EXPECT_TRUE(has(inheritable.get(), {}));
  EXPECT_FALSE(has(inheritable.get(), {.close_higher_descriptors = true}));
  EXPECT_TRUE(has(STDERR_FILENO, {.close_higher_descriptors = true}));
  EXPECT_FALSE(has(file.get(), {}));
  EXPECT_TRUE(has(file.get(), {.descriptors = {{file.get(), file.get()}}, .close_higher_descriptors = true}));
}

TEST(ChildProcess, JoinsTheGroupThatIsAskedFor) {
  EXPECT_EQ(::getpgid(sleeper().pid()), ::getpgid(0));
  const ChildProcess grouped = sleeper({.group = Group::own});
  EXPECT_EQ(::getpgid(grouped.pid()), grouped.pid());
  EXPECT_EQ(::getsid(grouped.pid()), ::getsid(0));
  const ChildProcess leader = sleeper({.group = Group::own_session});
  EXPECT_EQ(::getsid(leader.pid()), leader.pid());
}

TEST(ChildProcess, KeepsOrClearsBlockedSignalsAndLeavesTheParents) {
  expect_in_a_copy([] {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    std::signal(SIGHUP, SIG_IGN);
    const auto killer = [](const ProcessOptions& options) {
      ChildProcess child = sleeper(options);
      // Pending signals arrive lowest first, so SIGTERM is the killer only if the other two have no effect.
      for (const int number : {SIGHUP, SIGUSR1}) ::kill(child.pid(), number);
      return child.stop(SIGTERM).signal;
    };
    EXPECT_EQ(killer({}), SIGTERM);
    EXPECT_EQ(killer({.unblock_signals = true}), SIGUSR1);
    ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    EXPECT_EQ(sigismember(&mask, SIGUSR1), 1);
    EXPECT_EQ(sigismember(&mask, SIGTERM), 0);
  });
}

TEST(ChildProcess, GetsItsSignalWhenTheParentEnds) {
  ChildProcess tied;
  ChildProcess untied;
  std::thread([&] {
    tied = sleeper({.signal_when_parent_ends = SIGUSR2});
    untied = sleeper();
  }).join();
  tied.wait_at_most(60'000);
  EXPECT_EQ(tied.stop(SIGKILL).signal, SIGUSR2);
  EXPECT_FALSE(untied.has_ended());
}

TEST(ChildProcess, StartsInTheFolderThatIsAskedFor) {
  make_folder(scratch("folder"));
  EXPECT_EQ(output_of({"/bin/pwd", "-P"}, {.folder = scratch("folder")}),
            fs::canonical(scratch("folder")).string() + "\n");
}

TEST(ChildProcess, SearchesThePathOnlyIfAsked) {
  for (const char* folder : {"denied", "allowed"}) make_folder(scratch(folder));
  scratch_file("denied/greet", "");
  fs::permissions(scratch_file("allowed/greet", "#!/bin/sh\necho hello"), fs::perms::owner_all);
  expect_in_a_copy([] {
    ::setenv("PATH", fmt::format("{}:{}:{}", scratch("none"), scratch("denied"), scratch("allowed")).c_str(), 1);
    EXPECT_EQ(output_of({"greet"}, {.search_path = true}), "hello\n");
    EXPECT_THAT(refusal_of({"greet"}), Says("No such file"));
    ::setenv("PATH", fmt::format("{}:{}", scratch("denied"), scratch("none")).c_str(), 1);
    EXPECT_THAT(refusal_of({"greet"}, {.search_path = true}), Says("Permission denied"));
  });
}

TEST(ChildProcess, SaysWhyItCannotStartAndLeavesNoChild) {
  const std::string text = scratch_file("text", "echo not a program");
  expect_in_a_copy([&] {
    EXPECT_THAT(refusal_of({scratch("missing")}), Says("cannot start the program", "missing", "No such file"));
    EXPECT_THAT(refusal_of({text}), Says("Permission denied"));
    fs::permissions(text, fs::perms::owner_all);
    EXPECT_THAT(refusal_of({text}, {.search_path = true}), Says("Exec format error"));
    EXPECT_THAT(refusal_of({"/bin/true"}, {.folder = text}), Says("Not a directory"));
    EXPECT_THAT(refusal_of({"/bin/true"}, {.descriptors = {{3, -1}}}), Says("Bad file descriptor"));
    // The copy of the first source would take the number of the second, which is not open.
    EXPECT_THAT(refusal_of({"/bin/true"}, {.descriptors = {{198, STDERR_FILENO}, {199, 200}}}), Says("Bad file"));
    EXPECT_THAT(error_of<StartError>([] { replace_process({scratch("missing")}); }), Says("No such file"));
    EXPECT_FALSE(has_a_child());
  });
}

TEST(ChildProcess, KnowsWhenTheSystemHasTakenItsStatus) {
  expect_in_a_copy([] {
    std::signal(SIGCHLD, SIG_IGN);
    EXPECT_FALSE(ChildProcess::start(shell("exit 3")).wait().is_known);
  });
}

TEST(ChildProcess, StartsFromManyThreadsAndWithoutAFork) {
  static std::atomic<int> forks = 0;
  ::pthread_atfork([] { ++forks; }, nullptr, nullptr);
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([thread] {
        for (int i = 0; i < 10; ++i) {
          const std::string word = fmt::format("{}-{}", thread, i);
          EXPECT_EQ(output_of({"/bin/echo", word}), word + "\n");
          EXPECT_THAT(refusal_of({"/dev/null/" + word}), Says(word, "Not a directory"));
        }
      });
    }
  }
  EXPECT_EQ(forks, 0);
}

TEST(ChildProcess, ACopyNeverReturnsToItsCaller) {
  EXPECT_EQ(ChildProcess::start_copy([] { return 5; }).wait().code(), 5);
  EXPECT_EQ(ChildProcess::start_copy([] { return 0; }, {.folder = scratch("missing")}).wait().code(), 127);
  const auto throws = []() -> int {
    const rlimit no_core_file{};
    ::setrlimit(RLIMIT_CORE, &no_core_file);
    throw Error("on purpose");
  };
  EXPECT_EQ(ChildProcess::start_copy(throws).wait().signal, SIGABRT);
}

/// The lines of C or C++ that call a function that makes a process or executes a program, or include a library for it.
Words launches_in(const fs::path& file) {
  static const std::regex launch(
      R"(\b(v?fork|_Fork|forkpty|daemon|posix_spawnp?|f?exec[lv]p?e?|execveat|popen)\s*\(|)"
      R"((^|[^\w.>:]|std::|\W::)(system|clone)\s*\(\s*[^)\s]|\bSYS_(v?fork|clone|exec)|<(spawn\.h|boost/process))");
  Words found;
  std::istringstream lines(content_of(file));
  for (std::string line; std::getline(lines, line);) {
    line.resize(std::min(line.size(), line.find("//")));
    // The regular expression is slow, so it sees only the lines that may match.
    const auto has = [&](const char* word) { return line.find(word) != std::string::npos; };
    const std::array hints = {"ork", "daemon", "spawn", "exec", "popen", "system", "clone", "boost/process"};
    if (std::ranges::any_of(hints, has) && std::regex_search(line, launch)) found.push_back(line);
  }
  return found;
}

TEST(ChildProcess, NothingElseInTheProductStartsAProcess) {
  const fs::path launcher = source_folder() / "support/process.cpp";
  EXPECT_THAT(launches_in(launcher), testing::IsSupersetOf({Says("::vfork("), Says("::fork("), Says("::execv(")}));
  for (const char* layer : {"support", "spec", "firmware", "sim", "driver", "runtime", "compiler", "cosim", "tools",
                            "python", "tests/support"}) {
    for (const auto& entry : fs::recursive_directory_iterator(source_folder() / layer)) {
      const fs::path& file = entry.path();
      const fs::path kind = file.extension();
      if (file == launcher || (kind != ".cpp" && kind != ".hpp" && kind != ".c" && kind != ".h")) continue;
      EXPECT_THAT(launches_in(file), testing::IsEmpty()) << file << " must use support/process.hpp";
    }
  }
}

}  // namespace
}  // namespace ipusim::test
