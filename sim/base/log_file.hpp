#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "support/error.hpp"

namespace ipusim::sim {

/// A text file that the model writes. Its process is usually ended by a signal, so it must be flushed as it goes.
class LogFile {
 public:
  /// Without a path it is closed. Throws InputError.
  explicit LogFile(const std::string& path)
      : file_(path.empty() ? nullptr : std::fopen(path.c_str(), "we"), std::fclose) {
    if (!path.empty() && !file_) throw InputError("cannot write the log {}: {}", path, errno_text());
  }

  explicit operator bool() const { return file_ != nullptr; }
  void write(std::string_view text) { std::fwrite(text.data(), 1, text.size(), file_.get()); }
  void flush() { std::fflush(file_.get()); }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace ipusim::sim
