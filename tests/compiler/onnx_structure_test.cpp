// What ONNX's own test data leaves out: functions, long loops, inputs that decide shapes, and their failures.

#include <google/protobuf/text_format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>

#include "compiler/onnx/model.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

using Names = std::vector<std::string>;

std::string fields(std::string_view field, const Names& names, std::string_view form = "{}: '{}' ") {
  std::string text;
  for (const std::string& name : names) text += fmt::format(fmt::runtime(form), field, name);
  return text;
}

/// An operator whose name starts with 'f' is one of the model's functions.
std::string node(const std::string& op, const Names& inputs, const Names& outputs, const std::string& rest = "") {
  return fmt::format("node {{ op_type: '{}' domain: '{}' {} {} {} }} ", op, op[0] == 'f' ? "local" : "",
                     fields("input", inputs), fields("output", outputs), rest);
}

std::string attribute(const std::string& name, const std::string& value) {
  return fmt::format("attribute {{ name: '{}' {} }} ", name, value);
}

std::string subgraph(const std::string& name, const Names& inputs, const Names& outputs, const std::string& nodes) {
  constexpr std::string_view form = "{} {{ name: '{}' }} ";
  return attribute(name, fmt::format("type: GRAPH g {{ {} {} {} }}", fields("input", inputs, form),
                                     fields("output", outputs, form), nodes));
}

/// From p to q.
std::string function(const std::string& name, const std::string& nodes) {
  return fmt::format("functions {{ name: '{}' domain: 'local' input: 'p' output: 'q' {} }} ", name, nodes);
}

/// With the output y.
onnx::ModelProto model_of(const NamedTensors& inputs, const std::string& nodes, const std::string& functions = "") {
  const std::map<DataType, int> codes = {
      {DataType::float32, 1}, {DataType::uint8, 2}, {DataType::int64, 7}, {DataType::boolean, 9}};
  std::string declared;
  for (const auto& [name, tensor] : inputs) {
    declared += fmt::format("input {{ name: '{}' type {{ tensor_type {{ elem_type: {} }} }} }} ", name,
                            codes.at(tensor.type().type));
  }
  onnx::ModelProto model;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      fmt::format("ir_version: 8 opset_import {{ version: 21 }} graph {{ {} output {{ name: 'y' }} {} }} {}", declared,
                  nodes, functions),
      &model));
  return model;
}

OnnxModel loaded(const onnx::ModelProto& model) {
  return OnnxModel(scratch_file("model.onnx", model.SerializeAsString()));
}

ModelSession session_for(const onnx::ModelProto& model, const NamedTensors& data) {
  const Machine machine = load_machine("small");
  Graph graph;
  loaded(model).import_into(graph, {}, data);
  return {std::make_shared<Executable>(compile(graph, machine)), device_for(machine)};
}

HostTensor result_of(const NamedTensors& inputs, const std::string& nodes, const std::string& functions = "") {
  return session_for(model_of(inputs, nodes, functions), inputs).run(inputs).outputs[0];
}

HostTensor integers(const Shape& shape, const std::vector<int64_t>& values, DataType type = DataType::int64) {
  return HostTensor::from_integers({type, shape}, values);
}

HostTensor truth(bool value) { return HostTensor::filled({DataType::boolean, {}}, value ? 1 : 0); }

TEST(OnnxInputs, OnlyThoseThatDecideAShapeAreFixed) {
  NamedTensors inputs = {
      {"x", floats({4}, {1, 2, 3, 4})}, {"shape", integers({2}, {2, 2})}, {"row", integers({}, {0})}};
  const auto model = model_of(inputs, node("Reshape", {"x", "shape"}, {"m"}) + node("Gather", {"m", "row"}, {"y"}));
  ModelSession session = session_for(model, inputs);
  inputs["row"] = integers({}, {1});
  EXPECT_TRUE(matches(session.run(inputs).outputs[0], floats({2}, {3, 4})));
  inputs["shape"] = integers({2}, {4, 1});
  EXPECT_THAT(error_of([&] { session.run(inputs); }), Says("'shape'"));
  Graph graph;
  EXPECT_THAT(error_of([&] {
                loaded(model).import_into(graph, {{"x", {4}}, {"shape", {2}}, {"row", {}}});
              }),
              Says("Reshape 'm'", "'shape'", "give the data"));
}

