#include "compiler/tile/vector_nest.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "spec/machine/timing.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {
namespace {

using ValueKind = VectorFormula::Value::Kind;

/// The scalar instructions of the firmware's `vector_chain`, `vector_piece` and `vector_loops`.
struct VectorFirmware {
  /// A worker's issues on starting and ending, and for each operation.
  static constexpr int64_t chain_issues = 8;
  static constexpr int64_t piece_issues = 12;
  static constexpr int64_t operation_issues = 4;
  /// Chains of up to so many operations have vertices of their own, without a loop. These are their issues.
  static constexpr int64_t longest_unrolled = 4;
  static constexpr int64_t unrolled_chain_issues = 3;
  static constexpr int64_t unrolled_operation_issues = 2;
  /// The supervisor's cycles for a command, on entering and leaving `vector_loops`, between two iterations, and then
  /// for each address that it moves.
  static constexpr int64_t command_cycles = 12;
  static constexpr int64_t entry_cycles = 35;
  static constexpr int64_t iteration_cycles = 14;
  static constexpr int64_t address_cycles = 10;

  static const char* chain_vertex(size_t operations) {
    static constexpr std::array unrolled = {"vector_chain_1", "vector_chain_2", "vector_chain_3", "vector_chain_4"};
    static_assert(unrolled.size() == longest_unrolled);
    return operations <= unrolled.size() ? unrolled.at(operations - 1) : "vector_chain";
  }

  /// All that a worker issues for a chain of so many operations, apart from the unit's own work.
  static constexpr int64_t issues_of_chain(int64_t operations) {
    return operations <= longest_unrolled ? unrolled_chain_issues + operations * unrolled_operation_issues
                                          : chain_issues + operations * operation_issues;
  }
};

/// The memory for a vertex's intermediate values. With 8 KiB, the loop round the pieces adds about a tenth to a chain.
int64_t scratch_limit(const Machine& machine) { return std::min<int64_t>(8 << 10, machine.tile.memory / 64); }

/// Slots start at multiples of this, which suits every type.
constexpr int64_t slot_alignment = 8;

VectorFormula::Value value_of_step(size_t step) { return {ValueKind::step, static_cast<uint32_t>(step)}; }

}  // namespace

double vector_launch_cycles(const Machine& machine) {
  return static_cast<double>(VectorFirmware::command_cycles +
                             VectorFirmware::issues_of_chain(1) * machine.tile.workers);
}

VectorNest::VectorNest(const Machine& machine, VectorFormula formula, Shape extents, std::vector<VectorArray> arrays,
                       std::optional<size_t> folded_axis)
    : machine_(&machine),
      formula_(std::move(formula)),
      extents_(std::move(extents)),
      arrays_(std::move(arrays)),
      folded_axis_(folded_axis) {
  join_axes();
  choose_slots();
  const size_t one_row = extents_.size() - 2;
  const size_t one_column = one_row + 1;
  for (size_t rows = 0; rows <= one_row; ++rows) {
    for (size_t columns = 0; columns <= one_column; ++columns) {
      if (columns == rows || columns == one_row) continue;
      consider({rows, columns, isa::SliceAxis::rows});
      consider({rows, columns, isa::SliceAxis::columns});
    }
  }
}

/// Where every array goes on from one axis into another, the inner axis takes in the outer one. Axes of extent 1
/// are dropped.
void VectorNest::join_axes() {
  const auto can_join = [&](size_t outer, size_t inner) {
    return outer != inner && extents_[outer] > 1 && extents_[inner] > 1 && outer != folded_axis_ &&
           inner != folded_axis_ && std::ranges::all_of(arrays_, [&](const VectorArray& array) {
             return array.strides[outer] == array.strides[inner] * extents_[inner];
           });
  };
  for (size_t inner = 0; inner < extents_.size(); ++inner) {
    for (size_t outer = 0; outer < extents_.size();) {
      if (!can_join(outer, inner)) {
        ++outer;
        continue;
      }
      extents_[inner] *= std::exchange(extents_[outer], 1);
      outer = 0;
    }
  }
  for (size_t axis = extents_.size(); axis-- > 0;) {
    if (extents_[axis] > 1 || axis == folded_axis_) continue;
    const auto position = static_cast<ptrdiff_t>(axis);
    extents_.erase(extents_.begin() + position);
    for (VectorArray& array : arrays_) array.strides.erase(array.strides.begin() + position);
    if (folded_axis_ && *folded_axis_ > axis) --*folded_axis_;
  }
  extents_.resize(extents_.size() + 2, 1);
  for (VectorArray& array : arrays_) array.strides.resize(extents_.size(), 0);
}

