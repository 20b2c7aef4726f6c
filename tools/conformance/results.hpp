#pragma once

#include <span>

#include "tools/conformance/runner.hpp"

namespace ipusim::conformance {

size_t count_of(std::span<const Result> results, Result::Verdict verdict);

/// With its line break.
std::string as_line(const Result& result);
std::string as_json(std::span<const Result> results);
std::string as_junit(std::span<const Result> results);

}  // namespace ipusim::conformance
