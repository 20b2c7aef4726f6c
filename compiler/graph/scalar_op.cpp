#include "compiler/graph/scalar_op.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace ipusim::compiler {
namespace {

template <typename Number>
constexpr ScalarOpInfo::Form<Number> form(isa::VectorOp instruction, Number (*evaluate)(Number, Number, Number)) {
  return {instruction, evaluate};
}

// A row's meaning is an expression in a, b and c.
#define FORM(Number, instruction, expression)                                                       \
  form<Number>(isa::VectorOp::instruction, []([[maybe_unused]] Number a, [[maybe_unused]] Number b, \
                                              [[maybe_unused]] Number c) { return static_cast<Number>(expression); })
#define REAL(instruction, expression) FORM(double, instruction, expression)
#define WHOLE(instruction, expression) FORM(int64_t, instruction, expression)

/// Unsigned arithmetic wraps.
constexpr uint64_t u(int64_t value) { return static_cast<uint64_t>(value); }

// In the order of ScalarOp.
constexpr auto operations = std::to_array<ScalarOpInfo>({
    {"cast", REAL(fmove, a), WHOLE(imove, a)},
    {"neg", REAL(fneg, -a)},
    {"abs", REAL(fabs, std::abs(a))},
    {"floor", REAL(ffloor, std::floor(a))},
    {"ceil", REAL(fceil, std::ceil(a))},
    {"round", REAL(fround, std::nearbyint(a))},
    {"sqrt", REAL(fsqrt, std::sqrt(a))},
    {"exp", REAL(fexp, std::exp(a))},
    {"log", REAL(flog, std::log(a))},
    {"tanh", REAL(ftanh, std::tanh(a))},
    {"add", REAL(fadd, a + b), WHOLE(iadd, u(a) + u(b))},
    {"sub", REAL(fsub, a - b), WHOLE(isub, u(a) - u(b))},
    {"mul", REAL(fmul, (a * b)), WHOLE(imul, u(a) * u(b))},
    {"div", REAL(fdiv, a / b),
     WHOLE(idiv, b == 0    ? u(-1)
                 : b == -1 ? 0 - u(a)
                           : u(a / b))},
    {"rem",
     {},
     WHOLE(irem, b == 0    ? a
                 : b == -1 ? 0
                           : a % b)},
    {"min", REAL(fmin, a < b || std::isnan(a) ? a : b), WHOLE(imin, std::min(a, b))},
    {"max", REAL(fmax, a > b || std::isnan(a) ? a : b), WHOLE(imax, std::max(a, b))},
    {"fma", REAL(fmadd, std::fma(a, b, c))},
    {"select", REAL(fselect, a != 0 ? b : c), WHOLE(iselect, a != 0 ? b : c)},
    {"equal", REAL(feq, a == b), WHOLE(ieq, a == b)},
    {"not_equal", REAL(fne, a != b), WHOLE(ine, a != b)},
    {"less", REAL(flt, a < b), WHOLE(ilt, a < b)},
    {"less_equal", REAL(fle, a <= b), WHOLE(ile, a <= b)},
    {"and", {}, WHOLE(iand, (a & b))},
    {"or", {}, WHOLE(ior, a | b)},
    {"xor", {}, WHOLE(ixor, a ^ b)},
    {"shift_left", {}, WHOLE(ishl, u(a) << (b & 31))},
    {"shift_right", {}, WHOLE(ishr, a >> (b & 31))},
    {"logistic", REAL(flogistic, a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a)))},
});

#undef WHOLE
#undef REAL
#undef FORM

}  // namespace

const ScalarOpInfo& info_of(ScalarOp op) { return operations.at(static_cast<size_t>(op)); }

}  // namespace ipusim::compiler
