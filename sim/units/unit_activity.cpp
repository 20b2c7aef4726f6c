#include "sim/units/unit_activity.hpp"

#include "spec/costs/mac_counts.hpp"

namespace ipusim::sim {

void count_activity(const VectorCall& call, Activity& activity) {
  const isa::VectorOperation& op = call.op;
  const Window window = call.window();
  if (window.empty()) return;
  const isa::VectorOpTraits& traits = isa::traits_of(op.op);
  int64_t widest_bits = 0;
  const auto add_operand = [&](const isa::VectorOperand& operand, int64_t rows, int64_t columns) {
    if (operand.immediate != 0) return;
    const int64_t bits = isa::format_of(operand.type).bits;
    widest_bits = std::max(widest_bits, bits);
    // An element that is repeated along a row stays in a register.
    activity[Count::sram_bytes] += (rows * (operand.column_stride == 0 ? 1 : columns) * bits + 7) >> 3;
  };
  for (int source = 0; source < (op.form == isa::VectorForm::map ? traits.sources : 1); ++source)
    add_operand(op.sources[source], window.rows, window.columns);
  add_operand(op.result, op.form == isa::VectorForm::reduce_columns ? 1 : window.rows,
              op.form == isa::VectorForm::reduce_rows ? 1 : window.columns);
  const Count plain = widest_bits < 32 ? Count::vector_halves : Count::vector_words;
  activity[traits.slow ? Count::vector_functions : plain] += window.rows * window.columns;
}

void count_activity(const Machine& machine, const MatrixCall& call, Activity& activity) {
  const MatrixInstruction& op = call.op;
  const Window window = call.window();
  if (window.empty()) return;
  const int64_t rows = op.groups * window.rows;
  activity[mac_count_of_form[static_cast<size_t>(op.precision)]] += rows * op.depth() * window.columns;

  // The rows stream past each block of weights, and their sums are read and written once for each block of the depth.
  int64_t inputs = rows * op.depth(), depth_blocks = 1;
  if (op.method != isa::MatrixMethod::whole) {
    const BlockedProduct product = op.product_of(window);
    const WeightBlock block(machine, product.precision, product.method);
    const int64_t tap_blocks = product.segments * steps_for(product.taps, block.taps);
    depth_blocks = tap_blocks * steps_for(product.channels, block.channels);
    inputs = product.groups * tap_blocks * streamed_positions(block, product) * product.channels *
             steps_for(product.columns, block.columns);
  }
  int64_t bytes =
      inputs * isa::operand_size(op.precision) + 2 * depth_blocks * rows * window.columns * isa::sum_size(op.precision);
  // The workers share one load of the weights, which counts for the slice that has the first row.
  if (window.first_row == 0) {
    bytes += isa::weight_bytes(op.precision, op.groups * op.depth() * window.columns);
    if (op.has_weight_scales != 0) bytes += op.scales_extent().bytes();
  }
  activity[Count::sram_bytes] += bytes;
}

}  // namespace ipusim::sim
