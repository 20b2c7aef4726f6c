#include "sim/units/vector_unit.hpp"

#include <bit>

#include "sim/units/float_traps.hpp"
#include "sim/units/integer_checks.hpp"
#include "sim/units/vector_operands.hpp"

namespace ipusim::sim {
namespace {

using isa::ElementType;
using isa::VectorForm;
using isa::VectorOp;

/// The unit reads this many elements of a row before it writes any. That shows only if operands overlap.
constexpr int64_t burst = 256;
using Buffer = std::array<uint32_t, burst + TileMemory::slack_bytes / 4>;

bool well_formed(const isa::VectorOperation& op) {
  if (static_cast<uint8_t>(op.op) >= isa::vector_op_count || op.form > VectorForm::reduce_columns ||
      op.slice_axis > isa::SliceAxis::columns || uint64_t{op.rows} * op.columns > isa::max_vector_elements) {
    return false;
  }
  const auto valid = [](const isa::VectorOperand& operand) {
    return operand.immediate != 0 || (static_cast<uint8_t>(operand.type) < isa::element_type_count &&
                                      (operand.address & (isa::size_of(operand.type) - 1)) == 0);
  };
  const isa::VectorOpTraits& traits = isa::traits_of(op.op);
  const bool reduces = op.form != VectorForm::map;
  return (traits.reduces || !reduces) && op.result.immediate == 0 && op.result.type != ElementType::i4 &&
         valid(op.result) && std::all_of(op.sources, op.sources + (reduces ? 1 : traits.sources), valid);
}

class Execution : public VectorOperands {
 public:
  Execution(const isa::VectorOperation& operation, const Window& window, RandomGenerator& random, uint32_t float_traps)
      : VectorOperands(operation, window),
        random_(random),
        traps_((op.flags & isa::quiet) == 0 && traits.float_result() ? float_traps : 0) {}

  void run(TileMemory& memory, bool is_misled) {
    if (memory.is_timing_only() && !computes(memory, is_misled)) return;
    prepare(memory);
    switch (op.form) {
      case VectorForm::map:
        return !FloatWatch::enabled(traps_) && in_place_possible() ? map_in_place() : map_in_bursts();
      case VectorForm::reduce_rows: return reduce_rows();
      case VectorForm::reduce_columns: return reduce_columns();
    }
  }

  /// The same, with the arithmetic done by a block. Returns the issue slots that the block took.
  int64_t run_in(blocks::Block<blocks::VectorRequest>& datapath, const Machine& machine, TileMemory& memory,
                 Cycles cycle) {
    prepare(memory);
    blocks::VectorRequest request{op.op,
                                  op.form,
                                  static_cast<uint32_t>(rows),
                                  static_cast<uint32_t>(columns),
                                  static_cast<uint32_t>(lane_bytes(machine)),
                                  halves()};
    const std::array dense = {&request.a, &request.b, &request.c};
    for (size_t i = 0; i < count; ++i) {
      dense[i]->resize(rows * columns);
      for (int64_t row = 0; row < rows; ++row)
        load_lanes(sources[i].at(row, 0), traits.float_sources(), std::span(*dense[i]).subspan(row * columns, columns));
    }
    const blocks::Response response = datapath.transact(request, cycle);
    const int64_t width = op.form == VectorForm::reduce_rows ? 1 : columns;
    Buffer output{};
    for (int64_t row = 0; row < std::ssize(response.data) / width; ++row) {
      for (int64_t column = 0; column < width; column += burst) {
        const int64_t length = std::min(burst, width - column);
        std::copy_n(&response.data[row * width + column], length, output.begin());
        write(output, row, column, length);
      }
    }
    return response.time;
  }

 private:
  using Operand = SlicedOperand;

  void prepare(TileMemory& memory) {
    const bool checks = (op.flags & (isa::checks_overflow | isa::checks_divisor)) != 0;
    find_operands(memory, checks || FloatWatch::enabled(traps_));
    kernels_ = &vector_kernels();
    if (checks) check_integers();
  }

