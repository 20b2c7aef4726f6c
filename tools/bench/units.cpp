// Benches of the tiles' vector and matrix units, with nothing else to do.

#include <bit>
#include <cstring>

#include "compiler/ops/quantized.hpp"
#include "compiler/tile/matrix_nest.hpp"
#include "spec/machine/keys.hpp"
#include "spec/machine/matrix_blocks.hpp"
#include "support/error.hpp"
#include "tools/bench/bench.hpp"
#include "tools/bench/repeated.hpp"

namespace ipusim::bench {
namespace {

using compiler::VectorArgument;

/// The same arrays and the same vertex on every tile of a chip.
class EveryTile {
 public:
  explicit EveryTile(const Machine& machine) : program_(machine), tiles_(first_tiles(machine, machine.chip.tiles)) {}

  void add_array(const std::string& name, const HostTensor& each) {
    std::vector<std::byte> all;
    for (size_t tile = 0; tile < tiles_.size(); ++tile) all.insert(all.end(), each.bytes().begin(), each.bytes().end());
    const TensorType type{each.type().type, {each.type().elements() * std::ssize(tiles_)}};
    arrays_.push_back(
        program_.variable(name, {type, Blob::owning(std::move(all))}, spread_over(tiles_, type.elements())));
  }

  /// `vertex` is given the places of the arrays, and must fill the one that is added for `result`.
  Workload finish(const HostTensor& result, double amount, bool flops,
                  const std::function<compiler::Vertex(TileId, const std::vector<compiler::Place>&)>& vertex) {
    add_array("result", HostTensor::filled(result.type(), 0));
    compiler::ComputeSet set;
    for (const tiles::Location& location : tiles_) {
      std::vector<compiler::Place> places;
      for (const tiles::Slice& array : arrays_)
        places.push_back(program_.place_of(array.part(array.size / std::ssize(tiles_) * location.tile.value, 1)));
      set.vertices.push_back(vertex(location.tile, places));
    }
    const auto check = [result](Engine& engine) {
      const HostTensor found = engine.read_tensor("result");
      bool right = true;
      for (size_t at = 0; at < found.bytes().size(); at += result.bytes().size())
        right &= std::memcmp(&found.bytes()[at], result.bytes().data(), result.bytes().size()) == 0;
      return right;
    };
    const auto work = [&] {
      program_.compute(ChipId{0}, set);
      program_.sync();
    };
    return {repeated(program_, work), amount * static_cast<double>(tiles_.size()), flops, check};
  }

 private:
  tiles::Program program_;
  std::vector<tiles::Location> tiles_;
  std::vector<tiles::Slice> arrays_;
};

/// What is left of a tile for arrays.
int64_t room_of(const Machine& machine) {
  constexpr int64_t code_bytes = 6 << 10;
  return (machine.tile.memory - code_bytes - (machine.tile.workers + 1) * abi::stack_bytes) * 7 / 8;
}

/// The path of the machine key that gives the form's rate.
std::string_view rate_key_of(const isa::MatrixForm& form) {
  Machine machine;
  const auto gives_rate = [&](const MachineKey& key) { return &key.field(machine) == &(machine.matrix.*form.key); };
  return std::ranges::find_if(machine_keys(), gives_rate)->path;
}

}  // namespace

Workload memory(const Machine& machine, const Request& request) {
  constexpr float scale = 3;
  const int64_t granule = 8 * machine.tile.workers;
  const TensorType type{DataType::float32, {std::max(room_of(machine) / 3 / 4 / granule, int64_t{1}) * granule}};
  const HostTensor a = small_numbers(type, 1);
  const HostTensor b = small_numbers(type, 2);
  std::vector<double> sums = a.reals();
  for (int64_t i = 0; i < type.elements(); ++i) sums[i] = (request.triad ? scale : 1) * sums[i] + b.real(i);

  EveryTile chip(machine);
  chip.add_array("a", a);
  chip.add_array("b", b);
  // The read bench adds two arrays. The store of the sum shares an issue slot with the loads, so it is not counted.
  const auto moved = static_cast<double>((request.triad ? 3 : 2) * type.bytes());
  return chip.finish(
      HostTensor::from_reals(type, sums), moved, false, [&](TileId tile, const std::vector<compiler::Place>& places) {
        const auto array = [&](size_t index) {
          return VectorArgument::dense(places[index], isa::ElementType::f32, type.elements());
        };
        compiler::VectorChain chain(machine, tile, 1, type.elements());
        if (request.triad) {
          chain.add(isa::VectorOp::fmadd, array(2),
                    std::array{array(0), VectorArgument::immediate(std::bit_cast<uint32_t>(scale)), array(1)});
        } else {
          chain.add(isa::VectorOp::fadd, array(2), std::array{array(0), array(1)});
        }
        return chain.finish();
      });
}

Workload flops(const Machine& machine, const Request& request) {
  const isa::MatrixForm& form = product_form(request.type);
  if (form.rate(machine.matrix) == 0) {
    throw InputError("the matrix unit of '{}' has no products of {}, since {} is 0; `bench matmul` converts them",
                     machine.name, name_of(form.weights), rate_key_of(form));
  }
  // A filter that fills one block of weights slides along a line. It has many rows and little data, so loading the
  // block hardly counts.
  const WeightBlock block(machine, form.code, isa::MatrixMethod::blocked);
  const bool packed = format_of(form.weights).is_packed();
  const int64_t channels = packed ? 2 : 1;
  const int64_t taps = block.channels / channels;
  const int64_t depth = taps * channels;
  const int64_t columns = block.columns;
  const int64_t row_bytes = channels * size_of(form.operands) + columns * size_of(form.sums);
  const int64_t rows =
      std::clamp<int64_t>(room_of(machine) / 2 / row_bytes / machine.tile.workers, 1, 2048) * machine.tile.workers;
  const HostTensor line = small_numbers({form.operands, {(rows + taps - 1) * channels}}, 1);
  const HostTensor filter = small_numbers({narrowed(form.weights), {depth, columns}}, 2);
  const std::vector<double> inputs = line.reals();
  const std::vector<double> weights = filter.reals();
  std::vector<double> sums(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    for (int64_t k = 0; k < depth; ++k)
      sums[i] += inputs[i / columns * channels + k] * weights[k * columns + i % columns];
  }

  EveryTile chip(machine);
  chip.add_array("line", line);
  chip.add_array("filter", packed ? compiler::packed_int4(filter, 0) : filter);
  const compiler::MatrixNest nest(machine, {form, {taps}, {1}, {1}}, {channels, 1, 1, rows, columns});
  return chip.finish(HostTensor::from_reals({form.sums, {rows * columns}}, sums),
                     static_cast<double>(2 * rows * columns * depth), true,
                     [&](TileId tile, const std::vector<compiler::Place>& places) {
                       return nest.vertex(tile, places[0], places[1], places[2]);
                     });
}

}  // namespace ipusim::bench
