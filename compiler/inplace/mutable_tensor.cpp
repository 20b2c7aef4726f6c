#include "compiler/inplace/mutable_tensor.hpp"

#include "compiler/inplace/mutable_graph.hpp"
#include "support/error.hpp"

namespace ipusim::inplace {

MutableTensor::MutableTensor(MutableGraph& graph, std::string name, compiler::Tensor value, bool constant)
    : state_(std::make_shared<State>(State{&graph, std::move(name), value.type(), value, constant})) {}

MutableTensor::MutableTensor(MutableGraph& graph, compiler::Variable variable) {
  const compiler::VariableInfo& info = variable.graph->module().variables[variable.index];
  state_ = std::make_shared<State>(State{&graph, info.name, info.type, {}, false, variable});
}

MutableTensor::MutableTensor(const MutableTensor& whole, std::string name, Lens lens)
    : MutableTensor(whole.graph(), std::move(name), distinct(lens.view(whole.value()))) {
  state_->whole = whole.state_;
  state_->lens = std::move(lens);
  state_->seen = whole.value();
}

MutableTensor::State& MutableTensor::state() const {
  if (!state_) throw InputError("a tensor is missing");
  return *state_;
}

DataType MutableTensor::meant_dtype() const {
  const State& own = state();
  if (!own.variable) return own.value.meant_dtype();
  const compiler::Resource variable{compiler::Resource::Kind::variable, own.variable->index};
  return own.graph->values().holds_int64(variable) ? DataType::int64 : dtype();
}

compiler::Tensor MutableTensor::current(State& state) {
  if (state.whole) {
    const compiler::Tensor whole = current(*state.whole);
    if (whole.id() != state.seen.id()) state.value = distinct(state.lens.view(state.seen = whole));
  } else if (state.variable && (!state.value || state.program != state.graph->program_number())) {
    state.value = state.graph->values().read(*state.variable);
    state.program = state.graph->program_number();
  }
  return state.value;
}

compiler::Tensor MutableTensor::value() const { return current(state()); }

void MutableTensor::set(compiler::Tensor value) const {
  if (value.type() != type())
    throw InputError("'{}' holds {}, and cannot take {}", name(), to_string(type()), to_string(value.type()));
  State* target = state_.get();
  for (; target->whole; target = target->whole.get()) value = target->lens.replace(current(*target->whole), value);
  if (target->constant) throw InputError("'{}' is a constant, and cannot be changed", target->name);
  if (target->variable) target->graph->values().assign(*target->variable, value);
  target->value = distinct(value);
  target->program = target->graph->program_number();
}

}  // namespace ipusim::inplace
