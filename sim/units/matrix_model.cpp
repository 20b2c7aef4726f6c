#include "sim/units/matrix_model.hpp"

#include <algorithm>

#include "sim/blocks/tile_memory.hpp"
#include "sim/units/kernels.hpp"
#include "spec/float_bits.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::sim {
namespace {

std::vector<float> widened(const std::vector<uint32_t>& words, const NumberFormat& format) {
  std::vector<float> values(words.size() + TileMemory::slack_bytes);
  std::ranges::transform(words, values.begin(), [&](uint32_t word) { return decode_float(format, word); });
  return values;
}

class MatrixModel : public blocks::Transactor<blocks::AmpRequest> {
 public:
  explicit MatrixModel(const Machine& machine) : machine_(machine) {}

  blocks::Response transact(const blocks::AmpRequest& request) override {
    const isa::MatrixForm& form = isa::form_of(request.precision);
    const NumberFormat& sums = format_of(form.sums);
    const std::vector<float> a = widened(request.a, format_of(form.operands));
    const std::vector<float> b = widened(request.b, format_of(form.operands));
    std::vector<float> c = widened(request.c, sums);
    std::vector<const float*> rows;
    for (size_t row = 0; row < request.rows; ++row) rows.push_back(&a[row * request.depth]);
    multiply({.a_rows = rows.data(),
              .b = b.data(),
              .c = c.data(),
              .rows = request.rows,
              .columns = request.columns,
              .segments = 1,
              .segment_depth = request.depth,
              .segment_stride = 0,
              .b_stride = request.columns,
              .c_stride = request.columns,
              .accumulate = request.accumulate});
    blocks::Response response{matrix_issues(
        machine_, {request.precision, request.rows, request.columns, request.depth, request.weight_columns})};
    for (const float sum : std::span(c).first(request.c.size())) response.data.push_back(encode_float(sums, sum));
    return response;
  }

 private:
  const Machine& machine_;
};

}  // namespace

std::unique_ptr<blocks::Transactor<blocks::AmpRequest>> make_matrix_model(const Machine& machine) {
  return std::make_unique<MatrixModel>(machine);
}

}  // namespace ipusim::sim
