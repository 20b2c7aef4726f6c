#pragma once

#include <variant>
#include <vector>

#include "sim/core/supersteps/superstep.hpp"
#include "sim/units/matrix_unit.hpp"
#include "sim/units/vector_unit.hpp"

namespace ipusim::sim {

/// Watches a tile execute one superstep, and makes a Superstep of it. One thread uses it for one tile after another.
///
/// The workers' slices of an operation become one call wherever that cannot change a result. A superstep is not
/// compiled if its scalar instructions and its units work on the same bytes, or if it is mostly scalar instructions,
/// which are better left to the translator.
class SuperstepCompiler {
 public:
  /// The supervisor has just left a sync.
  void begin(const Context& supervisor);
  /// The superstep does something that a Superstep cannot express.
  void give_up() { has_given_up_ = true; }
  [[nodiscard]] bool has_given_up() const { return has_given_up_; }

  /// These are told of each instruction before it is executed. Workers start with no state, so only the supervisor's
  /// registers matter.
  void note_instruction(const Instruction& instruction, bool in_supervisor) {
    if (--patience_ < 0 || (instruction.op >= Op::flw && instruction.op <= Op::ebreak)) give_up();
    if (in_supervisor) note_registers(instruction);
  }
  void note_load(AddressRange range) {
    if (!loaded_.contains(range)) stored_.for_each_gap(range, [&](AddressRange part) { loaded_.add(part); });
  }
  void note_unknown_load(AddressRange range, const TileMemory& memory);
  void note_store(AddressRange range, const std::byte* old_bytes);
  void note_forgotten(AddressRange range) { forgotten_.add(range); }
  void note_group_write(uint32_t word) { group_writes_ |= 1U << word; }

  /// A worker begins, which is the first of its vertex unless `index` is above 0.
  void note_worker(uint32_t index);
  /// This is told of a call that is not empty, after it has been executed.
  template <typename Call>
  void note_call(const Call& call, bool in_worker);
  /// This is told of a vertex's work just before `note_vertex`, and of what is left at the end.
  void note_activity(const Activity& activity);
  void note_vertex(Cycles begin, Cycles end, uint32_t argument);

  /// The superstep has ended, and nothing else has happened since. The result is valid until the next `begin`. It is
  /// null if the superstep cannot be compiled.
  const Superstep* finish(Superstep::End end, const Context& supervisor, TileMemory& memory);

 private:
  struct Task {
    std::variant<VectorCall, MatrixCall> call;
    Footprints footprints;
  };
  struct OldBytes {
    AddressRange range;
    uint32_t bytes;
  };

  void note_registers(const Instruction& instruction);
  template <typename Call>
  bool merge(const Call& call, const Footprints& footprints, size_t index);
  [[nodiscard]] bool units_meet_scalars() const;
  template <typename Part>
  void append(const Part& part);
  // Each appends some parts of the result, and returns how many.
  size_t append_guards(const TileMemory& memory);
  size_t append_operands(const TileMemory& memory);
  size_t append_stores(TileMemory& memory);
  void swap_old_bytes(TileMemory& memory, bool backwards);

  bool has_given_up_ = false;
  /// How many more scalar instructions it will watch. Each call of a unit adds some.
  int64_t patience_ = 0;
  Context entry_;
  uint32_t reads_ = 0;
  uint32_t writes_ = 0;
  uint8_t group_writes_ = 0;
  /// The first two have only bytes that the superstep had not stored to before.
  AddressSet loaded_, loaded_unknown_, stored_, forgotten_;
  std::vector<OldBytes> old_bytes_;
  std::vector<Task> tasks_;
  /// The first task of the present vertex, and the one that the present worker's next call may extend.
  size_t vertex_task_ = 0;
  size_t partner_ = 0;
  std::vector<Superstep::Amount> amounts_;
  std::vector<Superstep::Vertex> vertices_;
  /// The Superstep and its parts. Its memory comes from `new`, so it is aligned enough.
  std::vector<uint32_t> words_;
};

}  // namespace ipusim::sim
