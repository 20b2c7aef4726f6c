#include "compiler/onnx/scope.hpp"

#include "compiler/onnx/origins.hpp"
#include "compiler/onnx/rules.hpp"

namespace ipusim::compiler {
namespace {

const std::string& label_of(const onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

}  // namespace

Value Scope::value(const std::string& name) const {
  if (const auto known = values_.find(name); known != values_.end()) return known->second;
  if (const auto weight = weights_.find(name); weight != weights_.end()) {
    Tensor& constant = import_.weights[weight->second];
    if (!constant) {
      constant = import_.graph.constant(
          at_place(fmt::format("weight '{}'", name), [&] { return import_.reader.read(*weight->second); }), name);
      import_.narrow_integers.note(constant, nibbles_of(weight->second->data_type()));
    }
    return constant;
  }
  if (outer_ == nullptr) throw InputError("'{}' is not an input, a weight or the output of an earlier node", name);
  return outer_->value(name);
}

void Scope::add(const onnx::GraphProto& graph) {
  if (graph.sparse_initializer_size() > 0) throw InputError("sparse weights are not supported");
  for (const onnx::TensorProto& weight : graph.initializer()) weights_[weight.name()] = &weight;
  add(graph.node());
}

void Scope::add(const OnnxNodes& nodes) {
  import_.nodes_added += nodes.size() + 1;
  if (import_.nodes_added > ModelFile::max_nodes)
    throw InputError("with its loops unrolled the model has more than {} nodes", ModelFile::max_nodes);
  for (const onnx::NodeProto* node : in_order_of_use(nodes)) {
    const std::string label = prefix_ + label_of(*node);
    import_.graph.name_nodes(label, origin_of(*node, label));
    at_place(fmt::format("{} '{}'", node->op_type(), label_of(*node)), [&] { add(*node); });
  }
}

void Scope::add(const onnx::NodeProto& node) {
  Values inputs;
  for (const std::string& name : node.input()) inputs.push_back(name.empty() ? Value() : value(name));
  Values results;
  if (const auto* function = import_.file.function_of(node)) {
    results = call(*function, node, inputs);
  } else {
    const Rule* rule = find_rule(operator_name(node));
    if (rule == nullptr) throw InputError("the operator is not supported");
    const auto build = [&](Values operands) {
      const Call use(*this, node, attributes_of(node), std::move(operands));
      Values values = rule->build(use).values;
      use.check_all_attributes_used();
      return values;
    };
    results = import_.reduced
                  ? import_.reduced->node(rule->name, Call(*this, node, attributes_of(node), std::move(inputs)), build)
                  : build(std::move(inputs));
  }
  for (int i = 0; i < node.output_size(); ++i) {
    if (node.output(i).empty()) continue;
    if (i >= std::ssize(results)) throw InputError("output {} is not supported", i);
    define(node.output(i), results[i]);
  }
}

Attributes Scope::attributes_of(const onnx::NodeProto& node) const {
  Attributes attributes;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      attributes.emplace(attribute.name(), &attribute);
    } else if (const auto given = arguments_.find(attribute.ref_attr_name()); given != arguments_.end()) {
      attributes.emplace(attribute.name(), given->second);
    }
  }
  return attributes;
}

Scope Scope::inner(int64_t opset) const {
  if (depth_ == ModelFile::max_nesting)
    throw InputError("functions and subgraphs are nested more than {} deep", ModelFile::max_nesting);
  Scope scope(import_, opset);
  scope.depth_ = depth_ + 1;
  scope.prefix_ = prefix_;
  return scope;
}

Values Scope::run(const onnx::GraphProto& body, const Values& inputs) const {
  if (body.input_size() != std::ssize(inputs))
    throw InputError("the subgraph takes {} inputs, but there are {}", body.input_size(), inputs.size());
  Scope scope = inner(opset_);
  scope.outer_ = this;
  scope.arguments_ = arguments_;
  for (int i = 0; i < body.input_size(); ++i) scope.define(body.input(i).name(), inputs[i]);
  scope.add(body);
  Values outputs;
  for (const onnx::ValueInfoProto& output : body.output()) outputs.push_back(scope.value(output.name()));
  // Both branches of an If, and all iterations of a loop, must give the same types.
  for (Value& output : outputs) output = import_.reduced ? import_.reduced->narrowed(output) : output;
  return outputs;
}

Values Scope::call(const ModelFile::Function& function, const onnx::NodeProto& node, const Values& inputs) const {
  const onnx::FunctionProto& source = *function.proto;
  if (std::ssize(inputs) > source.input_size())
    throw InputError("the function takes {} inputs, but there are {}", source.input_size(), inputs.size());
  Scope scope = inner(standard_opset(source.opset_import(), opset_));
  scope.prefix_ += label_of(node) + "/";
  scope.arguments_ = attributes_of(node);
  for (const onnx::AttributeProto& fallback : function.defaults) scope.arguments_.emplace(fallback.name(), &fallback);
  for (int i = 0; i < source.input_size(); ++i)
    scope.define(source.input(i), i < std::ssize(inputs) ? inputs[i] : Value());
  scope.add(source.node());
  Values outputs;
  for (const std::string& name : source.output()) outputs.push_back(scope.value(name));
  return outputs;
}

}  // namespace ipusim::compiler
