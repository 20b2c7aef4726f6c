#pragma once

#include <filesystem>
#include <mutex>

#include "spec/machine/machine.hpp"
#include "tools/sweep/sweep.hpp"

namespace ipusim::sweep {

/// Names each point by the content of all that decides its row: the simulator, the machine, the model with its external
/// data, and the parameters. Any thread may use it.
class PointKeys {
 public:
  /// `program` is the `ipusim` that runs the points.
  explicit PointKeys(std::filesystem::path program) : program_(std::move(program)) {}

  /// 32 hexadecimal digits, for the files as they are now. A file is read again only if it has been written since.
  std::string of(const Point& point);
  /// Points that have the same of these compile to the same executable.
  std::string of_executable(const Point& point);

 private:
  struct Content {
    std::string stamp;
    std::string hash;
    std::vector<std::filesystem::path> external_data;
  };

  /// `description` is of the machine.
  std::string key_of(const Point& point, const Machine& machine, const std::string& description);
  std::string hash_of(const std::filesystem::path& path, bool is_model = false);

  std::filesystem::path program_;
  std::mutex mutex_;
  std::map<std::filesystem::path, Content> files_;
};

}  // namespace ipusim::sweep
