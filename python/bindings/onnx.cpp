// ONNX files, and the sessions that run them.

#include <fmt/format.h>
#include <nanobind/stl/tuple.h>

#include "compiler/onnx/calibration.hpp"
#include "compiler/onnx/model.hpp"
#include "python/bindings/casters.hpp"
#include "python/bindings/counters.hpp"
#include "python/bindings/runs.hpp"

namespace ipusim::python {
namespace {

using compiler::DeclaredValue;
using compiler::ImportOptions;
using compiler::OnnxModel;

/// It is destroyed without the GIL, as an engine is.
class PythonSession : GilRelease, public ModelSession {
 public:
  PythonSession(std::shared_ptr<const Executable> executable, std::shared_ptr<Device> device, bool timing_only)
      : ModelSession(std::move(executable), std::move(device), timing_only ? RunMode::timing_only : RunMode::full) {}
  PythonSession(const PythonSession&) = delete;
  PythonSession& operator=(const PythonSession&) = delete;
  ~PythonSession() { others_go_on.emplace(); }
};

NamedTensors named(const Arrays& arrays) { return {arrays.begin(), arrays.end()}; }

/// Gives the outputs and the counters. For a run of several batches, it also gives the cycles from one to the next.
std::tuple<std::vector<HostTensor>, NamedCounters, std::optional<double>> run_model(PythonSession& session,
                                                                                    const Arrays& inputs,
                                                                                    const std::string& profile,
                                                                                    const std::string& name) {
  session.engine().device().owner().check("the device");
  ModelSession::Result result;
  run_watched(session.engine(), {}, profile, name, [&](RunOptions options) {
    return std::async(std::launch::async, [&, options = std::move(options)] {
      result = session.run(named(inputs), options);
      return result.counters;
    });
  });
  return {result.outputs, by_name(result.counters), result.rates ? std::optional(result.rates->period) : std::nullopt};
}

void set_precision(ImportOptions& options, std::string_view name) {
  const auto& names = compiler::precision_names;
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) throw InputError("the precision must be one of {}, not '{}'", fmt::join(names, ", "), name);
  options.precision = static_cast<compiler::Precision>(found - names.begin());
}

}  // namespace

void bind_onnx(nb::module_& module) {
  nb::class_<DeclaredValue>(module, "DeclaredValue")
      .def_ro("name", &DeclaredValue::name)
      .def_ro("element_type", &DeclaredValue::element_type)
      .def_ro("shape", &DeclaredValue::shape);

  nb::class_<ImportOptions>(module, "ImportOptions")
      .def(nb::init<>())
      .def("set_precision", &set_precision)
      .def_rw("half_partials", &ImportOptions::half_partials)
      .def_rw("batches", &ImportOptions::batches)
      .def_rw("io_tiles", &ImportOptions::io_tiles)
      .def_rw("calibrating", &ImportOptions::calibrating)
      .def_rw("absent_weights", &ImportOptions::absent_weights)
      .def(
          "calibrate",
          [](ImportOptions& options, PythonSession& session, const Arrays& inputs) {
            options.ranges = compiler::measured_ranges(session, named(inputs));
          },
          WithoutGil());

  nb::class_<OnnxModel>(module, "OnnxModel")
      .def(nb::init<const std::filesystem::path&>(), WithoutGil())
      .def("__init__",
           [](OnnxModel* self, const std::filesystem::path& name, const nb::bytes& content) {
             new (self) OnnxModel(name, std::string(content.c_str(), content.size()));
           })
      .def_prop_ro("inputs", &OnnxModel::declared_inputs)
      .def_prop_ro("outputs", &OnnxModel::declared_outputs)
      .def_prop_ro("required_inputs", &OnnxModel::input_names)
      .def("input_type", &OnnxModel::input_type)
      .def_prop_ro("warnings", &OnnxModel::warnings)
      .def(
          "import_into",
          [](const OnnxModel& model, compiler::Graph& graph, const Arrays& inputs, const ImportOptions& options) {
            model.import_into(graph, {}, named(inputs), options);
          },
          WithoutGil());

  nb::class_<PythonSession>(module, "ModelSession")
      .def(nb::init<std::shared_ptr<const Executable>, std::shared_ptr<Device>, bool>(), WithoutGil())
      .def("run", &run_model, WithoutGil());
}

}  // namespace ipusim::python
