#include "compiler/graph/graph.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/graph/placement.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

constexpr size_t max_nodes = 1 << 22;
constexpr size_t max_nesting = 64;

bool foldable(const Node& node) {
  return node.is_view() || node.as<Constant>() != nullptr || node.as<Elementwise>() != nullptr ||
         node.as<Reduce>() != nullptr || node.as<Gather>() != nullptr || node.as<Sort>() != nullptr ||
         node.as<Surrogate>() != nullptr;
}

}  // namespace

int64_t Module::lasting_bytes() const {
  int64_t bytes = 0;
  for (const Node& node : nodes) bytes += node.as<Constant>() != nullptr ? node.type.bytes() : 0;
  for (const VariableInfo& variable : variables) bytes += variable.initial ? variable.type.bytes() : 0;
  return bytes;
}

Graph& Tensor::graph() const {
  if (graph_ == nullptr) throw InputError("a tensor is missing");
  return *graph_;
}

Graph::Graph(uint32_t replicas) : module_{replicas} {
  if (replicas < 1 || replicas > max_chips) throw InputError("{} replicas: there can be 1 to {}", replicas, max_chips);
}

Graph::Graph(const Module& declarations)
    : module_{declarations.replicas, {}, declarations.variables, declarations.streams, declarations.remote_buffers,
              declarations.homes} {}

Graph& Graph::function(std::string name) {
  Graph& made = *root_->functions_.emplace_back(std::make_unique<Graph>(replicas()));
  made.root_ = root_;
  made.label_ = name;
  made.name_ = std::move(name);
  made.open_scopes_.push_back(made.scopes_++);
  return made;
}

Tensor Graph::parameter(const TensorType& type) {
  if (root_ == this || open_scopes() > 1) throw InputError("only a function has parameters, outside its loops");
  const Directed declared = with_integers(*this, type.type);
  const Tensor value =
      add(Parameter{static_cast<uint32_t>(module_.parameters.size())}, {}, {narrowed(type.type), type.shape});
  module_.parameters.push_back(value.id());
  return value;
}

uint32_t Graph::add_result(Tensor value) { return returned_.emplace_back(keep_result(value)); }

uint32_t Graph::keep_result(Tensor value) {
  if (root_ == this || &value.graph() != this || value.node().scope > 1) {
    throw InputError("a result must be a tensor of its function, from outside the loops and branches");
  }
  module_.results.push_back(value.id());
  return static_cast<uint32_t>(module_.results.size() - 1);
}

void Graph::program(const std::string& name, const std::function<void()>& body) {
  if (open_scopes_.size() > 1) throw InputError("program '{}' is inside another program", name);
  if (std::ranges::count(programs_, name) > 0) throw InputError("there is a program named '{}' already", name);
  set_label(name);
  scope({{}, Begin::Kind::program}, {}, body);
  programs_.push_back(name);
}

void Graph::open_scope(const Begin& begin, std::span<const Tensor> inputs) {
  if (open_scopes_.size() > max_nesting)
    throw InputError("loops and branches are nested more than {} deep", max_nesting);
  add(begin, inputs, no_value());
  open_scopes_.push_back(scopes_++);
}

void Graph::close_scope() {
  add(End{}, {}, no_value());
  open_scopes_.pop_back();
}

void Graph::scope(const Begin& begin, std::span<const Tensor> inputs, const std::function<void()>& body) {
  const size_t first = module_.nodes.size();
  open_scope(begin, inputs);
  try {
    body();
    close_scope();
  } catch (...) {
    // Handles to these nodes may live on, so they stay, as constants that are out of every scope.
    for (size_t id = first; id < module_.nodes.size(); ++id) {
      Node& node = module_.nodes[id];
      if (node.scope != 0 || node.has_effect()) node = {Constant{}, {}, node.type, {}, open_scopes_.back()};
    }
    open_scopes_.pop_back();
    throw;
  }
}

