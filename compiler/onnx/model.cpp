#include "compiler/onnx/model.hpp"

#include <fmt/ranges.h>
#include <onnx/onnx_pb.h>

#include <utility>

#include "compiler/graph/math.hpp"
#include "compiler/onnx/input_types.hpp"
#include "compiler/onnx/rules.hpp"
#include "spec/error.hpp"
#include "spec/files.hpp"

namespace ipusim::compiler {
namespace {

/// Protocol Buffers' own limit.
constexpr size_t max_file_bytes = (size_t{1} << 31) - 1;

const std::map<std::string_view, Rule>& rules() {
  static const auto all = [] {
    std::map<std::string_view, Rule> by_name;
    for (const auto& table : {elementwise_rules(), shape_rules(), reduction_rules(), layer_rules()}) {
      for (const Rule& rule : table) by_name.emplace(rule.name, rule);
    }
    return by_name;
  }();
  return all;
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

int64_t opset_of(const onnx::ModelProto& model) {
  for (const auto& opset : model.opset_import()) {
    if (is_standard(opset.domain())) return opset.version();
  }
  throw InputError("it imports no version of the standard operators");
}

/// Counts the uses of operators without a rule, in the bodies of others too.
void find_unsupported(const onnx::GraphProto& graph, std::map<std::string, int>& uses) {
  for (const onnx::NodeProto& node : graph.node()) {
    if (!is_standard(node.domain())) {
      ++uses[node.domain() + "." + node.op_type()];
    } else if (!rules().contains(node.op_type())) {
      ++uses[node.op_type()];
    }
    for (const onnx::AttributeProto& attribute : node.attribute()) find_unsupported(attribute.g(), uses);
  }
}

/// Each node after those that make its inputs, and otherwise as in the file. The format asks for that order, but some
/// converters do not keep it. A cycle stays as it is, and shows as a missing input.
std::vector<const onnx::NodeProto*> in_order_of_use(const onnx::GraphProto& graph) {
  std::unordered_map<std::string_view, int> makers;
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& name : graph.node(index).output()) makers.emplace(name, index);
  }
  makers.erase("");
  enum class Mark { unseen, opened, placed };
  std::vector<Mark> marks(graph.node_size());
  std::vector<int> pending(graph.node_size());
  std::iota(pending.rbegin(), pending.rend(), 0);
  std::vector<const onnx::NodeProto*> order;
  while (!pending.empty()) {
    const int index = pending.back();
    if (marks[index] != Mark::unseen) {
      if (std::exchange(marks[index], Mark::placed) == Mark::opened) order.push_back(&graph.node(index));
      pending.pop_back();
      continue;
    }
    marks[index] = Mark::opened;
    for (const std::string& name : graph.node(index).input()) {
      const auto maker = makers.find(name);
      if (maker != makers.end() && marks[maker->second] == Mark::unseen) pending.push_back(maker->second);
    }
  }
  return order;
}

/// Runs `action`, and puts `place` before the message of an InputError.
template <typename Action>
auto at(const std::string& place, Action action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
}

class Importer {
 public:
  Importer(const onnx::ModelProto& model, TensorReader reader, Graph& graph)
      : source_(model.graph()),
        graph_(graph),
        evaluator_(graph.module()),
        reader_(std::move(reader)),
        context_{graph, evaluator_, reader_, opset_of(model)} {}

  void run(const NamedShapes& shapes) {
    for (const onnx::TensorProto& weight : source_.initializer()) weights_[weight.name()] = &weight;
    for (const StreamInfo& input : input_streams(source_, shapes, graph_.replicas())) {
      graph_.set_label(input.name);
      values_[input.name] = graph_.host_load(graph_.stream(input));
    }
    for (const onnx::NodeProto* next : in_order_of_use(source_)) {
      const onnx::NodeProto& node = *next;
      const std::string& label = node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
      graph_.set_label(label);
      at(fmt::format("{} '{}'", node.op_type(), label), [&] { add(node); });
    }
    for (const onnx::ValueInfoProto& output : source_.output()) {
      at(fmt::format("output '{}'", output.name()), [&] { add(output); });
    }
  }