  /// In a timing-only run, notes whether the result will be known, and returns that.
  bool computes(TileMemory& memory, bool is_misled) {
    const auto is_known = [&](const Operand& one) {
      if (one.is_immediate || memory.knows(one.extent.range())) return true;
      // What lies between its elements does not matter.
      bool knows_all = one.type != ElementType::i4 &&
                       memory.knows({static_cast<uint32_t>(one.start), static_cast<uint32_t>(one.start + 1)});
      if (knows_all) for_each_run(one, [&](AddressRange run) { knows_all &= memory.knows(run); });
      return knows_all;
    };
    // An AND with zeros needs nothing of its other operand.
    const auto is_zero = [&](const Operand& one) {
      if (one.is_immediate || !is_known(one)) return false;
      const std::span bytes(memory.readable(one.extent.range()), one.extent.bytes());
      return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
    };
    const bool has_sources =
        std::ranges::all_of(used(), is_known) ||
        (op.op == VectorOp::iand && op.form == VectorForm::map && std::ranges::any_of(used(), is_zero));
    const bool is_computed = !is_misled && has_sources && (!draws() || random_.is_known);
    if (draws()) random_.is_known = is_computed;
    const auto note = [&](AddressRange run) { is_computed ? memory.learn(run) : memory.forget(run); };
    const AddressRange all = result.extent.range();
    if (result_is_dense()) {
      note(all);
    } else if (is_computed ? !memory.knows(all) : memory.knows_any(all)) {
      for_each_run(result, note);
    }
    return is_computed;
  }

  void find_operands(TileMemory& memory, bool may_fault) {
    const auto is_reread = [&](const Operand& source) { return source.extent.overlaps(result.extent); };
    const bool whole = memory.shares_any(result.extent.range()) && !may_fault && result_is_dense() &&
                       std::ranges::none_of(used(), is_reread);
    result.find_at(memory.writable(result.extent.range(), TileMemory::Write{whole}));
    for (Operand& source : used()) {
      if (!source.is_immediate) source.find_at(memory.readable(source.extent.range()));
    }
  }

  [[nodiscard]] VectorKernels::Map kernel() const { return kernels_->map[static_cast<size_t>(op.op)]; }

  [[gnu::noinline]] void check_integers() const {
    const IntegerChecks checks(op);
    if (!checks.needed()) return;
    const Operand& first = sources[0];
    if (op.form == VectorForm::reduce_columns) {
      for (int64_t column = 0; column < columns; ++column) {
        Elements terms = first.at(0, column);
        terms.stride = first.row_stride;
        checks.check_total(terms, rows);
      }
      return;
    }
    for (int64_t row = 0; row < rows; ++row) {
      if (op.form == VectorForm::reduce_rows) {
        checks.check_total(first.at(row, 0), columns);
      } else {
        checks.check_pairs(first.at(row, 0), sources[count - 1].at(row, 0), columns);
      }
    }
  }

  [[nodiscard]] bool in_place_possible() const {
    if (op.op == VectorOp::random || !result.is_lanes(traits.float_result()) || result.column_stride == 0) {
      return false;
    }
    return std::all_of(sources.begin(), sources.begin() + count, [&](const Operand& source) {
      return source.is_lanes(traits.float_sources()) &&
             (!source.extent.overlaps(result.extent) || source.same_as(result));
    });
  }

  void map_in_place() {
    std::array<Lanes, 3> lanes{};
    // Rows that follow one another in every operand are one long row.
    bool is_one_row = result.row_stride == columns;
    for (size_t i = 0; i < count; ++i) {
      lanes[i] = sources[i].lanes();
      is_one_row &= sources[i].row_stride == sources[i].column_stride * columns;
    }
    kernel()(is_one_row ? 1 : rows, is_one_row ? rows * columns : columns, result.lanes(), lanes.data());
  }

  /// Up to a burst of one row of a source, converted into `buffer` if it must be.
  Lanes read(const Operand& source, int64_t row, int64_t column, int64_t length, Buffer& buffer) const {
    if (source.is_lanes(traits.float_sources())) return source.lanes(row, column);
    const bool repeated = source.column_stride == 0;
    load_lanes(source.at(row, column), traits.float_sources(), std::span(buffer).first(repeated ? 1 : length));
    return {buffer.data(), 0, repeated};
  }

