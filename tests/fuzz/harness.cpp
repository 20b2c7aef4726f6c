#include "tests/fuzz/harness.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdarg>

#include "spec/units.hpp"
#include "support/files.hpp"
#include "support/internal_error.hpp"

extern "C" {
void __asan_poison_memory_region(const volatile void* start, size_t bytes);
void __asan_unpoison_memory_region(const volatile void* start, size_t bytes);
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
// The linker sends the product's calls of these to the __wrap_ functions below.
int __real_open(const char* path, int flags, ...);
void* __real_mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset);
int __real_munmap(void* address, size_t bytes);
}

namespace ipusim::fuzz {
namespace {

namespace fs = std::filesystem;

/// No 32-bit offset from a mapping reaches another.
constexpr size_t moat_bytes = size_t{4} << 30;

bool running_input = false;

struct ScratchFolder {
  std::string path = fs::absolute(fs::temp_directory_path() / "ipusim-fuzz-XXXXXX").lexically_normal();

  ScratchFolder() { require(::mkdtemp(path.data()) != nullptr, "a scratch folder can be made"); }
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
};

const std::string& scratch_folder() {
  static const ScratchFolder folder;
  return folder.path;
}

size_t whole_pages(size_t bytes) { return round_up(static_cast<int64_t>(bytes), ::getpagesize()); }

void write_over(const fs::path& path, std::string_view content) {
  // Truncating to nothing would have some file systems write to the disk each time.
  const FileDescriptor file(__real_open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  require(::write(file.get(), content.data(), content.size()) == std::ssize(content) &&
              ::ftruncate(file.get(), std::ssize(content)) == 0,
          "the harness can write its files");
}

}  // namespace

fs::path scratch_file(const std::string& name, std::string_view content) {
  fs::path path = fs::path(scratch_folder()) / name;
  write_over(path, content);
  return path;
}

std::string content_of(const fs::path& path) { return read_file(path, 1 << 30); }

void require(bool holds, std::string_view what) {
  if (holds) return;
  fmt::print(stderr, "ERROR: it is not so that {}\n", what);
  std::abort();
}

void note(const std::string& text) {
  if (std::getenv("IPUSIM_SHOW_ERRORS") != nullptr) fmt::print(stderr, "refused: {}\n", text);
}

void forbid(std::span<const std::byte> bytes) { __asan_poison_memory_region(bytes.data(), bytes.size()); }

void allow(std::span<const std::byte> bytes) { __asan_unpoison_memory_region(bytes.data(), bytes.size()); }

int64_t edge_value(Random& random) {
  constexpr std::array powers = {4, 7, 8, 12, 14, 15, 16, 30, 31, 32, 40, 62, 63};
  if (random() % 2 == 0) return static_cast<int64_t>(random() % 12) - 3;
  const uint64_t value = (uint64_t{1} << powers[random() % powers.size()]) + random() % 3 - 1;
  return static_cast<int64_t>(random() % 4 == 0 ? -value : value);
}

void mutate_numbers(std::string& input, Random& random) {
  for (size_t count = 1 + random() % 2; count > 0 && input.size() >= 8; --count) {
    const size_t width = std::array<size_t, 6>{1, 2, 4, 4, 4, 8}[random() % 6];
    const size_t offset = random() % (input.size() / width) * width;
    const uint64_t base = random() % 3 == 0 ? value_at<uint64_t>(input, offset) : 0;
    input.replace(offset, width, raw(base + edge_value(random)), 0, width);
  }
}

void mutate_bytes(std::string& bytes, size_t max_bytes) {
  const size_t size = std::min(bytes.size(), max_bytes);
  bytes.resize(max_bytes);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, max_bytes));
}

extern "C" int __wrap_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = (flags & O_CREAT) != 0 ? va_arg(rest, int) : 0;
  va_end(rest);
  if (!running_input || fs::path(path).lexically_normal().string().starts_with(scratch_folder() + "/"))
    return __real_open(path, flags, mode);
  require(target.names_files, fmt::format("the input reaches only its own folder: it opens {}", path));
  errno = ENOENT;
  return -1;
}

/// ASan does not watch mappings. This puts inaccessible pages round each, and forbids the rest of its last page.
extern "C" void* __wrap_mmap(void* /*address*/, size_t bytes, int protection, int flags, int file, off_t offset) {
  const size_t all = bytes + 2 * moat_bytes;
  void* moat = __real_mmap(nullptr, all, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (moat == MAP_FAILED) return moat;
  std::byte* start = static_cast<std::byte*>(moat) + moat_bytes;
  if (__real_mmap(start, bytes, protection, flags | MAP_FIXED, file, offset) == MAP_FAILED) {
    __real_munmap(moat, all);
    return MAP_FAILED;
  }
  forbid({start + bytes, start + whole_pages(bytes)});
  return start;
}

extern "C" int __wrap_munmap(void* address, size_t bytes) {
  auto* start = static_cast<std::byte*>(address);
  allow({start, whole_pages(bytes)});
  return __real_munmap(start - moat_bytes, bytes + 2 * moat_bytes);
}

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  ::setenv("SYSTEMC_DISABLE_COPYRIGHT_MESSAGE", "1", 1);
  const char* corpus = std::getenv("IPUSIM_WRITE_SEEDS");
  if (corpus == nullptr || target.seeds == nullptr) return 0;
  size_t index = 0;
  for (const std::string& seed : target.seeds()) write_over(fs::path(corpus) / fmt::format("seed-{}", index++), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  running_input = true;
  try {
    target.run({data, data + size});
  } catch (const Error& error) {
    note(error.what());
  }
  if (InternalError::count() > 0) {
    std::fputs("an InternalError was made; IPUSIM_SHOW_ERRORS=1 shows it\n", stderr);
    std::abort();
  }
  running_input = false;
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Random random(seed);
  if (target.mutate == nullptr || random() % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  std::string input(data, data + size);
  target.mutate(input, random);
  return input.copy(reinterpret_cast<char*>(data), max_size);
}

}  // namespace ipusim::fuzz
