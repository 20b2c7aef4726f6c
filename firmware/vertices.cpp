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
  isa::MatrixExtension extension;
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
  const auto* extension = reinterpret_cast<const isa::MatrixExtension*>(&state + 1);
  Nest nest;
  copy_words(nest.operation, state.operation);
  if (state.operation.method != isa::MatrixMethod::whole) copy_words(nest.extension, *extension++);
  const auto* loops = reinterpret_cast<const abi::MatrixLoop*>(extension);
  nest.innermost = loops + state.depth - 1;
  nest.first = first;
  nest.share = state.share;
  nest.run(loops, state.operation.a, state.operation.b, state.operation.c, state.operation.accumulate != 0);
  tile::exit_worker();
}

[[gnu::always_inline]] inline uint32_t least(uint32_t a, uint32_t b) { return a < b ? a : b; }

/// All ones if the condition, which is 0 or 1, holds. The empty assembly keeps the compiler from making a branch of it.
[[gnu::always_inline]] inline uint32_t mask_of(uint32_t condition) {
  uint32_t mask = 0 - condition;
  asm("" : "+r"(mask));
  return mask;
}

/// A run that is used up shows an item of all ones, which is greater than any real one. What lies past it is not read,
/// since another worker may be writing there. Both paths have four instructions.
[[gnu::always_inline]] inline abi::SortItem head_of(const abi::SortItem* run, const abi::SortItem* end) {
  abi::SortItem item{};
  asm volatile(R"(
      beq %[run], %[end], 1f
      lw %[key], 0(%[run])
      lw %[tag], 4(%[run])
      j 2f
   1: li %[key], -1
      li %[tag], -1
      nop
   2:)"
               : [key] "=&r"(item.key), [tag] "=&r"(item.tag)
               : [run] "r"(run), [end] "r"(end)
               : "memory");
  return item;
}

/// Writes the merge of two runs up to `end`. It is in assembly so that every path round the loop has the same ten
/// instructions.
[[gnu::always_inline]] inline void merge(const abi::SortItem* a, const abi::SortItem* a_end, const abi::SortItem* b,
                                         const abi::SortItem* b_end, abi::SortItem* to, const abi::SortItem* end) {
  abi::SortItem x = head_of(a, a_end);
  abi::SortItem y = head_of(b, b_end);
  asm volatile(R"(
    .macro take key, tag, from, stop
      sw \key, 0(%[to])
      sw \tag, 4(%[to])
      addi %[to], %[to], 8
      addi \from, \from, 8
      beq \from, \stop, 6f
      lw \key, 0(\from)
      lw \tag, 4(\from)
      bne %[to], %[end], 1b
      j 5f
   6: li \key, -1
      li \tag, -1
      bne %[to], %[end], 1b
      j 5f
    .endm
   1: bne %[x_key], %[y_key], 3f
      bltu %[x_tag], %[y_tag], 4f
   2: take %[y_key], %[y_tag], %[b], %[b_end]
   3: bltu %[y_key], %[x_key], 2b
   4: take %[x_key], %[x_tag], %[a], %[a_end]
   5:
    .purgem take)"
               : [x_key] "+&r"(x.key), [x_tag] "+&r"(x.tag), [y_key] "+&r"(y.key), [y_tag] "+&r"(y.tag), [a] "+&r"(a),
                 [b] "+&r"(b), [to] "+&r"(to)
               : [a_end] "r"(a_end), [b_end] "r"(b_end), [end] "r"(end)
               : "memory");
}

/// Points a gather's operation to a row, in the same time for any index.
struct RowFinder {
  const abi::IndexedRows& state;
  uint32_t wrap, table_rows, first_row, row_count, row_step;

  [[gnu::always_inline]] explicit RowFinder(const abi::IndexedRows& given)
      : state(given),
        wrap(given.wrap),
        table_rows(given.table_rows),
        first_row(given.first_row),
        row_count(given.extents[abi::IndexedRows::rows]),
        row_step(given.from.row_step) {}