  /// Raises the exception of a result that is not finite, unless the operands at its place excuse it.
  [[gnu::noinline]] void check_exceptions(FloatWatch watch, float value, int64_t row, int64_t column) const {
    const int64_t folded = op.form == VectorForm::map ? 1 : op.form == VectorForm::reduce_rows ? columns : rows;
    std::array<uint32_t, 1 + TileMemory::slack_bytes / 4> lane{};
    for (size_t i = 0; i < count; ++i) {
      for (int64_t k = 0; k < folded; ++k) {
        const bool along_row = op.form == VectorForm::reduce_rows;
        load_lanes(sources[i].at(along_row ? row : row + k, along_row ? k : column), true, std::span(lane).first(1));
        watch.read(std::bit_cast<float>(lane[0]));
      }
    }
    watch.wrote(value, (op.op == VectorOp::fdiv || op.op == VectorOp::flog) && std::bit_cast<float>(lane[0]) == 0);
  }

  void write(Buffer& buffer, int64_t row, int64_t column, int64_t length) {
    const bool saturates = (op.flags & isa::saturates) != 0;
    if (FloatWatch::enabled(traps_)) {
      const FloatWatch watch(traps_, format_of(saturates ? ElementType::f32 : result.type));
      for (int64_t i = 0; i < length; ++i) {
        const auto value = std::bit_cast<float>(buffer[i]);
        if (!watch.stays_finite(value)) check_exceptions(watch, value, row, column + i);
      }
    }
    Elements places = result.at(row, column);
    if (op.form == VectorForm::reduce_rows) places.stride = result.row_stride;
    store_lanes(std::span(buffer).first(length), traits.float_result(), places,
                (op.flags & isa::stochastic) != 0 ? &random_ : nullptr, saturates);
  }

  void map_in_bursts() {
    std::array<Buffer, 3> inputs;
    Buffer output;
    std::array<Lanes, 3> lanes{};
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; column += burst) {
        const int64_t length = std::min(burst, columns - column);
        for (size_t i = 0; i < count; ++i) lanes[i] = read(sources[i], row, column, length, inputs[i]);
        if (op.op == VectorOp::random) {
          std::generate_n(output.begin(), length, [&] { return random_.next(); });
        } else {
          kernel()(1, length, {output.data(), 0, false}, lanes.data());
        }
        write(output, row, column, length);
      }
    }
  }

  /// totals[r][c] = op(totals[r][c], values[r][c]) for each r in turn. The rows of the totals may all be one.
  void fold(const Lanes& totals, const Lanes& values, int64_t height, int64_t width) const {
    if (height <= 0 || width <= 0) return;
    const std::array lanes = {totals, values};
    kernel()(height, width, lanes[0], lanes.data());
  }

  void reduce_columns() {
    const Operand& source = sources[0];
    Buffer totals;
    Buffer input;
    for (int64_t column = 0; column < columns; column += burst) {
      const int64_t length = std::min(burst, columns - column);
      load_lanes(source.at(0, column), traits.float_sources(), std::span(totals).first(length));
      const int64_t at_once = source.is_lanes(traits.float_sources()) ? rows - 1 : 1;
      for (int64_t row = 1; row < rows; row += at_once) {
        fold({totals.data(), 0, false}, read(source, row, column, length, input), at_once, length);
      }
      write(totals, 0, column, length);
    }
  }

  /// Folds one row into its interleaved parts.
  void fold_row(int64_t row, uint32_t* totals) const {
    Buffer input;
    const int64_t live = std::min(parts, columns);
    load_lanes(sources[0].at(row, 0), traits.float_sources(), std::span(totals, live));
    for (int64_t column = live; column < columns; column += burst) {
      const int64_t length = std::min(burst, columns - column);
      Lanes values = read(sources[0], row, column, length, input);
      values.row_stride = values.repeated ? 0 : parts;
      fold({totals, 0, false}, values, length / parts, parts);
      values.data = static_cast<uint32_t*>(values.data) + length / parts * values.row_stride;
      fold({totals, 0, false}, values, 1, length % parts);
    }
  }

