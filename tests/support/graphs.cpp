#include "tests/support/graphs.hpp"

#include "runtime/tensor/comparison.hpp"
#include "spec/machine/keys.hpp"

namespace ipusim::test {

Machine machine_named(const std::string& name, const std::vector<std::string>& settings) {
  return load_machine(name, settings);
}

std::shared_ptr<Device> device_for(const Machine& machine) {
  static std::map<std::string, std::shared_ptr<Device>> devices;
  std::shared_ptr<Device>& device = devices[to_yaml(machine)];
  if (!device) device = Device::open(machine);
  return device;
}

namespace {

std::shared_ptr<Device> device_for(const Executable& executable) {
  Machine machine = executable.machine;
  if (machine.chips == 0) machine.chips = executable.total_chips();
  return test::device_for(machine);
}

}  // namespace

std::unique_ptr<Engine> engine_for(Executable executable) {
  const auto device = device_for(executable);
  return std::make_unique<Engine>(std::make_shared<Executable>(std::move(executable)), device);
}

std::unique_ptr<Engine> engine_for(const Graph& graph, const Machine& machine, const CompileOptions& options) {
  return engine_for(compile(graph, machine, options));
}

std::shared_ptr<const Executable> compile_formula(const Machine& machine, const HostTensors& inputs,
                                                  const Formula& formula, const CompileOptions& options) {
  Graph graph;
  graph.program("main", [&] {
    Tensors loaded;
    for (const HostTensor& input : inputs)
      loaded.push_back(graph.host_load(graph.stream({std::to_string(loaded.size()), input.type()})));
    int count = 0;
    for (const Tensor& output : formula(loaded))
      graph.host_store(graph.stream({std::to_string(count++), output.type(), true}), output);
  });
  return std::make_shared<Executable>(compile(graph, machine, options));
}

NamedTensors numbered(const HostTensors& inputs) {
  NamedTensors named;
  for (const HostTensor& input : inputs) named.emplace(std::to_string(named.size()), input);
  return named;
}

ModelSession::Result run_formula(const Machine& machine, const HostTensors& inputs, const Formula& formula,
                                 const CompileOptions& options) {
  const auto executable = compile_formula(machine, inputs, formula, options);
  return ModelSession(executable, device_for(*executable)).run(numbered(inputs));
}

std::string listing(std::string_view stage, const HostTensors& inputs, const Formula& formula, CompileOptions options) {
  std::string found;
  options.observer = [&](std::string_view name, const std::string& text) {
    if (name == stage) found = text;
  };
  compile_formula(load_machine("small"), inputs, formula, options);
  return found;
}

int count_of(std::string_view phrase, std::string_view text) {
  int count = 0;
  for (size_t at = text.find(phrase); at != std::string_view::npos; at = text.find(phrase, at + 1)) ++count;
  return count;
}

HostTensor Random::tensor(const TensorType& type, int64_t least, int64_t most) {
  return tabulate(type, [&](const Shape&) { return static_cast<double>(between(least, most)); });
}

HostTensor Random::fractions(const Shape& shape) {
  return tabulate({DataType::float32, shape},
                  [&](const Shape&) { return static_cast<double>(between(-1'000'000, 1'000'000)) / 1e6; });
}

HostTensor tabulate(const TensorType& type, const std::function<double(const Shape&)>& element) {
  std::vector<double> values(type.elements());
  Shape index(type.shape.size(), 0);
  for (double& value : values) {
    value = element(index);
    next_index(index, type.shape);
  }
  return HostTensor::from_reals(type, values);
}

double at(const HostTensor& tensor, const Shape& index) {
  int64_t flat = 0;
  const int64_t* extent = tensor.shape().data();
  for (const int64_t *next = index.data(), *end = next + index.size(); next != end;) flat = flat * *extent++ + *next++;
  return tensor.real(flat);
}

HostTensor floats(const Shape& shape, const std::vector<double>& values) {
  return HostTensor::from_reals({DataType::float32, shape}, values);
}

testing::AssertionResult matches(const HostTensor& actual, const HostTensor& expected, double tolerance) {
  const std::string mismatch = compare(actual, expected, {tolerance, tolerance}).mismatch;
  return mismatch.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << mismatch;
}

}  // namespace ipusim::test
