#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

namespace ipusim {

/// Owns a POSIX file descriptor.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int fd) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// Owns a memory mapping. Pages cost nothing until they are touched.
class Mapping {
 public:
  Mapping() = default;
  /// As mmap(2). The mapping is empty if that fails, and errno says why.
  Mapping(size_t bytes, int protection, int flags, int fd = -1, int64_t offset = 0);
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  explicit operator bool() const { return !bytes_.empty(); }

 private:
  std::span<std::byte> bytes_;
};

/// The whole file, which may be a pipe. Throws InputError if it cannot be read or is larger than `limit`.
std::string read_file(const std::filesystem::path& path, size_t limit);

/// With any folders above it. Throws InputError.
void make_folder(const std::filesystem::path& path);

/// Replaces the file with `parts`, joined. If that fails (InputError), the old file is untouched.
/// If the path is a symbolic link, the link stays and its target is written.
void write_file(const std::filesystem::path& path, std::span<const std::span<const std::byte>> parts);

}  // namespace ipusim
