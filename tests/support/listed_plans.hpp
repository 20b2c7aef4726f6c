#pragma once

#include "tests/support/graphs.hpp"

namespace ipusim::test {

/// Runs formulas, and keeps the listings of the plans that ran.
class ListedPlans : public testing::Test {
 protected:
  HostTensors run(const Machine& machine, const HostTensors& inputs, const Formula& formula) {
    CompileOptions options;
    options.observer = [&](std::string_view stage, const std::string& text) {
      if (stage == "plan") last_plan = text;
    };
    HostTensors outputs = run_formula(machine, inputs, formula, options).outputs;
    plans += last_plan;
    return outputs;
  }

  std::string last_plan;
  std::string plans;
};

}  // namespace ipusim::test