  /// For a row of another tile, it takes this tile's first row with a mask of zeros.
  [[gnu::always_inline]] void aim(isa::VectorOperation& operation, uint32_t table, const uint32_t* index) const {
    auto negative = static_cast<uint32_t>(static_cast<int32_t>(*index) >> 31);
    asm("" : "+r"(negative));
    uint32_t row = *index + (wrap & negative);
    if (row >= table_rows) [[unlikely]] {
      tile::abort(static_cast<uint32_t>(abi::AbortReason::index_out_of_range) | state.label << 8,
                  *static_cast<const volatile uint32_t*>(index));
    }
    row -= first_row;
    const uint32_t is_here = mask_of(row < row_count ? 1 : 0);
    operation.sources[0].address = table + (row & is_here) * row_step;
    operation.sources[1].address = is_here;
  }
};

template <uint32_t count>
[[noreturn, gnu::always_inline]] inline void unrolled_chain(const abi::VectorChain& state, uint32_t worker) {
  const uint32_t share = state.share;
  const auto* operations = reinterpret_cast<const isa::VectorOperation*>(&state + 1);
#pragma unroll
  for (uint32_t i = 0; i < count; ++i) tile::run(operations[i], worker * share, share);
  tile::issue<isa::control_opcode, isa::Control::exit>();
  __builtin_unreachable();
}

}  // namespace

// A short chain on a few elements would spend most of its time in the loop of `vector_chain`.
extern "C" [[noreturn]] void vector_chain_1(const abi::VectorChain& state, uint32_t worker) {
  unrolled_chain<1>(state, worker);
}
extern "C" [[noreturn]] void vector_chain_2(const abi::VectorChain& state, uint32_t worker) {
  unrolled_chain<2>(state, worker);
}
extern "C" [[noreturn]] void vector_chain_3(const abi::VectorChain& state, uint32_t worker) {
  unrolled_chain<3>(state, worker);
}
extern "C" [[noreturn]] void vector_chain_4(const abi::VectorChain& state, uint32_t worker) {
  unrolled_chain<4>(state, worker);
}

extern "C" [[noreturn]] void vector_chain(const abi::VectorChain& state, uint32_t worker) {
  const uint32_t share = state.share;
  const auto* operation = reinterpret_cast<const isa::VectorOperation*>(&state + 1);
  for (uint32_t left = state.count; left > 0; --left) tile::run(*operation++, worker * share, share);
  tile::exit_worker();
}

extern "C" [[noreturn]] void vector_piece(const abi::VectorPiece& piece, uint32_t worker) {
  const uint32_t first = worker * piece.share;
  const uint32_t left = piece.extent - first;
  const uint32_t count = left < piece.share ? left : piece.share;
  const auto* operation = tile::at<const isa::VectorOperation>(tile::address_of(&piece) + piece.operations);
  uint32_t bytes = piece.operation_bytes;
  do {
    tile::run(*operation++, first, count);
    bytes -= sizeof(isa::VectorOperation);
  } while (bytes != 0);
  tile::exit_worker();
}

/// The supervisor moves the addresses because it issues on every clock, and because the workers share the operations.
extern "C" void vector_loops(abi::VectorLoops& state) {
  const uint32_t base = tile::address_of(&state);
  const auto* first_moving = tile::at<const uint32_t>(base + sizeof(state) + state.piece.operation_bytes);
  const uint32_t* end_moving = first_moving + state.moving;
  const uint32_t loop_bytes = sizeof(abi::VectorLoop) + 4 * state.moving;
  auto* const innermost = tile::at<abi::VectorLoop>(tile::address_of(end_moving));
  const abi::VectorPiece* piece = &state.first_piece;
  abi::VectorLoop* loop = nullptr;
  do {
    tile::start_workers(reinterpret_cast<uintptr_t>(&vector_piece), piece, piece->workers);
    for (loop = innermost; loop->count != 0 && --loop->left == 0;) {
      loop->left = loop->count;
      loop = tile::at<abi::VectorLoop>(tile::address_of(loop) + loop_bytes);
    }
    piece = innermost->left == 1 ? &state.last_piece : &state.piece;
    tile::join();
    const auto* step = reinterpret_cast<const uint32_t*>(loop + 1);
    for (const uint32_t* moving = first_moving; moving != end_moving; ++moving)
      *tile::at<uint32_t>(base + *moving) += *step++;
  } while (loop->count != 0);
}