/// Gives each step the result's memory if that is free, and otherwise the first slot that is. A slot only ever holds
/// elements of one size, so that the workers' slices of it never overlap.
void VectorNest::choose_slots() {
  const size_t steps = formula_.steps.size();
  std::vector<size_t> last_use(steps);
  size_t result_busy_until = folded_axis_ ? steps : 0;
  int64_t widest = 1;
  for (size_t step = 0; step < steps; ++step) {
    widest = std::max<int64_t>(widest, isa::lane_bytes_of(formula_.steps[step].type));
    for (const VectorFormula::Value source : formula_.steps[step].sources) {
      if (source.kind == ValueKind::step) last_use[source.number] = step;
      if (source.kind == ValueKind::array && arrays_[source.number].overwritten) result_busy_until = step;
    }
  }
  lanes_ = std::max<int64_t>(machine_->vector.bytes_per_issue / widest, 1);

  std::vector<size_t> busy_until;
  for (size_t step = 0; step < steps; ++step) {
    const int64_t size = isa::size_of(formula_.steps[step].type);
    if (step + 1 == steps || (size == isa::size_of(arrays_.back().type) && result_busy_until <= step)) {
      targets_.push_back({Operand::Kind::array, static_cast<uint32_t>(arrays_.size() - 1)});
      result_busy_until = last_use[step];
      continue;
    }
    size_t slot = 0;
    while (slot < slot_sizes_.size() && (slot_sizes_[slot] != size || busy_until[slot] > step)) ++slot;
    if (slot == slot_sizes_.size()) {
      slot_sizes_.push_back(size);
      busy_until.emplace_back();
    }
    busy_until[slot] = last_use[step];
    targets_.push_back({Operand::Kind::slot, static_cast<uint32_t>(slot)});
  }
  if (const int64_t bytes = std::reduce(slot_sizes_.begin(), slot_sizes_.end()); bytes > 0)
    capacity_ = std::max(scratch_limit(*machine_) / bytes, 2 * machine_->tile.workers * lanes_);
}

void VectorNest::consider(Mapping mapping) {
  // A reduction is shared out along the axis that it keeps, so that no two workers write the same result.
  if (folded_axis_ && mapping.whole() != *folded_axis_) return;
  const auto too_far = [&](const VectorArray& array) {
    return array.strides[mapping.columns] > std::numeric_limits<int16_t>::max();
  };
  const int64_t extent = extents_[mapping.sliced()];
  int64_t longest = capacity_ / extents_[mapping.whole()];
  if (longest == 0 || std::ranges::any_of(arrays_, too_far)) return;

  mapping.piece = extent;
  if (longest < extent) {
    const int64_t round = machine_->tile.workers * (mapping.slice_axis == isa::SliceAxis::rows ? 1 : lanes_);
    if (longest >= round) longest -= longest % round;
    mapping.piece = std::min(longest, round_up(ceil_div(extent, ceil_div(extent, longest)), round));
  }

  const Loops all = loops(mapping);
  const auto splits_a_byte = [&](const VectorArray& array) {
    return isa::format_of(array.type).is_packed() &&
           std::ranges::any_of(all, [&](const Loop& loop) { return loop.step * array.strides[loop.axis] % 2 != 0; });
  };
  if (std::ranges::any_of(arrays_, splits_a_byte)) return;
  const int64_t slot = machine_->tile.workers;
  const int64_t steps = std::ssize(formula_.steps);
  auto cycles = static_cast<double>(VectorFirmware::command_cycles);
  if (all.empty()) {
    cycles += static_cast<double>((VectorFirmware::issues_of_chain(steps) + issues(mapping, extent)) * slot);
  } else {
    int64_t overhead = VectorFirmware::iteration_cycles +
                       (VectorFirmware::piece_issues + steps * VectorFirmware::operation_issues) * slot;
    for (size_t step = 0; step < targets_.size(); ++step) {
      overhead += moves(targets_[step], all) ? VectorFirmware::address_cycles : 0;
      for (const VectorFormula::Value source : formula_.steps[step].sources)
        overhead += moves(operand_of(source), all) ? VectorFirmware::address_cycles : 0;
    }
    const int64_t full = (extent - 1) / mapping.piece;
    const int64_t worked = full * issues(mapping, mapping.piece) + issues(mapping, extent - full * mapping.piece);
    auto repeated = static_cast<double>((full + 1) * overhead + worked * slot);
    for (const Loop& loop : all) repeated *= loop.axis == mapping.sliced() ? 1 : static_cast<double>(loop.count);
    cycles += VectorFirmware::entry_cycles + repeated;
  }
  mapping.cycles = cycles;
  if (cycles < mapping_.cycles) mapping_ = mapping;
}

