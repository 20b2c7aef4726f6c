#include "runtime/tensor/comparison.hpp"

#include <fmt/format.h>

#include <cmath>

namespace ipusim {

Comparison compare(const HostTensor& actual, const HostTensor& expected, Tolerance tolerance) {
  if (actual.shape() != expected.shape() || narrowed(actual.type().type) != narrowed(expected.type().type)) {
    return {fmt::format("it is {}, but {} was expected", to_string(actual.type()), to_string(expected.type())),
            HUGE_VAL};
  }
  if (!is_float(expected.type().type)) tolerance = {};
  Comparison result;
  int64_t wrong = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < actual.type().elements(); ++i) {
    const double got = actual.real(i);
    const double wanted = expected.real(i);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    const double error = std::isfinite(got - wanted) ? std::abs(got - wanted) : HUGE_VAL;
    result.largest_error = std::max(result.largest_error, error);
    if (std::isfinite(error) && error <= tolerance.absolute + tolerance.relative * std::abs(wanted)) continue;
    if (wrong++ == 0) first = i;
  }
  if (wrong > 0) {
    result.mismatch = fmt::format("{} of {} elements differ; element {} is {:.9g}, but {:.9g} was expected", wrong,
                                  actual.type().elements(), first, actual.real(first), expected.real(first));
  }
  return result;
}

}  // namespace ipusim
