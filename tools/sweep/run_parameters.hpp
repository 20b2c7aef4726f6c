#pragma once

#include "spec/machine/machine.hpp"
#include "tools/generate/parameters.hpp"

namespace ipusim::sweep {

/// A parameter that any model has, whether it is read or generated.
struct RunParameter {
  generate::Parameter parameter;
  /// The option of `ipusim run` that it is passed as.
  std::string_view option;
};

inline constexpr std::array run_parameters = {
    RunParameter{{.name = "replicas", .least = 1, .most = max_chips}, "--replicas"},
    RunParameter{{.name = "stages", .least = 1, .most = max_chips, .words = {"auto"}}, "--pipeline"},
    RunParameter{{.name = "tensor_parallel", .least = 1, .most = max_chips}, "--tensor-parallel"},
    RunParameter{{.name = "weights", .words = {"tiles", "remote"}}, "--weights"},
    RunParameter{{.name = "precision", .words = {"f32", "f16", "bf16", "fp8", "int8", "int4"}}, "--precision"},
    RunParameter{{.name = "partials", .words = {"f32", "f16"}}, "--partials"},
    RunParameter{{.name = "batches", .least = 1, .most = 1'000'000}, "--batches"},
    RunParameter{{.name = "io_tiles", .most = UINT16_MAX}, "--io-tiles"},
    RunParameter{{.name = "max_cycles", .most = int64_t{1} << 60}, "--max-cycles"},
};

}  // namespace ipusim::sweep