  /// The same for several rows that kernels can read in place. Their sums do not wait for each other.
  void fold_rows(int64_t first, int64_t height, Buffer& totals) const {
    for (int64_t row = 0; row < height; ++row)
      std::memcpy(&totals[row * parts], sources[0].lanes(first + row).data, parts * sizeof(uint32_t));
    for (int64_t column = parts; column < columns; column += parts)
      fold({totals.data(), parts, false}, sources[0].lanes(first, column), height, std::min(parts, columns - column));
  }

  void reduce_rows() {
    // Rows go together unless their order could show.
    const bool in_order = FloatWatch::enabled(traps_) || draws() || sources[0].extent.overlaps(result.extent);
    const bool in_place = sources[0].is_lanes(traits.float_sources()) && sources[0].column_stride == 1;
    const int64_t at_once = in_order ? 1 : burst / parts;
    Buffer totals;
    for (int64_t first = 0; first < rows; first += at_once) {
      const int64_t height = std::min(at_once, rows - first);
      if (in_place && height > 2) {
        fold_rows(first, height, totals);
      } else {
        for (int64_t row = 0; row < height; ++row) fold_row(first + row, &totals[row * parts]);
      }
      for (int64_t half = parts / 2, live = std::min(parts, columns); half > 0; half /= 2) {
        fold({totals.data(), parts, false}, {&totals[half], parts, false}, height, live - half);
        live = std::min(live, half);
      }
      for (int64_t row = 1; row < height; ++row) totals[row] = totals[row * parts];
      write(totals, first, 0, height);
    }
  }

  static constexpr int64_t parts = isa::reduction_lanes;

  RandomGenerator& random_;
  uint32_t traps_;
  const VectorKernels* kernels_ = nullptr;
};

void check_extents(const VectorOperands& operands, const TileMemory& memory) {
  memory.check(operands.result.extent, true);
  for (const SlicedOperand& source : operands.used()) {
    if (!source.is_immediate) memory.check(source.extent, false);
  }
}

}  // namespace

VectorCall fetch_vector(const TileMemory& memory, TileAddress address, Slice slice) {
  const VectorCall call{fetch_operation<isa::VectorOperation>(memory, address), slice};
  if (!well_formed(call.op)) throw Trap(FaultCause::bad_operation, address.value);
  return call;
}

[[gnu::flatten]] int64_t execute_vector(const Machine& machine, TileMemory& memory, RandomGenerator& random,
                                        const VectorCall& call, uint32_t float_traps) {
  const Window window = call.window();
  if (window.empty()) return 0;
  Execution execution(call.op, window, random, float_traps);
  check_extents(execution, memory);
  execution.run(memory, call.is_misled);
  return execution.issues(machine);
}

int64_t execute_vector_in(blocks::Block<blocks::VectorRequest>& datapath, Cycles cycle, const Machine& machine,
                          TileMemory& memory, RandomGenerator& random, const VectorCall& call, uint32_t float_traps) {
  if (call.window().empty()) return 0;
  Execution execution(call.op, call.window(), random, float_traps);
  if (call.op.op == VectorOp::random || execution.rereads_result()) {
    datapath.leave_to_model();
    return execute_vector(machine, memory, random, call, float_traps);
  }
  check_extents(execution, memory);
  return execution.run_in(datapath, machine, memory, cycle);
}

[[gnu::flatten]] void repeat_vector(TileMemory& memory, RandomGenerator& random, const VectorCall& call) {
  Execution(call.op, call.window(), random, 0).run(memory, call.is_misled);
}

[[gnu::flatten]] Footprints footprints_of(const VectorCall& call) {
  const VectorOperands operands(call.op, call.window());
  Footprints footprints{.result = operands.footprint_of(operands.result), .is_sequential = operands.draws()};
  for (size_t i = 0; i < operands.count; ++i) {
    footprints.sources[i] = operands.footprint_of(operands.sources[i]);
    const bool in_place = call.op.form == VectorForm::map && operands.sources[i].same_as(operands.result) &&
                          operands.result.column_stride != 0;
    footprints.is_sequential |= !in_place && footprints.sources[i].overlaps(footprints.result);
  }
  return footprints;
}

bool checks_values(const VectorCall& call) { return IntegerChecks(call.op).needed(); }

}  // namespace ipusim::sim
