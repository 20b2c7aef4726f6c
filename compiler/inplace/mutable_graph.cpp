#include "compiler/inplace/mutable_graph.hpp"

#include <fmt/format.h>

#include "support/error.hpp"

namespace ipusim::inplace {

Ir::Ir(uint32_t replicas) : values_(replicas) {
  values_.set_label("main");
  values_.open_scope({{}, compiler::Begin::Kind::program}, {});
  graphs_.emplace_back(values_);
}

void Ir::begin_program(const std::string& name) {
  if (name.empty()) throw InputError("a program needs a name");
  if (values_.open_scopes() != 1) throw InputError("the program '{}' cannot begin inside a loop or a branch", name);
  if (!programs_.insert(name).second) throw InputError("there is a program named '{}' already", name);
  values_.close_scope();
  values_.set_label(name);
  values_.open_scope({{}, compiler::Begin::Kind::program}, {});
  ++main_graph().program_number_;
}

MutableTensor MutableGraph::input(const TensorType& type, const std::string& name, Passing passing,
                                  const Where& where) {
  return add_op("input", {}, where, [&] {
    const MutableTensor tensor(*this, name.empty() ? fresh_name() : name, values_.parameter(type));
    if (passing == Passing::by_reference) references_.push_back({values_.module().parameters.size() - 1, tensor});
    return MutableTensors{tensor};
  })[0];
}

void MutableGraph::output(const MutableTensor& tensor, const Where& where) {
  add_op("output", {tensor}, where, [&] {
    outputs_ = values_.add_result(tensor.value()) + 1;
    return MutableTensors{};
  });
}

int MutableGraph::register_op_created_hook(std::function<void(const Op&)> hook) {
  hooks_[handles_] = std::move(hook);
  return handles_++;
}

void MutableGraph::remove_op_created_hook(int handle) {
  if (hooks_.erase(handle) == 0) throw InputError("there is no hook with the handle {}", handle);
}

MutableTensors MutableGraph::add_op(const std::string& name, const MutableTensors& inputs, const Where& where,
                                    const std::function<MutableTensors()>& build) {
  Op op{name, inputs, {}, where};
  try {
    if (changed_inputs_) throw InputError("the graph '{}' has been called, and so is complete", values_.name());
    for (const MutableTensor& input : inputs) {
      if (&input.graph() != this) throw InputError("'{}' belongs to another graph", input.name());
    }
    op_name_ = name;
    values_.set_label(
        fmt::format("{} at {}:{}", name, std::filesystem::path(where.file).filename().string(), where.line));
    op.outputs = build();
  } catch (const InputError& error) {
    std::vector<std::string> tensors;
    for (const MutableTensor& input : inputs)
      tensors.push_back(input ? fmt::format("'{}' {}", input.name(), to_string(input.type())) : "nothing");
    throw InputError("{}:{}: {}({}): {}", where.file, where.line, name, fmt::join(tensors, ", "), error.what());
  }
  // A hook may remove itself, or add others.
  for (const auto& [handle, hook] : decltype(hooks_)(hooks_)) hook(op);
  return op.outputs;
}

std::string MutableGraph::fresh_name() { return fmt::format("{} {}", op_name_, names_++); }

const std::vector<size_t>& MutableGraph::complete() {
  if (&values_.root() == &values_) throw InputError("the main graph cannot be called");
  if (changed_inputs_) return *changed_inputs_;
  std::vector<size_t>& changed = changed_inputs_.emplace();
  for (const Reference& reference : references_) {
    if (reference.tensor.value().id() == values_.module().parameters[reference.input]) continue;
    changed.push_back(reference.input);
    values_.add_result(reference.tensor.value());
  }
  return changed;
}

RemoteBufferHandle MutableGraph::claim_default_buffer(const TensorType& row, const MutableTensor& tensor) {
  const RemoteBufferHandle buffer = values_.default_remote_buffer(row);
  // Another graph of the same Ir may have claimed it.
  if (!default_occupants_.contains(buffer.index)) values_.claim(buffer, tensor.value());
  if (const MutableTensor& occupant = default_occupants_.emplace(buffer.index, tensor).first->second;
      occupant != tensor) {
    throw InputError("the default remote buffer for {} holds '{}'; give a second tensor a buffer of its own",
                     to_string(row), occupant.name());
  }
  return buffer;
}

}  // namespace ipusim::inplace
