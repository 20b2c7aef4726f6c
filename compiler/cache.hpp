#pragma once

#include <map>
#include <optional>

#include "compiler/compile.hpp"

namespace ipusim::compiler {

/// An executable's place in the cache folder of the options. Its key has a hash for each thing that the executable
/// depends on, so that a miss can say which of them differ. Several processes may share a folder.
class CacheEntry {
 public:
  /// The module's weights are numbered.
  CacheEntry(const Module& module, const Machine& machine, const CompileOptions& options);

  [[nodiscard]] bool exists() const;
  /// With these weights. A damaged entry is a miss.
  [[nodiscard]] std::optional<Executable> load(std::span<const HostTensor> weights) const;
  /// A failure is only logged.
  void store(const Executable& executable) const;

 private:
  using Key = std::vector<std::string>;

  [[nodiscard]] std::string reason_for_miss() const;
  void log(const std::string& text) const;

  const CompileOptions& options_;
  Key key_;
  std::filesystem::path path_;
};

/// 32 hexadecimal digits.
std::string content_hash(std::string_view bytes);
/// Differs between builds from different sources.
std::string_view compiler_identity();

}  // namespace ipusim::compiler
