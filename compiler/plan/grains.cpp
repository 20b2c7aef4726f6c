#include "compiler/plan/grains.hpp"

#include <algorithm>
#include <limits>

namespace ipusim::compiler {
namespace {

/// The stride of an axis along which neighbours have no known distance.
constexpr int64_t outermost = std::numeric_limits<int64_t>::max();

/// Of a longer axis, only so many elements are traced.
constexpr int64_t longest_line = 1 << 16;

/// Where one element of a view is.
struct Probe {
  /// Null for a literal.
  const Storage* storage = nullptr;
  /// Its index in the storage, taken as flat and row-major.
  int64_t element = 0;
};

/// The distance between two elements, if their storage were one cell with its axes in the same order.
int64_t stride_between(const Probe& a, const Probe& b) {
  if (a.storage == nullptr || a.storage != b.storage || a.element == b.element) return outermost;
  if (!a.storage->layout) return std::abs(b.element - a.element);
  const Shape shape = a.storage->layout->shape();
  const Shape strides = dense_strides(shape, a.storage->layout->order);
  return std::abs(offset_of(unravel(b.element, shape), strides) - offset_of(unravel(a.element, shape), strides));
}

/// Collects the pieces into which cells divide a line. A piece's `to` is its position on the line.
class Line {
 public:
  void add(const Walk& piece, bool stored) {
    int64_t first = piece.to;
    int64_t span = 1;
    for (const Walk::Loop& loop : piece.loops) {
      span += (loop.count - 1) * std::abs(loop.to_step);
      first += std::min<int64_t>((loop.count - 1) * loop.to_step, 0);
    }
    const int64_t elements = piece.elements();
    interleaved_ |= span != elements;
    starts_.push_back(first);
    if (!stored) return;
    stored_elements_ += elements;
    ++stored_pieces_;
    if (elements <= longest_) return;
    longest_ = elements;
    const auto next = std::ranges::find(piece.loops, 1, &Walk::Loop::to_step);
    step_ = next == piece.loops.end() ? 0 : next->from_step;
  }

  /// `whole` says that the line was all of the axis.
  Grain grain(int64_t extent, bool whole) {
    if (stored_pieces_ <= 1) longest_ = extent;
    // Even cuts leave one shorter piece, which says nothing about the others.
    const bool even = stored_elements_ > longest_ * (stored_pieces_ - 1);
    Grain grain{outermost, even ? longest_ : ceil_div(stored_elements_, stored_pieces_), step_};
    if (interleaved_ || !whole) return grain;
    std::ranges::sort(starts_);
    grain.cuts = std::move(starts_);
    grain.cuts.push_back(extent);
    return grain;
  }

 private:
  Cuts starts_;
  bool interleaved_ = false;
  int64_t stored_elements_ = 0;
  int64_t stored_pieces_ = 0;
  int64_t longest_ = 0;
  int64_t step_ = 0;
};

Grain trace_line(const Bindings& bindings, const std::deque<Storage>& storages, const View& view, Shape through,
                 size_t axis) {
  const int64_t extent = view.shape[axis];
  if (extent == 1 || view.repeats(axis)) return {outermost, extent, 0, {0, extent}};
  const int64_t length = std::min(extent, longest_line);
  through[axis] = (extent - length) / 2;
  Walk walk{view.offset + offset_of(through, view.strides)};
  walk.loops.push_back({length, view.strides[axis], 1});
  Line line;
  bindings.trace(view, walk, [&](const Bindings::Source& source) {
    const Layout* layout = nullptr;
    if (source.storage) {
      const std::optional<Layout>& held = storages[*source.storage].layout;
      layout = held ? &*held : nullptr;
    }
    if (layout == nullptr) return line.add(source.walk, source.storage.has_value());
    split(source.walk, layout->cuts, [&](const CellWalk& piece) { line.add(locate(piece, *layout).second, true); });
  });
  return line.grain(extent, length == extent);
}

}  // namespace

std::vector<Grain> find_grains(const Bindings& bindings, const std::deque<Storage>& storages, const View& view) {
  const auto probe = [&](const Shape& index) {
    Probe found;
    bindings.trace(view, {view.offset + offset_of(index, view.strides)}, [&](const Bindings::Source& source) {
      if (source.storage) found = {&storages[*source.storage], source.walk.from};
    });
    return found;
  };

  // Probing at the middle avoids any padding. A step to a neighbour may wrap round an axis of the storage and so look
  // long, but the steps to both sides cannot, so the shorter of the two is taken.
  Shape middle = view.shape;
  for (int64_t& position : middle) position /= 2;
  const Probe centre = probe(middle);
  std::vector<Grain> grains;
  for (size_t axis = 0; axis < middle.size(); ++axis) {
    Grain& grain = grains.emplace_back(trace_line(bindings, storages, view, middle, axis));
    for (const int64_t step : {-1, 1}) {
      Shape index = middle;
      index[axis] += step;
      if (index[axis] < 0 || index[axis] >= view.shape[axis]) continue;
      grain.stride = std::min(grain.stride, stride_between(centre, probe(index)));
    }
  }
  return grains;
}

Shape memory_order(std::span<const Grain> grains) {
  Shape order = all_axes(grains.size());
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return grains[a].stride > grains[b].stride; });
  return order;
}

std::optional<StoredRun> find_run(StorageId id, const Layout& layout, const Walk& walk) {
  const std::optional<CellWalk> piece = within_one_cell(walk, layout.cuts);
  if (!piece) return std::nullopt;
  const auto [cell, in_cell] = locate(*piece, layout);
  if (!in_cell.is_contiguous()) return std::nullopt;
  return StoredRun{id, static_cast<uint32_t>(cell), static_cast<uint32_t>(in_cell.from)};
}

std::optional<StoredRun> find_run(const Bindings& bindings, const std::deque<Storage>& storages, const View& view,
                                  const Walk& walk) {
  std::optional<StoredRun> run;
  int64_t pieces = 0;
  bindings.trace(view, walk, [&](const Bindings::Source& source) {
    if (++pieces > 1 || !source.storage) return;
    if (const std::optional<Layout>& layout = storages[*source.storage].layout)
      run = find_run(*source.storage, *layout, source.walk);
  });
  return pieces == 1 ? run : std::nullopt;
}

}  // namespace ipusim::compiler