TEST(OnnxInputs, AMatrixOfFloatsIsNeverFixed) {
  const std::string nodes =
      node("Cast", {"x"}, {"k"}, attribute("to", "type: INT i: 7")) + node("TopK", {"x", "k"}, {"y"});
  EXPECT_THAT(error_of([&] { result_of({{"x", floats({1, 1}, {1})}}, nodes); }), Says("'x'", "only at run time"));
}

TEST(OnnxWeights, OneThatIsUsedBothRoundedAndExactCannotBeReplaced) {
  const NamedTensors inputs = {{"x", floats({2}, {1, 2})}};
  const auto weight = [](const std::string& name) {
    return fmt::format("initializer {{ name: '{}' data_type: 1 dims: 2 float_data: [3, 4] }} ", name);
  };
  // The negative of w is worked out in float32, and nothing needs that of v.
  const auto model =
      model_of(inputs, weight("w") + weight("v") + node("Neg", {"w"}, {"n"}) + node("Neg", {"v"}, {"unused"}) +
                           node("Sum", {"x", "w", "v"}, {"s"}) + node("Mul", {"s", "n"}, {"y"}));
  const Machine machine = load_machine("small");
  const HostTensor zeros = HostTensor::filled({DataType::float16, {2}}, 0);
  for (const bool folds : {true, false}) {
    Graph graph;
    loaded(model).import_into(graph, {}, inputs, {.precision = Precision::f16});
    CompileOptions options;
    options.optimisations.fold_constants = folds;
    ModelSession session(std::make_shared<Executable>(compile(graph, machine, options)), device_for(machine));
    EXPECT_THAT(error_of([&] { session.engine().write_tensor("w", zeros); }), Says("worked out from 'w'"));
    session.engine().write_tensor("v", zeros);
    EXPECT_TRUE(matches(session.run(inputs).outputs[0], floats({2}, {-12, -24})));
  }
}

TEST(OnnxFunctions, TakeAttributesFromTheCallOrTheirDefaults) {
  const NamedTensors inputs = {{"x", floats({2}, {-8, 3})}};
  auto model =
      model_of(inputs, node("f", {"x"}, {"a"}) + node("f", {"a"}, {"y"}, attribute("k", "type: FLOAT f: 0.5")),
               function("f", node("LeakyRelu", {"p"}, {"q"}, attribute("alpha", "type: FLOAT ref_attr_name: 'k'"))));
  onnx::AttributeProto fallback;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString("name: 'k' type: FLOAT f: 0.25", &fallback));
  onnx::FunctionProto& source = *model.mutable_functions(0);
  constexpr int attribute_proto = 11;
  onnx::FunctionProto::GetReflection()->MutableUnknownFields(&source)->AddLengthDelimited(attribute_proto,
                                                                                          fallback.SerializeAsString());
  EXPECT_TRUE(matches(session_for(model, inputs).run(inputs).outputs[0], floats({2}, {-1, 3})));
}

TEST(OnnxFunctions, RecursionDepthAndExplosionAreRefused) {
  const auto refusal = [](int levels, int calls, const std::string& innermost) {
    std::string functions = function("f0", node(innermost, {"p"}, {"q"}));
    for (int level = 1; level <= levels; ++level) {
      std::string nodes;
      for (int call = 0; call < calls; ++call) nodes += node(fmt::format("f{}", level - 1), {"p"}, {"q"});
      functions += function(fmt::format("f{}", level), nodes);
    }
    return error_of([&] { loaded(model_of({}, node(fmt::format("f{}", levels), {"x"}, {"y"}), functions)); });
  };
  EXPECT_THAT(refusal(2, 1, "f2"), Says("'local.f2' calls itself"));
  EXPECT_THAT(refusal(40, 1, "Relu"), Says("nested more than 32"));
  EXPECT_THAT(refusal(30, 2, "Relu"), Says("more than 1048576 nodes"));
  EXPECT_THAT(refusal(1, 1, "NonZero"), Says("unsupported operators: NonZero"));
}