void Graph::settle_chip(Node& node) {
  int32_t& chip = node.directives.chip;
  if (node.known || node.is_view()) chip = any_chip;
  for (const NodeId input : node.inputs) chip = chip == any_chip ? module_.nodes[input].chip() : chip;
  if (root_ != this || node.known) return;
  chip = std::max(chip, 0);
  if (const auto access = access_of(node)) chip = module_.homes.emplace(access->resource, chip).first->second;
}

bool Graph::follows_int64(const Node& node) const {
  if (const auto* constant = node.as<Constant>()) return constant->value.type().type == DataType::int64;
  if (const auto access = access_of(node)) return holds_int64(access->resource);
  const auto is_int64 = [&](NodeId input) { return module_.nodes[input].is_int64(); };
  // The type of the indices does not pass to the elements that they pick.
  if (node.as<Gather>() != nullptr) return is_int64(node.inputs[0]);
  if (node.as<Scatter>() != nullptr) return is_int64(node.inputs[0]) || is_int64(node.inputs[2]);
  return std::ranges::any_of(node.inputs, is_int64);
}

void Graph::settle_integers(Node& node) {
  Integers& integers = node.directives.integers;
  const bool int64 = node.type.type == DataType::int32 &&
                     (integers == Integers::as_operands ? follows_int64(node) : integers == Integers::int64);
  integers = int64 ? Integers::int64 : Integers::int32;
  if (auto* formula = std::get_if<Elementwise>(&node.op)) formula->steps.back().int64 = int64;
  if (const auto access = access_of(node); access && !node.inputs.empty() && node.type == no_value())
    declare_type(access->resource, Tensor(*this, node.inputs.back()).meant_dtype());
}

void Graph::declare_type(Resource resource, DataType type) {
  if (type == DataType::int64) root_->int64_resources_.insert(resource);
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
  node.directives = directives_;
  settle_integers(node);
  if (node.type.elements() == 0 && !node.has_effect()) {
    node = {Constant{HostTensor(node.type, {})}, {}, node.type, label_, 0, true, node.directives};
  } else if (!node.is_view() && node.as<Constant>() == nullptr) {
    node.scope = open_scopes_.back();
    const bool begins_program = node.as<Begin>() != nullptr && node.as<Begin>()->kind == Begin::Kind::program;
    if (node.scope == 0 && !begins_program) throw InputError("an operation was added outside any program");
  }
  node.origin = origin_;
  settle_chip(node);
  module_.nodes.push_back(std::move(node));
  return {*this, static_cast<NodeId>(module_.nodes.size() - 1)};
}

Tensor Graph::constant(HostTensor value, std::string name) {
  if (const DataType given = value.type().type; given != DataType::int64 && given != narrowed(given))
    value = value.converted(narrowed(given));
  TensorType type{narrowed(value.type().type), value.shape()};
  const bool weight = !name.empty() && is_float(type.type) && !type.shape.empty();
  const Tensor result = add(Constant{std::move(value), false, weight}, {}, std::move(type));
  if (!name.empty()) module_.nodes.back().label = std::move(name);
  return result;
}

Tensor Graph::filled(const TensorType& type, double value) {
  const DataType narrow = narrowed(type.type);
  if (narrow == DataType::float32 && std::abs(value) == std::numeric_limits<double>::max())
    value = std::copysign(std::numeric_limits<float>::max(), value);
  if (narrow == DataType::int32 && std::isfinite(value) && std::abs(value) > 0x1p63)
    throw InputError("{} does not fit in {}", value, name_of(type.type));
  // A number beyond int32 is kept whole, so that it is an error, and does not wrap, if it reaches the device.
  const Directed declared = with_integers(*this, type.type);
  const Tensor scalar =
      constant(HostTensor::filled({narrow == DataType::int32 ? DataType::int64 : type.type, {}}, value));
  if (type.shape.empty()) return scalar;
  // With a stride of 0 along every axis, each element of the view is the scalar.
  return add(Strided{0, Shape(type.shape.size(), 0)}, {scalar}, {scalar.dtype(), type.shape});
}

}  // namespace ipusim::compiler
