#pragma once

/// @file
/// Runs a compiled model as a function from named input tensors to output tensors.

#include <map>

#include "runtime/batch_rates.hpp"
#include "runtime/engine.hpp"

namespace ipusim {

using NamedTensors = std::map<std::string, HostTensor, std::less<>>;

/// Runs a compiled model: a program that reads each input stream once and writes each output stream once.
/// A model that was compiled for several batches is given the same inputs for each, and the outputs are the last one's.
/// With several replicas, axis 0 of each input is split between them, and their outputs are joined along it.
/// Threads may share a session; their runs take turns.
class ModelSession {
 public:
  ModelSession(std::shared_ptr<const Executable> executable, std::shared_ptr<Device> device,
               RunMode mode = RunMode::full)
      : engine_(std::move(executable), std::move(device), mode) {}

  /// The outputs and the measurements of one run.
  struct Result {
    /// The outputs in the model's order, with the types that it declares. In a timing-only run they have no values; see
    /// HostTensor::absent.
    std::vector<HostTensor> outputs;
    RunCounters counters;
    /// The rates at which batches went through, if the run streamed several.
    std::optional<BatchRates> rates;
  };

  /// Runs the model once. Throws InputError for an input that is missing or unknown, or has the wrong shape or type. An
  /// input whose value was fixed at compile time may be left out, and must otherwise have that value. In a timing-only
  /// run, an input that does not affect the cycles may be left out too.
  Result run(const NamedTensors& inputs, const RunOptions& options = {});

  Engine& engine() { return engine_; }

 private:
  Engine engine_;
};

/// Returns a model's inputs in order, with the shapes that they have for all replicas together.
std::vector<StreamInfo> model_inputs(const Executable& executable);
/// Returns a model's outputs in order, with the shapes that they have for all replicas together.
std::vector<StreamInfo> model_outputs(const Executable& executable);

/// How many batches a run of the model streams.
uint32_t model_batches(const Executable& executable);

/// Checks the inputs, and returns them in the model's order and the device's types. It throws as `ModelSession::run`
/// does, and needs no device. `advice` ends the message about an input that is missing.
std::vector<HostTensor> narrow_inputs(const Executable& executable, const NamedTensors& inputs,
                                      RunMode mode = RunMode::full, std::string_view advice = "");

}  // namespace ipusim
