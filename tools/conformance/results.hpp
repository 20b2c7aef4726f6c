#pragma once

#include <span>

#include "tools/conformance/runner.hpp"

namespace ipusim::conformance {

size_t count_of(std::span<const Result> results, Result::Verdict verdict);

/// The first result that failed for the same reason as this one, which is among them, or null if this one is the first.
const Result* same_failure(std::span<const Result> results, const Result& result);
/// A line for each failure that later ones repeat.
std::string repeats_as_text(std::span<const Result> results);
/// With its line break.
std::string as_line(const Result& result);
std::string as_json(std::span<const Result> results);
std::string as_junit(std::span<const Result> results);

}  // namespace ipusim::conformance
