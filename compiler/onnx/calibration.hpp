#pragma once

/// @file
/// Measures the ranges of a model's activations, from which the importer derives their fp8 scales.

#include "compiler/onnx/precision.hpp"
#include "runtime/model_session.hpp"

namespace ipusim::compiler {

/// Starts the name of each variable in which a calibrating program keeps the largest magnitude of an operand.
inline constexpr std::string_view range_variable_prefix = "range of ";

/// Runs a model that was imported with `ImportOptions::calibrating`, and returns the ranges over all replicas and all
/// of the session's runs so far. Throws InputError if an operand was not finite.
OperandRanges measured_ranges(ModelSession& session, const NamedTensors& inputs);

}  // namespace ipusim::compiler
