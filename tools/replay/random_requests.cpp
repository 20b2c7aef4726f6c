#include "tools/replay/random_requests.hpp"

#include "sim/blocks/pattern.hpp"

namespace ipusim::replay {

void RandomRequests::fill(rtl::SyncRequest& request) {
  if (tiles_ == 0 || one_in(40)) {
    request.starts_tiles = tiles_ =
        between(1, one_in(4) ? machine_.chip.tiles : std::min<int64_t>(machine_.chip.tiles, 8));
    io_tiles_ = one_in(2) ? 0 : between(0, tiles_);
    barrier_ = sim::Barrier(machine_, tiles_);
    released_.clear();
    for (uint32_t tile = 0; tile < tiles_; ++tile) released_.emplace_back(tile);
    release_ = {};
  }
  const int64_t spread = int64_t{1} << between(0, 12);
  const int64_t skipping = between(1, 4);
  for (const TileId tile : released_) {
    const int64_t skip = !one_in(skipping) ? 0 : one_in(200) ? std::numeric_limits<uint32_t>::max() : between(1, 4);
    request.arrivals.push_back(
        {tile, static_cast<uint32_t>(skip), release_ + Cycles{between(0, spread)}, tile.value < io_tiles_ ? 1U : 0U});
  }
  release_ = barrier_.arrive(request.arrivals, released_).time;
}

void RandomRequests::fill(rtl::ExchangeRequest& request) {
  isa::Descriptor descriptor{static_cast<isa::DescriptorKind>(between(0, isa::descriptor_kind_count - 1)),
                             static_cast<uint32_t>(between(0, 0xffff)), static_cast<uint32_t>(between(0, 0xffff))};
  descriptor.broadcast = isa::stays_on_chip(descriptor.kind) && one_in(2);
  isa::Pattern& pattern = descriptor.pattern;
  pattern.run = between(1, one_in(4) ? 100 : 12);
  pattern.depth = between(0, isa::max_loops);
  for (isa::Pattern::Loop& loop : pattern.loops)
    loop = {static_cast<uint32_t>(between(1, 4)), static_cast<int32_t>(between(-600, 600))};
  const sim::Extent extent = sim::extent_of(pattern);
  const int64_t room = machine_.tile.memory - extent.bytes();
  pattern.address = isa::memory_base - extent.begin + (one_in(4) ? between(0, 1) * room : between(0, room));
  request.descriptor.resize(isa::max_descriptor_words);
  request.descriptor.resize(isa::encode(descriptor, request.descriptor.data()) - request.descriptor.data());

  // Runs may overlap, so what is sent must depend on the address alone.
  const uint64_t salt = bits() | 1;
  sim::for_each_run(pattern, [&](int64_t address) {
    for (uint32_t i = 0; i < pattern.run; ++i)
      request.message.push_back(
          static_cast<std::byte>(isa::writes_tile(descriptor.kind) ? bits() : (address + i) * salt >> 29));
  });
}

std::vector<uint32_t> RandomRequests::numbers(size_t count, const NumberFormat& format, int64_t scale) {
  const int fraction_bits = format.fraction_bits;
  const int64_t top_exponent = (1 << format.exponent_bits) - 1;
  const int64_t spread = between(0, 3) * between(0, top_exponent / 8);
  // Short fractions make ties and cancellations likely.
  const int dropped_bits = one_in(2) ? 0 : between(0, fraction_bits);
  const int64_t plain_per_special = one_in(3) ? 12 : 1000;
  std::vector<uint32_t> words;
  while (words.size() < count) {
    int64_t exponent =
        std::clamp<int64_t>(scale * (top_exponent + 1) / 256 + between(-spread, spread), 0, top_exponent - 1);
    int64_t fraction = between(0, (1 << fraction_bits) - 1) >> dropped_bits << dropped_bits;
    if (one_in(plain_per_special)) {
      exponent = one_in(4) ? top_exponent : 0;
      fraction = one_in(2) ? 0 : fraction >> between(0, fraction_bits) | 1;
    }
    words.push_back(between(0, 1) << (format.bits - 1) | exponent << fraction_bits | fraction);
  }
  return words;
}

void RandomRequests::fill(rtl::AmpRequest& request) {
  const isa::MatrixForm& form = isa::matrix_forms[between(0, isa::basic_matrix_form_count - 1)];
  request.precision = form.code;
  request.accumulate = one_in(2);
  request.rows = between(1, 5);
  request.columns = between(1, 20);
  request.depth = between(1, one_in(2) ? 3 : 40);
  request.weight_columns = request.columns + (one_in(2) ? 0 : between(0, 40));
  request.method = static_cast<isa::MatrixMethod>(between(0, isa::matrix_method_count - 1));
  if (request.method != isa::MatrixMethod::whole) {
    // Narrow groups share a block, and wide ones take several.
    const bool few = request.method == isa::MatrixMethod::few_channels;
    const int64_t widest = one_in(2) ? 2 : few ? 6 : 20;
    request.weight_columns = request.columns = between(1, widest);
    request.channels = between(1, widest);
    request.groups = between(1, few && widest == 2 ? 6 : 2);
    request.taps = between(1, few ? 6 : 2);
    request.depth = between(1, 2) * request.taps * request.channels;
    request.line_rows = between(1, request.rows);
    request.row_taps = between(0, 5);
  }
  const size_t groups = request.groups;
  constexpr int64_t one = 127;
  const int64_t a_scale = one_in(2) ? one : between(0, 255);
  // Products are near 1, or near the ends of the range.
  const int64_t product_scale = std::array{one, one, int64_t{-4}, int64_t{252}}[between(0, 3)];
  request.a = numbers(groups * request.rows * request.depth, format_of(form.operands), a_scale);
  request.b =
      numbers(groups * request.depth * request.columns, format_of(form.operands), product_scale + one - a_scale);
  request.c = numbers(groups * request.rows * request.columns, format_of(form.sums), product_scale);
}

void RandomRequests::fill(rtl::VectorRequest& request) {
  request.form = static_cast<isa::VectorForm>(one_in(2) ? 0 : between(1, 2));
  do {
    request.op = static_cast<isa::VectorOp>(between(0, isa::vector_op_count - 1));
  } while (request.op == isa::VectorOp::random ||
           (request.form != isa::VectorForm::map && !traits_of(request.op).reduces));
  request.rows = between(1, 5);
  request.columns = between(1, one_in(2) ? 18 : 50);
  request.lane_bytes = 1 << between(0, 3);
  request.halves = one_in(2);
  const size_t elements = size_t{request.rows} * request.columns;
  const int64_t scale = one_in(2) ? 127 : between(0, 255);
  const std::array sources = {&request.a, &request.b, &request.c};
  for (std::vector<uint32_t>* source : std::span(sources).first(request.sources())) {
    *source = numbers(elements, format_of(DataType::float32), one_in(4) ? between(0, 255) : scale);
    for (size_t i = 0; i < elements; ++i) {
      if (!traits_of(request.op).float_sources()) (*source)[i] = one_in(4) ? between(-2, 2) : bits() >> between(0, 63);
      // Comparisons need equal operands too.
      if (one_in(8)) (*source)[i] = request.a[i];
    }
  }
}

}  // namespace ipusim::replay
