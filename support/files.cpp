#include "support/files.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <optional>

#include "support/error.hpp"

namespace ipusim {
namespace {

/// The name that symbolic links lead to, which need not exist. There is none for a loop of links, or for a link to an
/// open file, as /dev/stdout is: replacing that file's name would take it from under the process that has it open.
std::optional<std::filesystem::path> end_of_links(std::filesystem::path path) {
  constexpr int max_links = 40;
  for (int links = 0; links <= max_links; ++links) {
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    struct statfs folder {};
    if (::statfs((path.parent_path() / ".").c_str(), &folder) == 0 && folder.f_type == PROC_SUPER_MAGIC) break;
    path = path.parent_path() / target;
  }
  return std::nullopt;
}

/// A name beside `path` that no other writer uses. It stays within the 255 bytes that a name may have.
std::string draft_for(const std::filesystem::path& path) {
  constexpr size_t kept_bytes = 200;
  static std::atomic<uint64_t> drafts = 0;
  return path.parent_path() /
         fmt::format("{}.{}-{}.part", path.filename().string().substr(0, kept_bytes), ::getpid(), drafts++);
}

}  // namespace

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) ::close(fd_);
}

Mapping::Mapping(size_t bytes, int protection, int flags, int fd, int64_t offset) {
  void* start = ::mmap(nullptr, bytes, protection, flags, fd, offset);
  if (start != MAP_FAILED) bytes_ = {static_cast<std::byte*>(start), bytes};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

std::string read_file(const std::filesystem::path& path, size_t limit) {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) throw InputError("cannot open {}: {}", path.string(), errno_text());
  std::string content;
  size_t length = 0;
  for (auto expected = static_cast<size_t>(status.st_size); expected <= limit; expected = std::max(expected, length)) {
    if (length == content.size()) content.resize(std::max(expected + 1, 2 * length));
    const ssize_t got = ::read(file.get(), content.data() + length, content.size() - length);
    if (got < 0) throw InputError("cannot read {}: {}", path.string(), errno_text());
    if (got == 0) {
      content.resize(length);
      return content;
    }
    length += static_cast<size_t>(got);
  }
  throw InputError("{} is larger than the limit of {} bytes for this kind of file", path.string(), limit);
}

void write_file(const std::filesystem::path& path, std::span<const std::span<const std::byte>> parts) {
  // A device or pipe must be written to, not replaced.
  std::error_code ignored;
  const auto named = std::filesystem::is_other(path, ignored) ? std::nullopt : end_of_links(path);
  const bool in_place = !named;
  const std::string draft = in_place ? path.string() : draft_for(*named);
  std::ofstream file(draft, std::ios::binary);
  if (struct stat replaced{}; file && !in_place && ::stat(named->c_str(), &replaced) == 0 && S_ISREG(replaced.st_mode))
    ::chmod(draft.c_str(), replaced.st_mode & ACCESSPERMS);
  for (const auto part : parts) {
    file.write(reinterpret_cast<const char*>(part.data()), static_cast<std::streamsize>(part.size()));
  }
  if (file) file.close();
  if (file && (in_place || ::rename(draft.c_str(), named->c_str()) == 0)) return;
  const std::string cause = errno_text();
  if (!in_place) ::unlink(draft.c_str());
  throw InputError("cannot write {}: {}", path.string(), cause);
}

void make_folder(const std::filesystem::path& path) {
  if (std::error_code error; !std::filesystem::create_directories(path, error) && error)
    throw InputError("cannot make the folder {}: {}", path.string(), error.message());
}

}  // namespace ipusim