VectorNest::Operand VectorNest::operand_of(VectorFormula::Value value) const {
  if (value.kind == ValueKind::step) return targets_[value.number];
  return {value.kind == ValueKind::array ? Operand::Kind::array : Operand::Kind::immediate, value.number};
}

isa::ElementType VectorNest::type_of(VectorFormula::Value value) const {
  if (value.kind == ValueKind::immediate) return isa::ElementType::i32;
  return value.kind == ValueKind::step ? formula_.steps[value.number].type : arrays_[value.number].type;
}

WorkerSplit VectorNest::split(const Mapping& mapping, int64_t extent) const {
  return WorkerSplit::along(*machine_, mapping.slice_axis, extent, 1,
                            mapping.slice_axis == isa::SliceAxis::rows ? 1 : lanes_);
}

VectorNest::Loops VectorNest::loops(const Mapping& mapping) const {
  Loops all;
  if (const int64_t pieces = ceil_div(extents_[mapping.sliced()], mapping.piece); pieces > 1)
    all.push_back({mapping.sliced(), pieces, mapping.piece});
  for (size_t axis = 0; axis < extents_.size(); ++axis) {
    if (extents_[axis] > 1 && axis != mapping.rows && axis != mapping.columns) all.push_back({axis, extents_[axis], 1});
  }
  return all;
}

bool VectorNest::moves(Operand operand, const Loops& loops) const {
  return operand.kind == Operand::Kind::array &&
         std::ranges::any_of(loops, [&](const Loop& loop) { return arrays_[operand.number].strides[loop.axis] != 0; });
}

/// The issues of the unit's own work for the busiest worker, on a piece of this extent.
int64_t VectorNest::issues(const Mapping& mapping, int64_t extent) const {
  const int64_t share = split(mapping, extent).share;
  const bool by_rows = mapping.slice_axis == isa::SliceAxis::rows;
  const int64_t rows = by_rows ? share : extents_[mapping.rows];
  const int64_t columns = by_rows ? extents_[mapping.columns] : share;
  const auto lane_bytes = [&](VectorFormula::Value value) -> int64_t {
    const Operand operand = operand_of(value);
    if (operand.kind == Operand::Kind::immediate) return 1;
    const int64_t stride = operand.kind == Operand::Kind::slot ? 1 : arrays_[operand.number].strides[mapping.columns];
    return stride == 0 ? 1 : stride == 1 ? isa::lane_bytes_of(type_of(value)) : machine_->vector.bytes_per_issue;
  };
  int64_t total = 0;
  for (size_t index = 0; index < formula_.steps.size(); ++index) {
    const VectorFormula::Step& step = formula_.steps[index];
    int64_t widest = lane_bytes(value_of_step(index));
    for (const VectorFormula::Value source : step.sources) widest = std::max(widest, lane_bytes(source));
    const bool halves = step.type == isa::ElementType::f16 && type_of(step.sources[0]) == isa::ElementType::f16;
    total += vector_issues(*machine_, step.op, rows, columns, widest, halves);
  }
  return total;
}

int64_t VectorNest::slot_offset(size_t slot) const {
  const int64_t points = mapping_.piece * extents_[mapping_.whole()];
  int64_t offset = 0;
  for (const int64_t size : std::span(slot_sizes_).first(slot)) offset += round_up(points * size, slot_alignment);
  return offset;
}

VectorArgument VectorNest::argument(VectorFormula::Value value, std::span<const Place> places, Place scratch) const {
  const Operand operand = operand_of(value);
  if (operand.kind == Operand::Kind::immediate) return VectorArgument::immediate(operand.number);
  if (operand.kind == Operand::Kind::slot) {
    const int64_t columns = mapping_.slice_axis == isa::SliceAxis::rows ? extents_[mapping_.columns] : mapping_.piece;
    return VectorArgument::dense(scratch + slot_offset(operand.number), type_of(value), columns);
  }
  const Shape& strides = arrays_[operand.number].strides;
  return {places[operand.number], type_of(value), strides[mapping_.rows],
          static_cast<int16_t>(strides[mapping_.columns])};
}

