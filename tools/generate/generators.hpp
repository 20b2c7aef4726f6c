#pragma once

#include "tools/generate/onnx_builder.hpp"
#include "tools/generate/parameters.hpp"

namespace ipusim::generate {

/// A kind of model that `ipusim generate` writes. The file depends only on the values of its parameters.
struct Generator {
  std::string name;
  std::vector<Parameter> parameters;
  Model (*build)(const Settings&);
};

const std::vector<Generator>& generators();

/// Throws InputError for an unknown kind.
const Generator& generator_named(std::string_view kind);

/// Throws InputError for an unknown kind, for a parameter that the kind does not have, and for values that make no
/// model, or one that is too large for ONNX.
Model generate_model(std::string_view kind, const ParameterValues& values);

}  // namespace ipusim::generate
