// The vertex library. spec/program_abi.hpp says what each vertex does with its state.

#include "firmware/tile.hpp"
#include "spec/program_abi.hpp"

using namespace ipusim;

namespace {

/// Word by word: the library's memcpy goes by bytes.
template <typename Value>
[[gnu::always_inline]] inline void copy_words(Value& to, const Value& from) {
  __builtin_memcpy_inline(__builtin_assume_aligned(&to, 4), __builtin_assume_aligned(&from, 4), sizeof(Value));
}

struct Nest {
  isa::MatrixOperation operation;
  const abi::MatrixLoop* innermost;
  uint32_t first;
  uint32_t share;

  void run(const abi::MatrixLoop* loop, uint32_t a, uint32_t b, uint32_t c, bool accumulate) {
    for (uint32_t left = loop->count; left > 0; --left) {
      if (loop == innermost) {
        operation.a = a;
        operation.b = b;
        operation.c = c;
        operation.accumulate = accumulate ? 1 : 0;
        tile::run(operation, first, share);
      } else {
        run(loop + 1, a, b, c, accumulate);
      }
      a += loop->a_step;
      b += loop->b_step;
      c += loop->c_step;
      accumulate |= loop->c_step == 0;
    }
  }
};

[[noreturn, gnu::noinline]] void run_nest(const abi::MatrixNest& state, uint32_t first) {
  const auto* loops = reinterpret_cast<const abi::MatrixLoop*>(&state + 1);
  Nest nest;
  copy_words(nest.operation, state.operation);
  nest.innermost = loops + state.depth - 1;
  nest.first = first;
  nest.share = state.share;
  nest.run(loops, state.operation.a, state.operation.b, state.operation.c, state.operation.accumulate != 0);
  tile::exit_worker();
}

/// Counted from this tile's first row, so that one that is elsewhere is beyond its last.
[[gnu::always_inline]] inline uint32_t local_row(const abi::RowIndices& lookup, uint32_t i) {
  const int32_t index = tile::at<const int32_t>(lookup.indices)[i];
  auto row = static_cast<uint32_t>(index);
  if (row >= lookup.table_rows) [[unlikely]] {
    row += lookup.wrap;
    if (row >= lookup.table_rows) {
      tile::abort(static_cast<uint32_t>(abi::AbortReason::index_out_of_range) | lookup.label << 8, index);
    }
  }
  return row - lookup.first_row;
}

}  // namespace

extern "C" [[noreturn]] void vector_chain(const abi::VectorChain& state, uint32_t worker) {
  const uint32_t share = state.share;
  const auto* operation = reinterpret_cast<const isa::VectorOperation*>(&state + 1);
  for (uint32_t left = state.count; left > 0; --left) tile::run(*operation++, worker * share, share);
  tile::exit_worker();
}

extern "C" [[noreturn]] void matrix_nest(const abi::MatrixNest& state, uint32_t worker) {
  if (state.depth > 0) run_nest(state, worker * state.share);
  tile::run(state.operation, worker * state.share, state.share);
  tile::exit_worker();
}

extern "C" [[noreturn]] void gather_rows(const abi::GatherRows& state, uint32_t worker) {
  const auto& clear = *reinterpret_cast<const isa::VectorOperation*>(&state + 1);
  const uint32_t first = worker * state.share;
  const uint32_t end = first + state.share < clear.rows ? first + state.share : clear.rows;
  abi::RowIndices lookup;
  copy_words(lookup, state.lookup);

  tile::run(clear, first, state.share);
  isa::VectorOperation copy;
  copy_words(copy, clear);
  copy.sources[0] = {0, 0, static_cast<int16_t>(state.column_step), copy.result.type, 0};
  for (uint32_t i = first; i < end; ++i) {
    const uint32_t row = local_row(lookup, i);
    if (row >= lookup.rows) continue;
    copy.sources[0].address = state.table + row * state.row_step;
    tile::run(copy, i, 1);
  }
  tile::exit_worker();
}

extern "C" [[noreturn]] void scatter_rows(const abi::ScatterRows& state, uint32_t worker) {
  const auto* operations = reinterpret_cast<const isa::VectorOperation*>(&state + 1);
  const uint32_t share = state.share;
  const uint32_t first = worker * share;
  const uint32_t updates = state.updates;
  abi::RowIndices lookup;
  copy_words(lookup, state.lookup);

  tile::run(operations[0], first, share);
  isa::VectorOperation fold;
  copy_words(fold, operations[1]);
  for (uint32_t i = 0; i < updates; ++i) {
    const uint32_t row = local_row(lookup, i);
    if (row >= lookup.rows || row - first >= share) continue;
    fold.sources[0].address = operations[1].sources[0].address + i * state.row_bytes;
    tile::run(fold, row, 1);
  }
  tile::exit_worker();
}

extern "C" [[noreturn]] void random_bits(const abi::RandomBits& state, uint32_t worker) {
  constexpr uint32_t golden = 0x9e3779b9;
  tile::write_csr<isa::Csr::seed>(*tile::at<const uint32_t>(state.seed) ^ worker * golden);
  const auto* operation = reinterpret_cast<const isa::VectorOperation*>(&state + 1);
  for (uint32_t left = state.chain.count; left > 0; --left) {
    tile::run(*operation++, worker * state.chain.share, state.chain.share);
  }
  tile::exit_worker();
}
