#pragma once

#include <filesystem>

#include "tools/sweep/sweep.hpp"

namespace ipusim::sweep {

/// Finished rows, in a file for each key. Files appear whole, so processes may share a folder and be killed at any
/// time.
class RowStore {
 public:
  /// Makes the folder if need be. Throws InputError, as `store` does.
  explicit RowStore(std::filesystem::path folder);

  /// The row is pending if its file is missing or damaged.
  [[nodiscard]] Row load(const std::string& key) const;
  /// Keeps it only if another run would give the same. One thread of a process at a time.
  void store(const std::string& key, const Row& row) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace ipusim::sweep