 private:
  Tensor value(const std::string& name) {
    if (const auto known = values_.find(name); known != values_.end()) return known->second;
    const auto weight = weights_.find(name);
    if (weight == weights_.end())
      throw InputError("'{}' is not an input, a weight or the output of an earlier node", name);
    return values_[name] = graph_.constant(
               at(fmt::format("weight '{}'", name), [&] { return reader_.read(*weight->second); }), name);
  }

  void add(const onnx::NodeProto& node) {
    Tensors inputs;
    for (const std::string& name : node.input()) inputs.push_back(name.empty() ? Tensor() : value(name));
    const Call call(context_, node, std::move(inputs));
    const Tensors results = rules().at(node.op_type()).build(call).tensors;
    call.check_all_attributes_used();
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty()) continue;
      if (i >= std::ssize(results)) throw InputError("output {} is not supported", i);
      values_[node.output(i)] = results[i];
    }
  }

  void add(const onnx::ValueInfoProto& output) {
    graph_.set_label(output.name());
    const Tensor result = value(output.name());
    const auto& extents = output.type().tensor_type().shape().dim();
    for (int axis = 1; graph_.replicas() > 1 && axis < std::min<int>(extents.size(), result.rank()); ++axis) {
      if (extents[axis].dim_value() > 0 && extents[axis].dim_value() != result.shape()[axis]) {
        throw InputError("splitting axis 0 of the inputs changes its axis {} too, so this model cannot be replicated",
                         axis);
      }
    }
    const int declared = output.type().tensor_type().elem_type();
    const DataType type = declared == onnx::TensorProto::UNDEFINED ? result.dtype() : onnx_data_type(declared);
    graph_.host_store(graph_.stream({output.name(), {type, result.shape()}, true}), result);
  }

  const onnx::GraphProto& source_;
  Graph& graph_;
  Evaluator evaluator_;
  TensorReader reader_;
  Call::Context context_;
  std::unordered_map<std::string, const onnx::TensorProto*> weights_;
  std::unordered_map<std::string, Tensor> values_;
};

}  // namespace

OnnxModel::OnnxModel(const std::filesystem::path& path) : path_(path) {
  const auto model = std::make_shared<onnx::ModelProto>();
  const bool parsed = model->ParseFromString(read_file(path, max_file_bytes));
  // The IR version is written first and the opsets after the graph, so a cut between fields shows too.
  if (!model->has_ir_version()) throw InputError("{} is not an ONNX model", path.string());
  if (!parsed || !model->has_graph() || model->opset_import_size() == 0) {
    throw InputError("{} is not a whole ONNX model: it is truncated or damaged", path.string());
  }
  std::map<std::string, int> uses;
  find_unsupported(model->graph(), uses);
  std::vector<std::string> names;
  names.reserve(uses.size());
  for (const auto& [name, count] : uses) names.push_back(count == 1 ? name : fmt::format("{} ({} nodes)", name, count));
  if (!names.empty()) throw InputError("{} has unsupported operators: {}", path.string(), fmt::join(names, ", "));

  proto_ = model;
}

std::vector<std::string> OnnxModel::input_names() const {
  std::vector<std::string> names;
  for (const auto* input : fed_inputs(proto_->graph())) names.push_back(input->name());
  return names;
}

void OnnxModel::import_into(Graph& graph, const NamedShapes& shapes) const {
  at(path_.string(), [&] {
    graph.program("main", [&] { Importer(*proto_, {proto_, path_.parent_path()}, graph).run(shapes); });
  });
}

HostTensor load_onnx_tensor(const std::filesystem::path& path) {
  const auto tensor = std::make_shared<onnx::TensorProto>();
  if (!tensor->ParseFromString(read_file(path, max_file_bytes)) || !tensor->has_data_type()) {
    throw InputError("{} is not an ONNX tensor, or is truncated", path.string());
  }
  return at(path.string(), [&] { return TensorReader(tensor, path.parent_path()).read(*tensor); });
}

std::vector<std::string_view> supported_onnx_operators() {
  std::vector<std::string_view> names;
  for (const auto& [name, rule] : rules()) names.push_back(name);
  return names;
}

}  // namespace ipusim::compiler
