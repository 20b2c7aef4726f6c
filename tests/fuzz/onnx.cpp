#include <onnx/onnx_pb.h>

#include <set>

#include "compiler/onnx/model.hpp"
#include "tests/fuzz/harness.hpp"

namespace ipusim::fuzz {
namespace {

namespace fs = std::filesystem;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

void run(const std::string& input) {
  static const auto external_data = scratch_file("data", std::string(256, '\0'));
  const auto path = scratch_file("input.onnx", input);
  // A model starts with its field 1, the version, and a tensor with that or its field 2, the element type.
  if (input.starts_with('\x10')) compiler::load_onnx_tensor(path);
  compiler::Graph graph(input.size() % 8 == 0 ? 2 : 1);
  compiler::OnnxModel(path).import_into(graph, {});
}

/// ONNX's own small cases. Their integers and short lists become weights, as those decide shapes.
std::vector<onnx::ModelProto> read_cases() {
  constexpr size_t max_model_bytes = 6000;
  constexpr size_t max_weight_bytes = 200;
  std::set<fs::path> paths;
  for (const auto& entry : fs::recursive_directory_iterator(ONNX_TEST_DATA)) {
    if (entry.path().filename() == "model.onnx" && entry.file_size() <= max_model_bytes) paths.insert(entry.path());
  }
  std::vector<onnx::ModelProto> models;
  for (const fs::path& path : paths) {
    onnx::ModelProto& model = models.emplace_back();
    require(model.ParseFromString(content_of(path)), "ONNX's test data can be read");
    for (int index = 0; index < model.graph().input_size(); ++index) {
      const fs::path data = path.parent_path() / "test_data_set_0" / ("input_" + std::to_string(index) + ".pb");
      onnx::TensorProto tensor;
      if (!fs::exists(data) || fs::file_size(data) > max_weight_bytes || !tensor.ParseFromString(content_of(data)) ||
          (tensor.data_type() == onnx::TensorProto::FLOAT && tensor.dims_size() > 1)) {
        continue;
      }
      tensor.set_name(model.graph().input(index).name());
      *model.mutable_graph()->add_initializer() = tensor;
    }
  }
  return models;
}

const std::vector<onnx::ModelProto>& cases() {
  static const std::vector<onnx::ModelProto> models = read_cases();
  return models;
}

/// The same model with its nodes in a function, and its first weight in another file.
onnx::ModelProto turned_inside_out(onnx::ModelProto model) {
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::FunctionProto& function = *model.add_functions();
  function.set_name("Own");
  function.mutable_node()->Swap(graph.mutable_node());
  onnx::NodeProto& call = *graph.add_node();
  call.set_op_type("Own");
  for (const auto& input : graph.input()) call.add_input(input.name());
  for (const auto& output : graph.output()) call.add_output(output.name());
  *function.mutable_input() = call.input();
  *function.mutable_output() = call.output();
  if (graph.initializer().empty()) return model;
  onnx::TensorProto& weight = *graph.mutable_initializer(0);
  weight.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair("location", "data"), {"offset", "8"}}) {
    auto& entry = *weight.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return model;
}

std::vector<std::string> seeds() {
  std::vector<std::string> files;
  for (size_t index = 0; index < cases().size(); ++index) {
    files.push_back(cases()[index].SerializeAsString());
    if (index % 50 == 0) files.push_back(turned_inside_out(cases()[index]).SerializeAsString());
  }
  return files;
}

/// Changes one field of a model, with values from the model itself and from ONNX's cases.
class Mutator {
 public:
  Mutator(onnx::ModelProto& model, Random& random) : random_(random) { collect(model); }

  void mutate() {
    if (!nodes_.empty() && random_() % 4 == 0) return change(*one_of(nodes_));
    if (places_.empty()) return;
    const Place place = one_of(places_);
    const auto& reflection = *place.message->GetReflection();
    if (place.field->is_repeated() && random_() % 3 == 0) {
      if (random_() % 2 == 0) return repeat(place);
      const int last = reflection.FieldSize(*place.message, place.field) - 1;
      reflection.SwapElements(place.message, place.field, place.index, last);
      return reflection.RemoveLast(place.message, place.field);
    }
    change(place);
  }

 private:
  struct Place {
    Message* message;
    const FieldDescriptor* field;
    int index;
  };

  template <typename List>
  const List::value_type& one_of(const List& list) {
    return list[static_cast<int>(random_() % list.size())];
  }