Vertex VectorNest::vertex(TileId tile, std::span<const Place> places, Place scratch) const {
  const auto word = [](auto value) { return static_cast<uint32_t>(value); };
  const Loops all = loops(mapping_);
  const WorkerSplit workers = split(mapping_, mapping_.piece);
  const size_t steps = formula_.steps.size();
  Vertex vertex{.tile = tile,
                .function = all.empty() ? VectorFirmware::chain_vertex(steps) : "vector_loops",
                .workers = word(workers.workers),
                .supervises = !all.empty()};
  if (all.empty()) {
    vertex.append(abi::VectorChain{word(workers.share), word(steps)});
  } else {
    const auto piece = [&](size_t position, int64_t extent) {
      const WorkerSplit shares = split(mapping_, extent);
      return abi::VectorPiece{word(shares.share), word(extent), word(shares.workers),
                              word(sizeof(abi::VectorLoops) - position), word(steps * sizeof(isa::VectorOperation))};
    };
    vertex.append(abi::VectorLoops{
        piece(offsetof(abi::VectorLoops, first_piece), mapping_.piece),
        piece(offsetof(abi::VectorLoops, piece), mapping_.piece),
        piece(offsetof(abi::VectorLoops, last_piece), (extents_[mapping_.sliced()] - 1) % mapping_.piece + 1), 0});
  }

  const bool by_rows = mapping_.slice_axis == isa::SliceAxis::rows;
  std::vector<std::pair<size_t, uint32_t>> moving;
  for (size_t index = 0; index < steps; ++index) {
    const VectorFormula::Step& step = formula_.steps[index];
    isa::VectorOperation operation{.op = step.op,
                                   .slice_axis = mapping_.slice_axis,
                                   .flags = static_cast<uint8_t>(formula_.stochastic ? isa::stochastic : 0),
                                   .rows = word(by_rows ? mapping_.piece : extents_[mapping_.rows]),
                                   .columns = word(by_rows ? extents_[mapping_.columns] : mapping_.piece)};
    if (folded_axis_ && index + 1 == steps)
      operation.form = by_rows ? isa::VectorForm::reduce_rows : isa::VectorForm::reduce_columns;
    step.checks.apply_to(operation);
    boost::container::small_vector<VectorArgument, 3> sources;
    for (const VectorFormula::Value source : step.sources) sources.push_back(argument(source, places, scratch));
    const size_t position = append_operation(vertex, operation, argument(value_of_step(index), places, scratch),
                                             {sources.data(), sources.size()});
    const auto note = [&](Operand operand, size_t offset) {
      if (moves(operand, all)) moving.emplace_back(position + offset, operand.number);
    };
    note(targets_[index], offsetof(isa::VectorOperation, result));
    for (size_t i = 0; i < step.sources.size(); ++i)
      note(operand_of(step.sources[i]), offsetof(isa::VectorOperation, sources) + i * sizeof(isa::VectorOperand));
  }
  if (!all.empty()) append_loops(vertex, all, moving);
  return vertex;
}

void VectorNest::append_loops(Vertex& vertex, const Loops& loops,
                              std::span<const std::pair<size_t, uint32_t>> moving) const {
  vertex.state[offsetof(abi::VectorLoops, moving) / 4] = static_cast<uint32_t>(moving.size());
  for (const auto& [position, array] : moving) vertex.append(static_cast<uint32_t>(position));
  // How far the loops inside the present one have moved each array when they end, in bytes.
  std::vector<int64_t> travelled(arrays_.size());
  const auto append = [&](const Loop& loop) {
    const auto step = [&](size_t array) {
      return loop.step * arrays_[array].strides[loop.axis] * isa::format_of(arrays_[array].type).bits / 8;
    };
    vertex.append(abi::VectorLoop{static_cast<uint32_t>(loop.count), static_cast<uint32_t>(loop.count)});
    for (const auto& [position, array] : moving) vertex.append(static_cast<uint32_t>(step(array) - travelled[array]));
    for (size_t array = 0; array < arrays_.size(); ++array) travelled[array] += (loop.count - 1) * step(array);
  };
  for (const Loop& loop : loops) append(loop);
  append({0, 0, 0});
}

}  // namespace ipusim::compiler