TEST(OnnxControl, BranchesAreChosenAtRunTimeUnlessTheirShapesDiffer) {
  const auto branches = [](const std::string& otherwise) {
    return node(
        "If", {"c"}, {"y"},
        subgraph("then_branch", {}, {"a"}, node("Neg", {"x"}, {"a"})) + subgraph("else_branch", {}, {"b"}, otherwise));
  };
  NamedTensors inputs = {{"x", floats({1}, {3})}, {"c", truth(true)}};
  ModelSession session = session_for(model_of(inputs, branches(node("Add", {"x", "x"}, {"b"}))), inputs);
  EXPECT_TRUE(matches(session.run(inputs).outputs[0], floats({1}, {-3})));
  inputs["c"] = truth(false);
  EXPECT_TRUE(matches(session.run(inputs).outputs[0], floats({1}, {6})));
  EXPECT_TRUE(
      matches(result_of(inputs, branches(node("Concat", {"x", "x"}, {"b"}, attribute("axis", "type: INT i: 0")))),
              floats({2}, {3, 3})));
}

TEST(OnnxControl, ALoopEndsByItsCountOrItsConditionAtRunTime) {
  NamedTensors inputs = {
      {"n", integers({}, {3})}, {"c", truth(true)}, {"x", floats({}, {1})}, {"top", floats({}, {100})}};
  const std::string body =
      subgraph("body", {"i", "d", "s"}, {"e", "t"}, node("Add", {"s", "s"}, {"t"}) + node("Less", {"t", "top"}, {"e"}));
  ModelSession session = session_for(model_of(inputs, node("Loop", {"n", "c", "x"}, {"y"}, body)), inputs);
  for (const auto& [count, expected] : {std::pair{3, 8.0}, {0, 1.0}, {1000, 128.0}}) {
    inputs["n"] = integers({}, {count});
    EXPECT_TRUE(matches(session.run(inputs).outputs[0], floats({}, {expected})));
  }
  EXPECT_THAT(error_of([&] { result_of(inputs, node("Loop", {"", "", "x"}, {"y"}, body)); }), Says("never end"));
}

TEST(OnnxControl, ALoopStacksItsOutputsForAnyCount) {
  const std::string loop = node("Loop", {"n", "", "x"}, {"last", "y"},
                                subgraph("body", {"i", "d", "s"}, {"d", "t", "s"}, node("Add", {"s", "x"}, {"t"})));
  for (const int64_t count : {0, 3, 100}) {
    EXPECT_TRUE(matches(
        result_of({{"n", integers({}, {count})}, {"x", floats({1}, {2})}}, loop),
        tabulate({DataType::float32, {count, 1}}, [](const Shape& at) { return 2 * static_cast<double>(at[0] + 1); })));
  }
}

TEST(OnnxControl, ALoopThatGrowsASequenceIsUnrolledWithinALimit) {
  const std::string nodes =
      node("SequenceEmpty", {}, {"none"}) +
      node("Loop", {"n", "", "none"}, {"all"},
           subgraph("body", {"i", "d", "s"}, {"d", "t"}, node("SequenceInsert", {"s", "x"}, {"t"}))) +
      node("ConcatFromSequence", {"all"}, {"y"}, attribute("axis", "type: INT i: 0"));
  const auto run = [&](int64_t count) {
    return result_of({{"n", integers({}, {count})}, {"x", floats({1}, {2})}}, nodes);
  };
  EXPECT_TRUE(matches(run(20), HostTensor::filled({DataType::float32, {20}}, 2)));
  EXPECT_THAT(error_of([&] { run(5000); }), Says("cannot loop on the device", "4096 passes"));
}

