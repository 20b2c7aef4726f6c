#include "compiler/ops/einsum.hpp"

#include <algorithm>
#include <map>
#include <string>

#include "compiler/ops/math.hpp"
#include "compiler/ops/products.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// An axis is labelled by its letter. Those under an ellipsis count back from -1, which lines them up to broadcast.
using Labels = Shape;

constexpr std::string_view ellipsis = "...";

bool has(const Labels& labels, int64_t label) { return std::find(labels.begin(), labels.end(), label) != labels.end(); }

/// Those of `labels` that are, or are not, among `others`.
Labels filtered(const Labels& labels, const Labels& others, bool among) {
  Labels kept;
  for (const int64_t label : labels) {
    if (has(others, label) == among) kept.push_back(label);
  }
  return kept;
}

Labels parse(std::string_view term, int64_t hidden_axes) {
  const size_t dots = term.find(ellipsis);
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    const char letter = term[i];
    if (i == dots) {
      for (int64_t label = -hidden_axes; label < 0; ++label) labels.push_back(label);
      i += ellipsis.size() - 1;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      throw InputError("the term '{}' may hold only letters and one '...'", term);
    }
  }
  return labels;
}

/// Intermediate results of narrow floats stay in float32, and only the final one is rounded.
Tensor unrounded(Tensor x) { return is_float(x.dtype()) ? widened(x) : x; }

/// A tensor whose axes have distinct labels, and none the extent 1.
struct Term {
  Tensor value;
  Labels labels;

  [[nodiscard]] Shape axes(const Labels& wanted) const {
    Shape found;
    for (const int64_t label : wanted) found.push_back(std::find(labels.begin(), labels.end(), label) - labels.begin());
    return found;
  }
  [[nodiscard]] Shape extents(const Labels& wanted) const { return pick(value.shape(), axes(wanted)); }

  [[nodiscard]] Term summed_to(const Labels& kept) const {
    const Shape gone = axes(filtered(labels, kept, false));
    if (gone.empty()) return *this;
    return {squeeze(reduce(unrounded(value), ScalarOp::add, gone), gone), filtered(labels, kept, true)};
  }
  [[nodiscard]] Tensor as_matrices(const Labels& batch, const Labels& rows, const Labels& columns) const {
    return reshape(transpose(value, axes(joined({batch, rows, columns}))),
                   {element_count(extents(batch)), element_count(extents(rows)), element_count(extents(columns))});
  }
};

/// Takes diagonals and drops axes that broadcast. Checks the others against `extents`, and adds them there.
Term term_of(Tensor x, const Labels& labels, std::map<int64_t, int64_t>& extents) {
  const Shape steps = row_major_strides(x.shape());
  Term term;
  Shape shape;
  Shape strides;
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    const int64_t extent = x.shape()[axis];
    int64_t& settled = extents.try_emplace(labels[axis], extent).first->second;
    if (extent == 1) continue;
    if (settled != 1 && settled != extent)
      throw InputError("axes of {} and {} have the same label in the equation", settled, extent);
    settled = extent;
    if (!has(term.labels, labels[axis])) {
      term.labels.push_back(labels[axis]);
      shape.push_back(extent);
      strides.push_back(0);
    }
    strides[term.axes({labels[axis]})[0]] += steps[axis];
  }
  term.value = strided(x, shape, 0, strides);
  return term;
}

Term product(const Term& left, const Term& right, const Labels& kept) {
  const Term a = left.summed_to(joined({kept, right.labels}));
  const Term b = right.summed_to(joined({kept, left.labels}));
  const Labels shared = filtered(a.labels, b.labels, true);
  const Labels batch = filtered(shared, kept, true);
  const Labels summed = filtered(shared, kept, false);
  const Labels rows = filtered(a.labels, shared, false);
  const Labels columns = filtered(b.labels, shared, false);
  Tensor first = a.as_matrices(batch, rows, summed);
  Tensor second = b.as_matrices(batch, summed, columns);
  if (summed.empty() || first.dtype() != second.dtype()) {
    first = unrounded(first);
    second = unrounded(second);
  }
  return {reshape(summed.empty() ? first * second : matmul_sums(first, second),
                  joined({a.extents(batch), a.extents(rows), b.extents(columns)})),
          joined({batch, rows, columns})};
}

}  // namespace

Tensor einsum(std::string_view equation, const Tensors& operands) {
  constexpr size_t longest = 1024;
  if (equation.size() > longest) throw InputError("an equation may have {} characters", longest);
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string sources = text.substr(0, arrow);
  if (std::ranges::count(sources, ',') + 1 != std::ssize(operands))
    throw InputError("the equation '{}' is not for {} operands", equation, operands.size());

  std::map<int64_t, int64_t> extents;
  std::vector<Term> terms;
  size_t start = 0;
  for (const Tensor& operand : operands) {
    if (operand.dtype() != operands[0].dtype())
      throw InputError("the operands are {} and {}", name_of(operands[0].dtype()), name_of(operand.dtype()));
    const std::string term = sources.substr(start, sources.find(',', start) - start);
    start += term.size() + 1;
    const Labels labels = parse(term, std::ssize(operand.shape()) - std::ssize(parse(term, 0)));
    if (labels.size() != operand.rank())
      throw InputError("the term '{}' does not fit an operand of {}", term, to_string(operand.shape()));
    terms.push_back(term_of(operand, labels, extents));
  }

  Labels output;
  if (arrow != std::string::npos) {
    output = parse(text.substr(arrow + 2), extents.empty() ? 0 : -extents.begin()->first);
  } else {
    for (const auto& [label, extent] : extents) {
      if (label < 0 || std::ranges::count(sources, label) == 1) output.push_back(label);
    }
  }
  Shape shape;
  for (const int64_t label : output) {
    if (!extents.contains(label) || std::count(output.begin(), output.end(), label) > 1)
      throw InputError("the output of '{}' repeats a letter, or has one that no operand has", equation);
    shape.push_back(extents[label]);
  }

  Term result = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    Labels kept = output;
    for (size_t later = next + 1; later < terms.size(); ++later) kept = joined({kept, terms[later].labels});
    result = product(result, terms[next], kept);
  }
  result = result.summed_to(output);
  if (is_narrow_float(operands[0].dtype())) result.value = cast(result.value, operands[0].dtype());
  return reshape(transpose(result.value, result.axes(filtered(output, result.labels, true))), shape);
}

}  // namespace ipusim::compiler
