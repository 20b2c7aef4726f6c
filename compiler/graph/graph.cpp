#include "compiler/graph/graph.hpp"

#include <algorithm>

#include "compiler/graph/views.hpp"
#include "spec/error.hpp"

namespace ipusim::compiler {
namespace {

constexpr size_t max_nodes = 1 << 22;
constexpr size_t max_nesting = 64;

bool foldable(const Node& node) {
  return node.is_view() || node.as<Constant>() != nullptr || node.as<Elementwise>() != nullptr ||
         node.as<Reduce>() != nullptr || node.as<Gather>() != nullptr;
}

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

Graph& Tensor::graph() const {
  if (graph_ == nullptr) throw InputError("a tensor is missing");
  return *graph_;
}

Graph::Graph(uint32_t replicas) : module_{replicas} {
  if (replicas < 1 || replicas > max_chips) throw InputError("{} replicas: there can be 1 to {}", replicas, max_chips);
}

template <typename Tag>
uint32_t Graph::own(Declared<Tag> handle) const {
  if (handle.graph != this) throw InputError("a variable, stream or buffer of another graph was used");
  return handle.index;
}

void Graph::program(const std::string& name, const std::function<void()>& body) {
  if (open_scopes_.size() > 1) throw InputError("program '{}' is inside another program", name);
  if (std::ranges::count(programs_, name) > 0) throw InputError("there is a program named '{}' already", name);
  set_label(name);
  scope({{}, Begin::Kind::program}, {}, body);
  programs_.push_back(name);
}

void Graph::scope(const Begin& begin, std::span<const Tensor> inputs, const std::function<void()>& body) {
  if (open_scopes_.size() > max_nesting)
    throw InputError("loops and branches are nested more than {} deep", max_nesting);
  const size_t first = module_.nodes.size();
  add(begin, inputs, no_value());
  open_scopes_.push_back(scopes_++);
  try {
    body();
    add(End{}, {}, no_value());
  } catch (...) {
    // Handles to these nodes may live on, so they stay, as constants that are out of every scope.
    for (size_t id = first; id < module_.nodes.size(); ++id) {
      Node& node = module_.nodes[id];
      if (node.scope != 0 || node.has_effect()) node = {Constant{}, {}, node.type, {}, open_scopes_.back()};
    }
    open_scopes_.pop_back();
    throw;
  }
  open_scopes_.pop_back();
}

Tensor Graph::add(Primitive op, std::span<const Tensor> inputs, TensorType type) {
  check_shape(type.shape);
  if (module_.nodes.size() >= max_nodes) throw InputError("the graph has more than {} operations", max_nodes);
  Node node{std::move(op), {}, std::move(type), label_};
  node.known = foldable(node);
  for (const Tensor& input : inputs) {
    if (&input.graph() != this) throw InputError("the tensor '{}' belongs to another graph", input.node().label);
    if (std::ranges::count(open_scopes_, input.node().scope) == 0) {
      throw InputError("the tensor '{}' is used outside the program, loop or branch that made it", input.node().label);
    }
    node.inputs.push_back(input.id());
    node.scope = std::max(node.scope, input.node().scope);
    node.known &= input.node().known;
  }
  if (node.type.elements() == 0 && !node.has_effect()) {
    node = {Constant{HostTensor(node.type, {})}, {}, node.type, label_, 0, true};
  } else if (!node.is_view() && node.as<Constant>() == nullptr) {
    node.scope = open_scopes_.back();
    const bool begins_program = node.as<Begin>() != nullptr && node.as<Begin>()->kind == Begin::Kind::program;
    if (node.scope == 0 && !begins_program) throw InputError("an operation was added outside any program");
  }
  module_.nodes.push_back(std::move(node));
  return {*this, static_cast<NodeId>(module_.nodes.size() - 1)};
}

Tensor Graph::constant(HostTensor value, std::string name) {
  if (value.type().type == DataType::float64) value = value.converted(DataType::float32);
  TensorType type{narrowed(value.type().type), value.shape()};
  const Tensor result = add(Constant{std::move(value)}, {}, std::move(type));
  if (!name.empty()) module_.nodes.back().label = std::move(name);
  return result;
}

Tensor Graph::filled(const TensorType& type, double value) {
  return broadcast_to(
      constant(HostTensor::filled({type.type == DataType::int32 ? DataType::int64 : type.type, {}}, value)),
      type.shape);
}

Variable Graph::variable(std::string name, const HostTensor& initial) {
  if (std::ranges::count(module_.variables, name, &VariableInfo::name) > 0 || name.empty()) {
    throw InputError("a variable needs a name of its own, and '{}' is not", name);
  }
  const HostTensor value = initial.narrowed_to(initial.type(), fmt::format("variable '{}'", name));
  module_.variables.push_back({std::move(name), value.type(), value});
  return {this, static_cast<uint32_t>(module_.variables.size() - 1)};
}

Variable Graph::temporary(const TensorType& type) {
  module_.variables.push_back({"carried value", type});
  return {this, static_cast<uint32_t>(module_.variables.size() - 1)};
}

Tensor Graph::read(Variable variable) { return add(Read{own(variable)}, {}, module_.variables[variable.index].type); }

void Graph::assign(Variable variable, Tensor value) {
  const VariableInfo& info = module_.variables[own(variable)];
  require_type(value, info.type, "variable", info.name);
  if (value.elements() > 0) add(Assign{{}, variable.index}, {value}, no_value());
}

Stream Graph::stream(StreamInfo info) {
  constexpr size_t max_streams = 1 << 16;
  check_shape(info.type.shape);
  const auto same = [&](const StreamInfo& other) { return other.name == info.name && other.to_host == info.to_host; };
  if (std::ranges::any_of(module_.streams, same)) throw InputError("there is a stream named '{}' already", info.name);
  if (info.to_host && info.broadcast) throw InputError("stream '{}': only an input can be a broadcast", info.name);
  if (info.depth > StreamInfo::max_depth || info.device_type().bytes() >= int64_t{1} << 32 ||
      module_.streams.size() == max_streams) {
    throw InputError("stream '{}' is beyond the limits of depth {}, items under 4 GiB and {} streams", info.name,
                     StreamInfo::max_depth, max_streams);
  }
  module_.streams.push_back(std::move(info));
  return {this, static_cast<uint32_t>(module_.streams.size() - 1)};
}

Tensor Graph::host_load(Stream stream) {
  const StreamInfo& info = module_.streams[own(stream)];
  if (info.to_host) throw InputError("stream '{}' goes to the host, and cannot be loaded from", info.name);
  return info.type.elements() == 0 ? filled(info.device_type(), 0)
                                   : add(HostLoad{{}, stream.index}, {}, info.device_type());
}

void Graph::host_store(Stream stream, Tensor value) {
  const StreamInfo& info = module_.streams[own(stream)];
  if (!info.to_host) throw InputError("stream '{}' comes from the host, and cannot be stored to", info.name);
  require_type(value, info.device_type(), "stream", info.name);
  if (value.elements() > 0) add(HostStore{{}, stream.index}, {value}, no_value());
}

RemoteBuffer Graph::remote_buffer(std::string name, const std::optional<TensorType>& row, int64_t repeats) {
  if (name.empty() || std::ranges::count(module_.remote_buffers, name, &DeclaredBuffer::name) > 0) {
    throw InputError("a remote buffer needs a name of its own, and '{}' is not", name);
  }
  if (repeats < 1 || repeats > RemoteBufferInfo::max_repeats) {
    throw InputError("remote buffer '{}' has {} repeats, which must be from 1 to {}", name, repeats,
                     RemoteBufferInfo::max_repeats);
  }
  module_.remote_buffers.push_back({name, row ? std::optional(checked_row(name, *row)) : std::nullopt, repeats});
  return {this, static_cast<uint32_t>(module_.remote_buffers.size() - 1)};
}

void Graph::settle(RemoteBuffer buffer, const TensorType& row) {
  DeclaredBuffer& declared = module_.remote_buffers[own(buffer)];
  if (declared.row.value_or(row) != row) {
    throw InputError("remote buffer '{}' holds rows of {}, but was used for {}", declared.name,
                     to_string(*declared.row), to_string(row));
  }
  declared.row = checked_row(declared.name, row);
}

RemoteBuffer Graph::default_remote_buffer(const TensorType& row) {
  const std::string name = "default " + to_string(row);
  const auto found = std::ranges::find(module_.remote_buffers, name, &DeclaredBuffer::name);
  if (found == module_.remote_buffers.end()) return remote_buffer(name, row);
  const RemoteBuffer buffer{this, static_cast<uint32_t>(found - module_.remote_buffers.begin())};
  settle(buffer, row);
  return buffer;
}

void Graph::claim(RemoteBuffer buffer, Tensor value) {
  DeclaredBuffer& declared = module_.remote_buffers[own(buffer)];
  if (declared.occupant.value_or(value.id()) != value.id()) {
    throw InputError("a second tensor is stored in the remote buffer '{}'; give it a buffer of its own", declared.name);
  }
  declared.occupant = value.id();
}

}  // namespace ipusim::compiler
