#include "compiler/inplace/tensor.hpp"

#include "compiler/inplace/graph.hpp"
#include "support/error.hpp"

namespace ipusim::ir {

Tensor::Tensor(Graph& graph, std::string name, compiler::Tensor value, bool constant)
    : state_(std::make_shared<State>(State{&graph, std::move(name), value.type(), value, constant})) {}

Tensor::Tensor(Graph& graph, compiler::Variable variable) {
  const compiler::VariableInfo& info = variable.graph->module().variables[variable.index];
  state_ = std::make_shared<State>(State{&graph, info.name, info.type, {}, false, variable});
}

Tensor::Tensor(const Tensor& whole, std::string name, Lens lens)
    : Tensor(whole.graph(), std::move(name), distinct(lens.view(whole.value()))) {
  state_->whole = whole.state_;
  state_->lens = std::move(lens);
  state_->seen = whole.value();
}

Tensor::State& Tensor::state() const {
  if (!state_) throw InputError("a tensor is missing");
  return *state_;
}

DataType Tensor::meant_dtype() const {
  const State& own = state();
  if (!own.variable) return own.value.meant_dtype();
  const compiler::Resource variable{compiler::Resource::Kind::variable, own.variable->index};
  return own.graph->values().holds_int64(variable) ? DataType::int64 : dtype();
}

compiler::Tensor Tensor::current(State& state) {
  if (state.whole) {
    const compiler::Tensor whole = current(*state.whole);
    if (whole.id() != state.seen.id()) state.value = distinct(state.lens.view(state.seen = whole));
  } else if (!state.value) {
    state.value = state.graph->values().read(state.variable.value());
  }
  return state.value;
}

compiler::Tensor Tensor::value() const { return current(state()); }

void Tensor::set(compiler::Tensor value) const {
  if (value.type() != type())
    throw InputError("'{}' holds {}, and cannot take {}", name(), to_string(type()), to_string(value.type()));
  State* target = state_.get();
  for (; target->whole; target = target->whole.get()) value = target->lens.replace(current(*target->whole), value);
  if (target->constant) throw InputError("'{}' is a constant, and cannot be changed", target->name);
  if (target->variable) target->graph->values().assign(*target->variable, value);
  target->value = distinct(value);
}

}  // namespace ipusim::ir