extern "C" [[noreturn]] void matrix_nest(const abi::MatrixNest& state, uint32_t worker) {
  if (state.depth > 0) run_nest(state, worker * state.share);
  tile::run(state.operation, worker * state.share, state.share);
  tile::exit_worker();
}

extern "C" [[noreturn]] void indexed_rows(const abi::IndexedRows& state, uint32_t worker) {
  using enum abi::IndexedRows::Range;
  uint32_t first[range_count] = {};
  uint32_t count[range_count];
  copy_words(count, state.extents);
  first[state.shared] = worker * state.share;
  count[state.shared] = least(state.share, count[state.shared] - first[state.shared]);
  isa::VectorOperation operation;
  copy_words(operation, *reinterpret_cast<const isa::VectorOperation*>(&state + 1));
  const uint32_t table_rows = state.table_rows;
  const uint32_t first_row = state.first_row + first[rows];
  const uint32_t row_count = count[rows];
  const uint32_t link_distance = state.links - state.indices;
  const auto link_of = [=](const uint32_t* index) -> const uint32_t*& {
    return *tile::at<const uint32_t*>(tile::address_of(index) + link_distance);
  };
  const bool finds = state.linking == abi::IndexedRows::Linking::find;
  const bool follows = state.linking == abi::IndexedRows::Linking::follow;

  uint32_t group = first[groups];
  const uint32_t end_group = group + count[groups];
  do {
    const uint32_t to = state.to.address + group * state.to.group_step;
    const uint32_t from = state.from.address + group * state.from.group_step;
    const uint32_t* indices = tile::at<const uint32_t>(state.indices) + group * state.extents[lookups];
    const uint32_t* index = indices + first[lookups];
    const uint32_t* const end = index + count[lookups];
    const uint32_t* found = index;
    do {
      // Without this, the compiler steps more counters, which slows down every index that misses.
      asm("" : "+r"(index));
      uint32_t row = *index - first_row;
      if (row >= row_count) [[likely]] {
        if (*index < table_rows) [[likely]]
          continue;
        if (*index + state.wrap >= table_rows)
          tile::abort(static_cast<uint32_t>(abi::AbortReason::index_out_of_range) | state.label << 8, *index);
        row += state.wrap;
        if (row >= row_count) continue;
      }
      if (finds) {
        found = link_of(found) = index;
        continue;
      }
      row += first[rows];
      const auto lookup = static_cast<uint32_t>(index - indices);
      operation.result.address = to + lookup * state.to.lookup_step + row * state.to.row_step;
      operation.sources[1].address = operation.result.address;
      operation.sources[0].address = from + lookup * state.from.lookup_step + row * state.from.row_step;
      tile::run(operation, first[slices], count[slices]);
    } while ((index = follows ? link_of(index) : index + 1) != end);
    if (finds) link_of(found) = end;
  } while (++group != end_group);
  tile::exit_worker();
}

extern "C" [[noreturn]] void gather_rows(const abi::IndexedRows& state, uint32_t worker) {
  using enum abi::IndexedRows::Range;
  tile::declare_steady();
  uint32_t first[range_count] = {};
  uint32_t count[range_count];
  copy_words(count, state.extents);
  first[state.shared] = worker * state.share;
  count[state.shared] = least(state.share, count[state.shared] - first[state.shared]);
  isa::VectorOperation operation;
  copy_words(operation, *reinterpret_cast<const isa::VectorOperation*>(&state + 1));
  const RowFinder finder(state);
  const uint32_t lookup_step = state.to.lookup_step;
  const uint32_t first_slice = first[slices], slice_count = count[slices];

  uint32_t group = first[groups];
  const uint32_t end_group = group + count[groups];
  do {
    uint32_t to = state.to.address + group * state.to.group_step + first[lookups] * lookup_step;
    const uint32_t from = state.from.address + group * state.from.group_step;
    const uint32_t* index = tile::at<const uint32_t>(state.indices) + group * state.extents[lookups] + first[lookups];
    const uint32_t* const end = index + count[lookups];
    do {
      finder.aim(operation, from, index);
      operation.result.address = to;
      tile::run(operation, first_slice, slice_count);
      to += lookup_step;
    } while (++index != end);
  } while (++group != end_group);
  tile::exit_worker();
}

