// Arrays and control flow. vertices.cpp and copies.cpp have the other steps.

#include "compiler/tile_api/program.hpp"

#include <algorithm>

#include "spec/isa/extension.hpp"
#include "support/error.hpp"

namespace ipusim::tiles {

using compiler::Control;

Program::Program(Machine machine, uint32_t chips) : machine_(std::move(machine)) {
  const int64_t most = machine_.chips != 0 ? machine_.chips : max_chips;
  if (chips < 1 || chips > most)
    throw InputError("a program on '{}' can have 1 to {} chips, not {}", machine_.name, most, chips);
  chips_.resize(chips);
}

void Program::check(Location location) const {
  if (location.chip.value >= chips_.size() || location.tile.value >= machine_.chip.tiles) {
    throw InputError("there is no tile {}:{} among {} chips of {}", location.chip.value, location.tile.value,
                     chips_.size(), machine_.chip.tiles);
  }
}

compiler::LabelId Program::label_of(const std::string& text) {
  if (labels_.back() != text) labels_.push_back(text);
  return static_cast<compiler::LabelId>(labels_.size() - 1);
}

compiler::BufferId Program::add_buffer(Location location, const std::string& label, int64_t bytes, bool lasting) {
  compiler::TileProgram& chip = chips_[location.chip.value];
  chip.tiles = std::max(chip.tiles, location.tile.value + 1);
  // Nothing says whether a vertex reads or writes, so a temporary may be left over from a loop's last pass.
  chip.buffers.push_back({location.tile, label_of(label), bytes, lasting, true});
  return static_cast<compiler::BufferId>(chip.buffers.size() - 1);
}

Slice Program::add_array(std::string name, DataType type, const std::vector<Stretch>& mapping, bool lasting) {
  for (const Stretch& stretch : mapping) {
    check(stretch.location);
    if (stretch.elements < 0 || stretch.elements > machine_.tile.memory / size_of(type)) {
      throw InputError("{} elements of '{}' do not fit on a tile", stretch.elements, name);
    }
  }
  Array& array = arrays_.emplace_back(Array{std::move(name), type});
  int64_t elements = 0;
  for (const Stretch& stretch : mapping) {
    if (stretch.elements == 0) continue;
    const int64_t bytes = stretch.elements * size_of(type);
    array.pieces[elements] = {stretch.location, {add_buffer(stretch.location, array.name, bytes, lasting)}, bytes};
    elements += stretch.elements;
  }
  return {this, static_cast<uint32_t>(arrays_.size() - 1), 0, elements};
}

Slice Program::temporary(DataType type, const std::vector<Stretch>& mapping) {
  return add_array("", narrowed(type), mapping, false);
}

Slice Program::variable(std::string name, const HostTensor& initial, const std::vector<Stretch>& mapping) {
  if (name.empty() || std::ranges::count(arrays_, name, &Array::name) > 0)
    throw InputError("a variable needs a name of its own, and '{}' is not", name);
  const HostTensor value = initial.narrowed_to(initial.type(), fmt::format("variable '{}'", name));
  int64_t mapped = 0;
  for (const Stretch& stretch : mapping) mapped += std::clamp<int64_t>(stretch.elements, -max_elements, max_elements);
  if (mapped != value.type().elements())
    throw InputError("variable '{}' has {} elements, and its mapping {}", name, value.type().elements(), mapped);

  const Slice whole = add_array(name, value.type().type, mapping, true);
  for (compiler::TileProgram& chip : chips_) {
    chip.tensors.push_back({{.name = name,
                             .initial = value,
                             .variable = true,
                             .placement = {{1}},
                             .source = static_cast<int32_t>(whole.array)}});
  }
  for (const auto& [first, piece] : arrays_.back().pieces) {
    compiler::TensorBuffers& tensor = chips_[piece.location.chip.value].tensors.back();
    tensor.tensor.placement.pieces.push_back(
        {piece.location.tile, {}, first, {piece.bytes / size_of(value.type().type)}});
    tensor.buffers.push_back(piece.place.buffer);
  }
  return whole;
}

const Program::Array& Program::array_of(Slice slice) const {
  if (slice.program != this) throw InputError("a slice of another program, or of none, was used");
  return arrays_[slice.array];
}

std::vector<Piece> Program::pieces_of(Slice slice) const {
  const Array& array = array_of(slice);
  const int64_t size = size_of(array.type);
  std::vector<Piece> pieces;
  for (int64_t next = slice.first; next < slice.first + slice.size; next += pieces.back().bytes / size) {
    const auto& [first, whole] = *std::prev(array.pieces.upper_bound(next));
    const int64_t skipped = (next - first) * size;
    if (skipped >= whole.bytes) throw InputError("a slice goes past the end of '{}'", array.name);
    pieces.push_back({whole.location, whole.place + skipped,
                      std::min(whole.bytes - skipped, (slice.first + slice.size - next) * size)});
  }
  return pieces;
}

void Program::add_step(uint32_t chip, const std::string& label, decltype(compiler::Step::action) action) {
  if (depth_ == 0) throw InputError("the step '{}' was added outside any program", label);
  chips_[chip].steps.push_back({label_of(label), std::move(action)});
}

void Program::add_control(const Control& control, const std::string& label) {
  for (ChipId chip; chip.value < chips_.size(); ++chip.value) {
    Control own = control;
    if (control.kind == Control::Kind::repeat) own.words = {add_buffer({chip}, label, sizeof(int32_t), false)};
    add_step(chip.value, label, std::move(own));
  }
}

/// If anything throws, the steps are taken out again.
void Program::scope(const std::function<void()>& open, const std::function<void()>& body) {
  constexpr int max_nesting = 64;
  if (depth_ > max_nesting) throw InputError("loops and branches are nested more than {} deep", max_nesting);
  std::vector<size_t> lengths;
  for (const compiler::TileProgram& chip : chips_) lengths.push_back(chip.steps.size());
  const int outer = depth_;
  try {
    open();
    depth_ = outer + 1;
    body();
    add_control({Control::Kind::end}, "end");
    depth_ = outer;
  } catch (...) {
    depth_ = outer;
    for (size_t chip = 0; chip < chips_.size(); ++chip) chips_[chip].steps.resize(lengths[chip]);
    throw;
  }
}

void Program::program(const std::string& name, const std::function<void()>& body) {
  if (depth_ > 0 || programs_.contains(name)) throw InputError("program '{}' is inside another, or has its name", name);
  scope(
      [&] {
        depth_ = 1;
        add_control({Control::Kind::program}, name);
      },
      body);
  programs_.insert(name);
}

void Program::repeat(int32_t count, const std::function<void()>& body) {
  if (count < 0) throw InputError("a loop cannot run {} times", count);
  scope([&] { add_control({Control::Kind::repeat, {}, count}, "repeat"); }, body);
}

void Program::repeat_while(Slice flag, const std::function<void()>& body) {
  scope(
      [&] {
        add_control({Control::Kind::loop}, "repeat while");
        test(Control::Kind::exit_unless, flag);
      },
      body);
}

void Program::run_if(Slice flag, const std::function<void()>& body) {
  scope([&] { test(Control::Kind::branch, flag); }, body);
}

void Program::trap(uint32_t exceptions) {
  for (compiler::TileProgram& chip : chips_) chip.float_traps = exceptions & isa::all_float_exceptions;
}

std::string Program::listing() const {
  std::string text;
  for (size_t chip = 0; chip < chips_.size(); ++chip) {
    text += fmt::format("chip {}:\n{}", chip,
                        to_string(compiler::TileProgram{.labels = labels_, .steps = chips_[chip].steps}));
  }
  return text;
}

Executable Program::compile() const {
  if (programs_.empty() || depth_ > 0) throw InputError("there is no complete program to compile");
  std::vector<compiler::TileProgram> chips = chips_;
  for (compiler::TileProgram& chip : chips) chip.labels = labels_;
  Executable executable = emit(std::move(chips), machine_, code_);
  executable.streams = streams_;
  return executable;
}

}  // namespace ipusim::tiles
