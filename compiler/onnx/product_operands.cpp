#include "compiler/onnx/product_operands.hpp"

#include <algorithm>

namespace ipusim::compiler {
namespace {

using ProductOperands = std::vector<ProductOperand>;
using enum ProductOperand::Kind;

int64_t rank_of_input(const Call& call, size_t input) {
  return call.has(input) && !call.value(input).is_sequence() ? static_cast<int64_t>(call[input].rank()) : 0;
}

ProductOperands matrix_operands(const Call& call) {
  const bool is_vector = rank_of_input(call, 1) == 1;
  return {{0, {call.flag("transA") ? -2 : -1}}, {1, {call.flag("transB") || is_vector ? -1 : -2}}};
}

template <int64_t channels>
ProductOperands convolution_operands(const Call& call) {
  Shape summed = {channels};
  for (int64_t axis = 2; axis < rank_of_input(call, 1); ++axis) summed.push_back(axis);
  return {{0, {1}}, {1, summed}};
}

ProductOperands recurrent_operands(const Call& /*call*/) { return {{1, {-1}, weights}, {2, {-1}, weights}}; }

ProductOperands gathered_table(const Call& call) {
  const int64_t rank = rank_of_input(call, 0);
  if (rank < 2) return {};
  const int64_t picked = call.integer("axis", 0);
  return {{0, {picked == -1 || picked == rank - 1 ? -2 : -1}, table}};
}

ProductOperands embedding_tables(const Call& /*call*/) {
  return {{2, {-1}, table}, {3, {-1}, table}, {4, {-1}, table}};
}

/// An axis is summed if both factors have its letter and the result lacks it.
ProductOperands einsum_operands(const Call& call) {
  std::string equation(call.text("equation"));
  std::erase(equation, ' ');
  const size_t comma = equation.find(',');
  const size_t arrow = std::min(equation.find("->"), equation.size());
  if (call.input_count() != 2 || comma >= arrow) return {};
  const std::array terms = {equation.substr(0, comma), equation.substr(comma + 1, arrow - comma - 1)};
  ProductOperands operands;
  for (size_t input = 0; input < terms.size(); ++input) {
    const std::string& term = terms[input];
    Shape summed;
    for (size_t place = term.size(); place-- > 0;) {
      const char letter = term[place];
      if (letter == '.' || terms[1 - input].find(letter) == std::string::npos ||
          equation.find(letter, arrow) != std::string::npos)
        continue;
      // A letter after an ellipsis counts its axis from the end.
      summed.push_back(static_cast<int64_t>(place) - (term.find('.') < place ? std::ssize(term) : 0));
    }
    if (!summed.empty()) operands.push_back({input, summed});
  }
  return operands;
}

struct ProductRow {
  std::string_view name;
  ProductOperands (*operands)(const Call&);
};

constexpr auto product_rows = std::to_array<ProductRow>({
    {"Conv", convolution_operands<1>},
    {"ConvTranspose", convolution_operands<0>},
    {"DeformConv", convolution_operands<1>},
    {"Einsum", einsum_operands},
    {"GRU", recurrent_operands},
    {"Gather", gathered_table},
    {"Gemm", matrix_operands},
    {"GroupedMatMul", matrix_operands},
    {"LSTM", recurrent_operands},
    {"MatMul", matrix_operands},
    {"RNN", recurrent_operands},
    {"com.microsoft.Attention", matrix_operands},
    {"com.microsoft.EmbedLayerNormalization", embedding_tables},
    {"com.microsoft.FusedConv", convolution_operands<1>},
    {"com.microsoft.FusedGemm", matrix_operands},
    {"com.microsoft.FusedMatMul", matrix_operands},
    {"com.microsoft.GemmFastGelu", matrix_operands},
});

}  // namespace

std::vector<ProductOperand> product_operands(std::string_view name, const Call& call) {
  const auto* row = std::ranges::find(product_rows, name, &ProductRow::name);
  if (row == product_rows.end()) return {};
  ProductOperands found;
  for (ProductOperand& operand : row->operands(call)) {
    const int64_t rank = rank_of_input(call, operand.input);
    for (int64_t& axis : operand.summed) axis += axis < 0 ? rank : 0;
    if (std::ranges::all_of(operand.summed, [&](int64_t axis) { return axis >= 0 && axis < rank; }) &&
        is_float(call[operand.input].dtype()) && call[operand.input].elements() > 0)
      found.push_back(std::move(operand));
  }
  return found;
}

}  // namespace ipusim::compiler