/// The case of `gather_rows` that has one index and one worker. It sets the source in its state's own operation.
extern "C" [[noreturn]] void gather_row(abi::IndexedRows& state) {
  tile::declare_steady();
  auto& operation = *reinterpret_cast<isa::VectorOperation*>(&state + 1);
  RowFinder(state).aim(operation, state.from.address, tile::at<const uint32_t>(state.indices));
  tile::run(operation);
  tile::exit_worker();
}

/// The case of `indexed_rows` that has one index and one worker. It sets the addresses in its state's own operation.
extern "C" [[noreturn]] void indexed_row(abi::IndexedRows& state) {
  using enum abi::IndexedRows::Range;
  uint32_t index = *tile::at<const uint32_t>(state.indices);
  if (index >= state.table_rows) [[unlikely]] {
    if (index + state.wrap >= state.table_rows)
      tile::abort(static_cast<uint32_t>(abi::AbortReason::index_out_of_range) | state.label << 8, index);
    index += state.wrap;
  }
  if (const uint32_t row = index - state.first_row; row < state.extents[rows]) {
    auto& operation = *reinterpret_cast<isa::VectorOperation*>(&state + 1);
    operation.sources[1].address = operation.result.address = state.to.address + row * state.to.row_step;
    operation.sources[0].address = state.from.address + row * state.from.row_step;
    tile::run(operation, 0, state.extents[slices]);
  }
  tile::exit_worker();
}

extern "C" [[noreturn]] void sort_keys(const abi::SortKeys& given, uint32_t worker) {
  tile::declare_steady();
  const abi::SortKeys state = given;
  uint32_t i = worker * state.share;
  const uint32_t end = least(i + state.share, state.count);
  do {
    abi::SortItem& item = tile::at<abi::SortItem>(state.items)[i];
    const uint32_t negative = mask_of(item.key >> 31) & state.floats;
    item.key = ((item.key ^ negative) - negative) ^ negative << 31 ^ state.inverted;
    item.tag = 2 * (state.first_position + i / state.rows) - negative;
  } while (++i != end);
  tile::exit_worker();
}

extern "C" [[noreturn]] void merge_runs(const abi::MergeRuns& given, uint32_t worker) {
  tile::declare_steady();
  const abi::MergeRuns state = given;
  const uint32_t first = worker * state.share;
  uint32_t left = least(state.share, state.count - first);
  uint32_t done = first % state.kept;
  const auto* a = tile::at<const abi::SortItem>(state.left) + first / state.kept * state.left_length;
  const auto* b = tile::at<const abi::SortItem>(state.right) + first / state.kept * state.right_length;
  auto* to = tile::at<abi::SortItem>(state.result) + first;
  do {
    // A binary search of fixed length finds how many of the items before this worker's first come from the left run.
    const uint32_t before = state.skipped + done;
    uint32_t taken = 0;
    if (before != 0) {
      taken = before - least(before, state.right_length);
      for (uint32_t range = least(before, state.left_length) - taken; range != 0; range /= 2) {
        const uint32_t half = range - range / 2;
        const abi::SortItem x = a[taken + half - 1];
        const abi::SortItem y = b[before - taken - half];
        const uint32_t tie = mask_of(x.key == y.key ? 1 : 0) & mask_of(x.tag < y.tag ? 1 : 0);
        taken += half & (mask_of(x.key < y.key ? 1 : 0) | tie);
      }
    }
    const uint32_t count = least(state.kept - done, left);
    merge(a + taken, a + state.left_length, b + (before - taken), b + state.right_length, to, to + count);
    a += state.left_length;
    b += state.right_length;
    to += count;
    left -= count;
    done = 0;
  } while (left != 0);
  tile::exit_worker();
}

extern "C" [[noreturn]] void random_bits(const abi::RandomBits& state, uint32_t worker) {
  tile::declare_steady();
  constexpr uint32_t golden = 0x9e3779b9;
  tile::write_csr<isa::Csr::seed>(*tile::at<const uint32_t>(state.seed) ^ worker * golden);
  const auto* operation = reinterpret_cast<const isa::VectorOperation*>(&state + 1);
  for (uint32_t left = state.chain.count; left > 0; --left) {
    tile::run(*operation++, worker * state.chain.share, state.chain.share);
  }
  tile::exit_worker();
}
