// A graph's variables, streams and remote buffers. Functions use those of their root.

#include <fmt/core.h>

#include <algorithm>

#include "compiler/graph/graph.hpp"
#include "compiler/graph/strides.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

TensorType checked_row(const std::string& buffer, TensorType row) {
  check_shape(row.shape);
  row.type = narrowed(row.type);
  if (row.bytes() > RemoteBufferInfo::max_row_bytes)
    throw InputError("a row of remote buffer '{}' must be under 2 GiB", buffer);
  return row;
}

void require_type(Tensor value, const TensorType& type, std::string_view kind, std::string_view name) {
  if (value.type() != type) {
    throw InputError("{} '{}' holds {}, but was given {}", kind, name, to_string(type), to_string(value.type()));
  }
}

}  // namespace

template <typename Tag>
uint32_t Graph::own(Declared<Tag> handle) const {
  if (handle.graph != root_) throw InputError("a variable, stream or buffer of another graph was used");
  return handle.index;
}

void Graph::place(Resource resource) {
  if (directives_.chip != any_chip) root_->module_.homes[resource] = directives_.chip;
}

Variable Graph::variable(std::string name, const HostTensor& initial) {
  if (std::ranges::count(root_->module_.variables, name, &VariableInfo::name) > 0 || name.empty()) {
    throw InputError("a variable needs a name of its own, and '{}' is not", name);
  }
  const HostTensor value = initial.narrowed_to(initial.type(), fmt::format("variable '{}'", name));
  root_->module_.variables.push_back({std::move(name), value.type(), value});
  const auto index = static_cast<uint32_t>(root_->module_.variables.size() - 1);
  place({Resource::Kind::variable, index});
  declare_type({Resource::Kind::variable, index}, initial.type().type);
  return {root_, index};
}

Variable Graph::temporary(const TensorType& type) {
  root_->module_.variables.push_back({"carried value", type, {}, this});
  return {root_, static_cast<uint32_t>(root_->module_.variables.size() - 1)};
}

Tensor Graph::read(Variable variable) {
  return add(Read{variable.index}, {}, root_->module_.variables[own(variable)].type);
}

void Graph::assign(Variable variable, Tensor value) {
  const VariableInfo& info = root_->module_.variables[own(variable)];
  require_type(value, info.type, "variable", info.name);
  if (value.elements() > 0) add(Assign{{}, variable.index}, {value}, no_value());
}

Stream Graph::stream(StreamInfo info) {
  constexpr size_t max_streams = 1 << 16;
  check_shape(info.type.shape);
  const auto same = [&](const StreamInfo& other) { return other.name == info.name && other.to_host == info.to_host; };
  if (std::ranges::any_of(root_->module_.streams, same))
    throw InputError("there is a stream named '{}' already", info.name);
  if (info.to_host && info.broadcast) throw InputError("stream '{}': only an input can be a broadcast", info.name);
  if (info.depth > StreamInfo::max_depth || info.device_type().bytes() >= int64_t{1} << 32 ||
      root_->module_.streams.size() == max_streams) {
    throw InputError("stream '{}' is beyond the limits of depth {}, items under 4 GiB and {} streams: it carries {}",
                     info.name, StreamInfo::max_depth, max_streams, to_string(info.type));
  }
  const auto index = static_cast<uint32_t>(root_->module_.streams.size());
  declare_type({Resource::Kind::stream, index}, info.type.type);
  root_->module_.streams.push_back(std::move(info));
  return {root_, index};
}

Tensor Graph::host_load(Stream stream) {
  const StreamInfo& info = root_->module_.streams[own(stream)];
  if (info.to_host) throw InputError("stream '{}' goes to the host, and cannot be loaded from", info.name);
  return info.type.elements() == 0 ? filled(info.type, 0) : add(HostLoad{{}, stream.index}, {}, info.device_type());
}

void Graph::host_store(Stream stream, Tensor value) {
  const StreamInfo& info = root_->module_.streams[own(stream)];
  if (!info.to_host) throw InputError("stream '{}' comes from the host, and cannot be stored to", info.name);
  require_type(value, info.device_type(), "stream", info.name);
  if (value.elements() > 0) add(HostStore{{}, stream.index}, {value}, no_value());
}

RemoteBuffer Graph::remote_buffer(std::string name, const std::optional<TensorType>& row, int64_t repeats) {
  if (name.empty() || std::ranges::count(root_->module_.remote_buffers, name, &DeclaredBuffer::name) > 0) {
    throw InputError("a remote buffer needs a name of its own, and '{}' is not", name);
  }
  if (repeats < 1 || repeats > RemoteBufferInfo::max_repeats) {
    throw InputError("remote buffer '{}' has {} repeats, which must be from 1 to {}", name, repeats,
                     RemoteBufferInfo::max_repeats);
  }
  root_->module_.remote_buffers.push_back({name, row ? std::optional(checked_row(name, *row)) : std::nullopt, repeats});
  const auto index = static_cast<uint32_t>(root_->module_.remote_buffers.size() - 1);
  if (row) declare_type({Resource::Kind::remote_buffer, index}, row->type);
  return {root_, index};
}

RemoteBuffer Graph::remote_buffer_holding(std::string name, const HostTensor& rows) {
  if (rows.shape().empty()) throw InputError("remote buffer '{}' needs an axis of rows", name);
  const HostTensor narrow = rows.narrowed_to(rows.type(), fmt::format("remote buffer '{}'", name));
  const RemoteBuffer buffer =
      remote_buffer(std::move(name), TensorType{rows.type().type, part_of(rows.shape(), 1)}, rows.shape()[0]);
  root_->module_.remote_buffers.back().initial = narrow;
  place({Resource::Kind::remote_buffer, buffer.index});
  return buffer;
}

void Graph::settle(RemoteBuffer buffer, const TensorType& row) {
  DeclaredBuffer& declared = root_->module_.remote_buffers[own(buffer)];
  if (declared.row.value_or(row) != row) {
    throw InputError("remote buffer '{}' holds rows of {}, but was used for {}", declared.name,
                     to_string(*declared.row), to_string(row));
  }
  declared.row = checked_row(declared.name, row);
}

RemoteBuffer Graph::default_remote_buffer(const TensorType& row) {
  const std::string name = "default " + to_string(row);
  const auto found = std::ranges::find(root_->module_.remote_buffers, name, &DeclaredBuffer::name);
  if (found == root_->module_.remote_buffers.end()) return remote_buffer(name, row);
  const RemoteBuffer buffer{root_, static_cast<uint32_t>(found - root_->module_.remote_buffers.begin())};
  settle(buffer, row);
  return buffer;
}

void Graph::claim(RemoteBuffer buffer, Tensor value) {
  DeclaredBuffer& declared = root_->module_.remote_buffers[own(buffer)];
  const std::pair<const Graph*, NodeId> tensor{&value.graph(), value.id()};
  if (declared.occupant.value_or(tensor) != tensor) {
    throw InputError("a second tensor is stored in the remote buffer '{}'; give it a buffer of its own", declared.name);
  }
  declared.occupant = tensor;
}

}  // namespace ipusim::compiler
