#include "tests/support/process.hpp"

#include <fcntl.h>

#include <csignal>
#include <fstream>
#include <iterator>
#include <thread>

#include "tests/support/errors.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

std::string fresh_name() {
  static int count = 0;
  return fmt::format("file{}", count++);
}

std::string build(const std::string& extension, const std::string& source) {
  const std::string path = scratch_file(fresh_name() + extension, source);
  const Finished built = Process({tile_compiler(), "--target=riscv32", "-march=rv32imf_zfh", "-mabi=ilp32f",
                                  "-mno-relax", "-std=c++20", "-O2", "-g", "-ffreestanding", "-nostdlib",
                                  "-fuse-ld=lld", "-fno-exceptions", "-I", source_folder(), path, "-o", path + ".elf"})
                             .wait();
  if (built.status != 0) throw Error("{}", built.err);
  return path + ".elf";
}

void expect_no_internal_error(const std::string& output) {
  if (output.find(InternalError::phrase) != std::string::npos) ADD_FAILURE() << output;
}

}  // namespace

Process::Process(Words command) : files_(scratch(fresh_name())) {
  const auto create = [&](const char* extension) {
    return FileDescriptor(::open((files_ + extension).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  };
  const FileDescriptor output = create(".out");
  const FileDescriptor errors = create(".err");
  child_ = ChildProcess::start(
      std::move(command),
      {.descriptors = {{STDOUT_FILENO, output.get()}, {STDERR_FILENO, errors.get()}}, .search_path = true});
}

Process::~Process() {
  if (was_waited_for_) return;
  child_.stop(SIGKILL);
  expect_no_internal_error(out() + err());
}

std::string Process::out() const { return content_of(files_ + ".out"); }

std::string Process::err() const { return content_of(files_ + ".err"); }

Finished Process::wait() {
  was_waited_for_ = true;
  Finished finished{child_.wait().code(), out(), err()};
  expect_no_internal_error(finished.out + finished.err);
  return finished;
}

Finished ipusim(Words arguments) {
  arguments.insert(arguments.begin(), ipusim_program());
  return Process(std::move(arguments)).wait();
}

std::vector<pid_t> children_of(pid_t pid) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string line;
    std::getline(std::ifstream(entry.path() / "stat"), line);
    // The parent follows the name, in brackets, and a letter for the state.
    const size_t name_end = line.rfind(')');
    if (name_end != std::string::npos && std::stoi(line.substr(name_end + 3)) == pid)
      children.push_back(std::stoi(line));
  }
  return children;
}

int64_t resident_bytes(pid_t pid) {
  int64_t pages = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid)) >> pages >> pages;
  return pages * ::getpagesize();
}

void wait_until(const std::function<bool()>& condition) {
  for (int tries = 0; !condition(); ++tries) {
    if (tries == 60'000) throw Error("waited in vain");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::string assemble(const std::string& source) { return build(".s", ".globl _start\n_start:\n" + source + "\n"); }

std::string compile_for_tile(const std::string& source) {
  return build(".cpp", R"cpp(
#include "firmware/memory.cpp"
#include "firmware/tile.hpp"
#include "spec/isa/exchange.hpp"
                             using namespace ipusim;
                             void system_call(uint32_t number, uint32_t a, uint32_t b, uint32_t c) {
                               asm volatile("mv a7, %0; mv a0, %1; mv a1, %2; mv a2, %3; ecall"
                                            :
                                            : "r"(number), "r"(a), "r"(b), "r"(c)
                                            : "a0", "a1", "a2", "a7", "memory");
                             }
                             void print(const auto& value) { system_call(64, 1, tile::address_of(&value), sizeof(value)); }
                             int run();
                             extern "C" void _start() { system_call(93, run(), 0, 0); }
                           )cpp" +
                           source);
}

}  // namespace ipusim::test