  void collect(Message& message) {
    if (auto* node = dynamic_cast<onnx::NodeProto*>(&message)) {
      nodes_.push_back(node);
      names_.insert(names_.end(), node->input().begin(), node->input().end());
      names_.insert(names_.end(), node->output().begin(), node->output().end());
    }
    const auto& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const auto* field : fields) {
      const bool list = field->is_repeated();
      for (int index = 0; index < (list ? reflection.FieldSize(message, field) : 1); ++index) {
        // A changed name mostly just breaks a reference.
        const bool wanted = field->message_type() != nullptr ? list : !field->name().ends_with("name");
        if (wanted || random_() % 16 == 0) places_.push_back({&message, field, index});
        if (field->message_type() == nullptr) continue;
        collect(list ? *reflection.MutableRepeatedMessage(&message, field, index)
                     : *reflection.MutableMessage(&message, field));
      }
    }
  }

  /// Gives it another operator, another input, or an attribute that its operator has in some case.
  void change(onnx::NodeProto& node) {
    static const std::vector<std::string_view> operators = compiler::supported_onnx_operators();
    const size_t choice = random_() % 4;
    if (choice == 0) return node.set_op_type(std::string(one_of(operators)));
    if (choice == 1) return node.add_input(one_of(names_));
    std::vector<const onnx::AttributeProto*> attributes;
    for (const onnx::ModelProto& model : cases()) {
      if (model.graph().node_size() != 1 || model.graph().node(0).op_type() != node.op_type()) continue;
      for (const auto& attribute : model.graph().node(0).attribute()) attributes.push_back(&attribute);
    }
    if (!attributes.empty()) *node.add_attribute() = *one_of(attributes);
  }

  void repeat(const Place& place) {
    const auto& [message, field, index] = place;
    const auto& reflection = *message->GetReflection();
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT64: return reflection.AddInt64(message, field, edge_value(random_));
      case FieldDescriptor::CPPTYPE_FLOAT: return reflection.AddFloat(message, field, real());
      case FieldDescriptor::CPPTYPE_STRING: return reflection.AddString(message, field, one_of(names_));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return reflection.AddMessage(message, field)->CopyFrom(reflection.GetRepeatedMessage(*message, field, index));
      default: return;
    }
  }

  void change(const Place& place) {
    const auto& [message, field, index] = place;
    const auto& reflection = *message->GetReflection();
    const auto set = [&](auto single, auto repeated, const auto& value) {
      place.field->is_repeated() ? (reflection.*repeated)(place.message, place.field, place.index, value)
                                 : (reflection.*single)(place.message, place.field, value);
    };
    using google::protobuf::Reflection;
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return set(&Reflection::SetInt32, &Reflection::SetRepeatedInt32, static_cast<int32_t>(random_() % 13));
      case FieldDescriptor::CPPTYPE_INT64:
        return set(&Reflection::SetInt64, &Reflection::SetRepeatedInt64,
                   field->name() == "version" ? static_cast<int64_t>(random_() % 25) : edge_value(random_));
      case FieldDescriptor::CPPTYPE_FLOAT: return set(&Reflection::SetFloat, &Reflection::SetRepeatedFloat, real());
      case FieldDescriptor::CPPTYPE_STRING: {
        if (field->is_repeated()) return reflection.SetRepeatedString(message, field, index, one_of(names_));
        return reflection.SetString(message, field, changed(reflection.GetString(*message, field), *message));
      }
      default:
        if (!field->is_repeated()) reflection.ClearField(message, field);
    }
  }

  std::string changed(std::string text, const Message& owner) {
    const auto* tensor = dynamic_cast<const onnx::TensorProto*>(&owner);
    if (tensor == nullptr || text.size() < 4) {
      mutate_bytes(text, text.size() + 8);
      return text;
    }
    const std::string value =
        tensor->data_type() == onnx::TensorProto::FLOAT
            ? raw(real())
            : raw(edge_value(random_)).substr(0, tensor->data_type() == onnx::TensorProto::INT64 ? 8 : 4);
    return text.replace(random_() % text.size() / value.size() * value.size(), value.size(), value);
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    constexpr std::array special = {Limits::infinity(), Limits::quiet_NaN(), Limits::max(), Limits::min(), 0.5F, 1e-9F};
    return random_() % 2 == 0 ? one_of(special) : static_cast<float>(edge_value(random_));
  }

  Random& random_;
  std::vector<Place> places_;
  std::vector<onnx::NodeProto*> nodes_;
  std::vector<std::string> names_ = {""};
};

void mutate(std::string& input, Random& random) {
  onnx::ModelProto model;
  if (!model.ParseFromString(input)) return mutate_numbers(input, random);
  Mutator(model, random).mutate();
  input = model.SerializeAsString();
}

}  // namespace

const Target target{run, seeds, mutate};

}  // namespace ipusim::fuzz
