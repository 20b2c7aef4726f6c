#include "compiler/cache.hpp"

#include <boost/algorithm/string/split.hpp>
#include <fmt/format.h>
#include <xxhash.h>

#include <array>

#include "compiler/graph/fingerprint.hpp"
#include "compiler/tile/emit.hpp"
#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"
#include "support/embedded_file.hpp"
#include "support/error.hpp"

namespace ipusim {
std::span<const EmbeddedFile> source_hashes();
}

namespace ipusim::compiler {
namespace {

namespace fs = std::filesystem;

/// In the order of a key's hashes, which name the file.
constexpr std::array parts = {"the compiler",           "the machine", "the options", "the operations",
                              "the shapes or literals", "the names"};
constexpr size_t digits_of_a_part = 16;

std::string describe(const CompileOptions& options) {
  const Optimisations& on = options.optimisations;
  return fmt::format("{} {} {} {} {} {} {} {} {} {}", on.pipeline_loops, on.overlap_transfers, on.fuse_elementwise,
                     on.merge_exchanges, on.share_layers, options.shard_over.value_or(~0U), options.io_tiles,
                     options.stochastic_rounding, options.float_traps, options.tensor_parallel);
}

std::string describe(const Machine& machine, const Module& module) {
  const Blob firmware = TileCode::of(machine).file.content;
  return to_yaml_without_costs(machine) + std::to_string(module.replicas) +
         content_hash({reinterpret_cast<const char*>(firmware.bytes().data()), firmware.size()});
}

}  // namespace

std::string content_hash(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string_view compiler_identity() { return source_hashes().front().content; }

CacheEntry::CacheEntry(const Module& module, const Machine& machine, const CompileOptions& options)
    : options_(options) {
  std::string operations;
  std::string details;
  std::string names;
  for (const Node& node : module.nodes) {
    operations += fmt::format("{}({})", node.op.index(), fmt::join(node.inputs, " "));
    details += fingerprint(node);
    names += node.label + '\0';
    if (const SharedOrigin& origin = node.origin)
      names += origin->name + '\0' + origin->module + '\0' + origin->operator_name + '\0';
  }
  for (const VariableInfo& variable : module.variables) {
    details += fmt::format("{} {};", to_string(variable.type), variable.source);
    names += variable.name + '\0';
  }
  for (const auto& [resource, chip] : module.homes)
    details += fmt::format("{} {} {};", static_cast<int>(resource.kind), resource.index, chip);
  for (const std::string& part :
       {std::string(compiler_identity()), describe(machine, module), describe(options), operations, details, names}) {
    key_.push_back(content_hash(part).substr(0, digits_of_a_part));
  }
  path_ = options.cache / fmt::format("{}.cached", fmt::join(key_, "-"));
}

bool CacheEntry::exists() const {
  std::error_code error;
  return fs::exists(path_, error);
}

std::optional<Executable> CacheEntry::load(std::span<const HostTensor> weights) const {
  if (!exists()) {
    log("cache miss: " + reason_for_miss());
    return std::nullopt;
  }
  try {
    Executable executable = load_with_weights(path_, weights);
    log("cache hit");
    return executable;
  } catch (const InputError& error) {
    log(fmt::format("cache miss: {}", error.what()));
    return std::nullopt;
  }
}

void CacheEntry::store(const Executable& executable) const {
  try {
    std::error_code reported_by_saving;
    fs::create_directories(options_.cache, reported_by_saving);
    save_without_weights(executable, path_);
  } catch (const InputError& error) {
    log(fmt::format("not cached: {}", error.what()));
  }
}

std::string CacheEntry::reason_for_miss() const {
  std::optional<std::vector<std::string_view>> nearest;
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(options_.cache, error)) {
    Key other;
    boost::split(other, path.stem().string(), [](char letter) { return letter == '-'; });
    if (path.extension() != ".cached" || other.size() != key_.size()) continue;
    std::vector<std::string_view> differences;
    for (size_t part = 0; part < key_.size(); ++part) {
      if (other[part] != key_[part]) differences.emplace_back(parts[part]);
    }
    if (!nearest || std::pair(differences.size(), differences) < std::pair(nearest->size(), *nearest))
      nearest = differences;
  }
  return nearest ? fmt::format("the nearest entry differs in {}", fmt::join(*nearest, "; ")) : "there are no entries";
}

void CacheEntry::log(const std::string& text) const {
  if (options_.log) options_.log(text);
}

}  // namespace ipusim::compiler