TEST(OnnxControl, ALoopThatIsSureToPassTheLimitIsRefusedBeforeItsBodyIsRead) {
  const std::string body = node("Identity", {"d"}, {"e"}) + node("Add", {"x", "absent"}, {"row"});
  const std::string nodes =
      node("Constant", {}, {"go"}, attribute("value", "type: TENSOR t { data_type: 9 int32_data: 1 }")) +
      node("Loop", {"", "go"}, {"y"}, subgraph("body", {"i", "d"}, {"e", "row"}, body));
  EXPECT_THAT(error_of([&] { result_of({{"x", floats({1}, {2})}}, nodes); }), Says("4096 passes"));
}

TEST(OnnxRules, ALongRecurrenceRunsBothWays) {
  constexpr int64_t steps = 200;
  const HostTensor x = Random(1).fractions({steps, 1, 1});
  std::vector<double> expected(2 * steps);
  double forward = 0;
  double backward = 0;
  for (int64_t t = 0, back = steps - 1; t < steps; ++t, --back) {
    expected[2 * t] = forward = std::tanh(x.real(t) + 0.5 * forward);
    expected[2 * back + 1] = backward = std::tanh(2 * x.real(back) - 0.5 * backward);
  }
  EXPECT_TRUE(
      matches(result_of({{"x", x}, {"w", floats({2, 1, 1}, {1, 2})}, {"r", floats({2, 1, 1}, {0.5, -0.5})}},
                        node("RNN", {"x", "w", "r"}, {"y"}, attribute("direction", "type: STRING s: 'bidirectional'"))),
              floats({steps, 2, 1, 1}, expected), 1e-5));
}

TEST(OnnxRules, TopKIsStableAtAnyLength) {
  for (const auto& [length, k] : {std::pair<int64_t, int64_t>{1, 1}, {37, 37}, {1000, 5}}) {
    const HostTensor x = Random(2).tensor({DataType::float32, {length}}, -20, 20);
    std::vector<int64_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return x.real(i); });
    order.resize(k);
    EXPECT_EQ(result_of({{"x", x}, {"k", integers({1}, {k})}}, node("TopK", {"x", "k"}, {"v", "y"})).integers(), order);
  }
}

TEST(OnnxRules, ByteProductsAreExactBeyondAFloatsPrecision) {
  for (const Shape& shape : {Shape{1, 1}, Shape{1, 1001, 1, 1}, Shape{1, 1, 77, 13}}) {
    const auto full = [](const Shape& extents) { return HostTensor::filled({DataType::uint8, extents}, 255); };
    const HostTensor sum = shape.size() == 2 ? result_of({{"a", full({1, 1001})}, {"b", full({1001, 1})}},
                                                         node("MatMulInteger", {"a", "b"}, {"y"}))
                                             : result_of({{"a", full(shape)}}, node("ConvInteger", {"a", "a"}, {"y"}));
    EXPECT_EQ(sum.integer(0), 1001 * 255 * 255);
  }
}

TEST(OnnxRules, ABadEquationIsNamed) {
  const auto refusal = [](const std::string& equation) {
    return error_of([&] {
      result_of({{"x", Random(3).fractions({2, 3})}},
                node("Einsum", {"x"}, {"y"}, attribute("equation", fmt::format("type: STRING s: '{}'", equation))));
    });
  };
  EXPECT_THAT(refusal("ij,jk"), Says("Einsum 'y'", "not for 1 operands"));
  EXPECT_THAT(refusal("ijk"), Says("does not fit"));
  EXPECT_THAT(refusal("ii"), Says("same label"));
  EXPECT_THAT(refusal("ij->k"), Says("no operand has"));
  EXPECT_THAT(refusal("i.j"), Says("only letters"));
}

}  // namespace
}  // namespace ipusim::test
