#include "sim/units/matrix_model.hpp"

#include <algorithm>

#include "sim/blocks/tile_memory.hpp"
#include "sim/units/matrix_methods.hpp"
#include "spec/float_bits.hpp"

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
    const bool whole = request.method == isa::MatrixMethod::whole;
    const int64_t channels = whole ? request.depth : request.channels;
    const BlockedProduct extents{.precision = request.precision,
                                 .method = request.method,
                                 .groups = request.groups,
                                 .rows = request.rows,
                                 .columns = request.columns,
                                 .segments = request.depth / (request.taps * channels),
                                 .taps = request.taps,
                                 .channels = channels,
                                 .line_rows = request.line_rows,
                                 .row_taps = request.row_taps};
    std::vector<DepthRun> runs;
    list_depth_runs(machine_, extents, request.taps * channels, channels, runs);
    std::vector<const float*> rows(request.rows);
    for (size_t group = 0; group < request.groups; ++group) {
      for (size_t row = 0; row < request.rows; ++row) rows[row] = &a[(group * request.rows + row) * request.depth];
      multiply({.a_rows = rows.data(),
                .b = &b[group * request.depth * request.columns],
                .c = &c[group * request.rows * request.columns],
                .rows = request.rows,
                .columns = request.columns,
                .b_stride = request.columns,
                .c_stride = request.columns,
                .runs = runs,
                .sums = form.sums,
                .accumulate = request.accumulate});
    }
    blocks::Response response{slice_issues(machine_, extents, request.weight_columns)};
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
