#pragma once

/// @file
/// Which variable, stream or remote buffer a node reads or changes.

#include <optional>

#include "compiler/graph/primitives.hpp"

namespace ipusim::compiler {

/// State that operations reach other than through their inputs. Each lives on one chip.
struct Resource {
  enum class Kind { variable, stream, remote_buffer };
  Kind kind;
  uint32_t index;

  friend auto operator<=>(const Resource&, const Resource&) = default;
};

/// A node's use of a resource.
struct Access {
  Resource resource;
  /// Whether the node changes the resource. Loading from a stream counts, because it consumes an item.
  bool changes;
};

/// Returns the resource that the node uses, if it uses one.
inline std::optional<Access> access_of(const Node& node) {
  using enum Resource::Kind;
  if (const auto* op = node.as<Read>()) return Access{{variable, op->variable}, false};
  if (const auto* op = node.as<Assign>()) return Access{{variable, op->variable}, true};
  if (const auto* op = node.as<HostLoad>()) return Access{{stream, op->stream}, true};
  if (const auto* op = node.as<HostStore>()) return Access{{stream, op->stream}, true};
  if (const auto* op = node.as<RemoteLoad>()) return Access{{remote_buffer, op->buffer}, false};
  if (const auto* op = node.as<RemoteStore>()) return Access{{remote_buffer, op->buffer}, true};
  return std::nullopt;
}

/// The buffer that the node loads from or stores to.
inline std::optional<uint32_t> remote_buffer_of(const Node& node) {
  const auto access = access_of(node);
  if (!access || access->resource.kind != Resource::Kind::remote_buffer) return std::nullopt;
  return access->resource.index;
}

/// Returns whether the node moves data to or from the host or streaming memory.
inline bool is_transfer(const Node& node) {
  const auto access = access_of(node);
  return access && access->resource.kind != Resource::Kind::variable;
}

}  // namespace ipusim::compiler
