#pragma once

/// @file
/// The low-level programming interface, in which the user maps arrays to tiles and writes the compute sets of vertices,
/// the copies and the control flow.

#include <functional>
#include <map>
#include <set>
#include <variant>

#include "compiler/tile_api/array.hpp"
#include "compiler/tile_api/codelets.hpp"
#include "compiler/tile_api/messages.hpp"

namespace ipusim::tiles {

using compiler::CodeletOptions;
using compiler::CodeletSource;

/// One use of a user's vertex.
struct Vertex {
  /// A slice, which must lie on the vertex's tile, becomes a tile::Span.
  using Field = std::variant<Slice, int32_t, float>;

  std::string name;
  Location location;
  std::vector<Field> fields;
  /// The number of worker threads that run the vertex. Zero means all that the tile has.
  uint32_t workers = 0;
};

/// One copy within an exchange; see Program::copy.
struct Copy {
  Slice from;
  Slice to;
};

/// Builds an executable step by step. Every function throws InputError if its arguments do not fit, and then adds
/// nothing.
class Program {
 public:
  explicit Program(Machine machine, uint32_t chips = 1);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// Compiles the vertices that compute sets may name. It replaces any from an earlier call, so it comes before them.
  void use_codelets(const std::vector<CodeletSource>& sources, const CodeletOptions& options = {});

  /// Declares an array that keeps its values between runs, and that the host can read and write by name. `mapping` says
  /// which tiles hold its elements.
  Slice variable(std::string name, const HostTensor& initial, const std::vector<Stretch>& mapping);
  /// Declares an array that takes memory only from its first use to its last. Its initial contents are undefined.
  Slice temporary(DataType type, const std::vector<Stretch>& mapping);

  /// Adds a program that an engine can run by name. `body` adds its steps.
  void program(const std::string& name, const std::function<void()>& body);

  /// Adds a compute set: a step in which each tile runs its own vertices in order, without waiting for other tiles.
  void compute(const std::vector<Vertex>& vertices);
  /// Adds a compute set of the firmware's own vertices, as compiler/tile/ builds them from the results of `place_of`.
  void compute(ChipId chip, compiler::ComputeSet set);
  /// Returns the place in tile memory of a slice, which must lie within one Stretch of its array.
  [[nodiscard]] compiler::Place place_of(Slice slice) const;
  /// Adds a barrier, at which the tiles of each chip wait for each other.
  void sync();
  /// Adds one exchange, between any tiles of any chips. Every source is read before any destination is written.
  void copy(const std::vector<Copy>& copies);
  /// Reads one item of a host-to-device stream, which its first use declares. The slice must lie on one chip, the same
  /// each time. `depth` is as StreamInfo::depth.
  void host_load(const std::string& stream, Slice to, uint32_t depth = 1) { transfer(stream, to, false, depth); }
  /// Writes one item of a device-to-host stream, under the same rules as `host_load`.
  void host_store(const std::string& stream, Slice from, uint32_t depth = 1) { transfer(stream, from, true, depth); }

  /// Adds a loop that runs `count` times. `body` is called once, to add the loop's steps.
  void repeat(int32_t count, const std::function<void()>& body);
  /// Adds a loop that runs while `flag`, one bool on any tile, is true. The flag is tested before each iteration.
  void repeat_while(Slice flag, const std::function<void()>& body);
  /// Adds steps that run only if `flag`, one bool, is true.
  void run_if(Slice flag, const std::function<void()>& body);

  /// Sets which floating-point exceptions stop a run, as a mask of isa::FloatException bits.
  void trap(uint32_t exceptions);

  /// Returns a text with one line for each step of each chip.
  [[nodiscard]] std::string listing() const;
  /// Returns an executable of the programs added so far, for an Engine to run.
  [[nodiscard]] Executable compile() const;

 private:
  struct Array {
    std::string name;
    DataType type;
    /// By the number of their first element.
    std::map<int64_t, Piece> pieces;
  };

  Slice add_array(std::string name, DataType type, const std::vector<Stretch>& mapping, bool lasting);
  [[nodiscard]] const Array& array_of(Slice slice) const;
  [[nodiscard]] std::vector<Piece> pieces_of(Slice slice) const;
  void check(Location location) const;
  [[nodiscard]] compiler::Vertex prepare(const Vertex& vertex);
  void exchange(std::vector<Move> moves);
  void transfer(const std::string& stream, Slice slice, bool to_host, uint32_t depth);
  void test(compiler::Control::Kind kind, Slice flag);
  void scope(const std::function<void()>& open, const std::function<void()>& body);
  void add_step(uint32_t chip, const std::string& label, decltype(compiler::Step::action) action);
  void add_control(const compiler::Control& control, const std::string& label);
  compiler::BufferId add_buffer(Location location, const std::string& label, int64_t bytes, bool lasting);
  compiler::LabelId label_of(const std::string& text);

  Machine machine_;
  compiler::TileCode code_ = compiler::TileCode::of(machine_);
  std::vector<compiler::TileProgram> chips_;
  std::vector<Array> arrays_;
  std::vector<StreamInfo> streams_;
  std::vector<std::string> labels_ = {""};
  /// Vertices point into it.
  std::set<std::string> functions_;
  std::set<std::string> programs_;
  int depth_ = 0;
};

}  // namespace ipusim::tiles
