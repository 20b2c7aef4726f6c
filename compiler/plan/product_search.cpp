#include "compiler/plan/product_search.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "compiler/graph/coding.hpp"

namespace ipusim::compiler {
namespace {

/// The length of a shortlist, and how much slower than its best cut another may be.
constexpr size_t shortlist_length = 12;
constexpr double shortlist_spread = 1.5;

/// The extents of a block that are worth trying along an axis, largest first. Of those that differ by under 3%, only
/// the ones that divide the axis are kept.
std::vector<int64_t> extents_to_try(int64_t extent, int64_t granule, int64_t tiles) {
  std::vector<int64_t> blocks = {extent};
  for (int64_t parts = 2; parts <= std::min(tiles, ceil_div(extent, granule)); ++parts) {
    const int64_t block = round_up(ceil_div(extent, parts), granule);
    if (block < blocks.back() && (block * 103 <= blocks.back() * 100 || extent % block == 0)) blocks.push_back(block);
  }
  return blocks;
}

/// Tries the cuts of one product, transposed or not. It keeps the best for each number of parts along the channels and
/// along the features, because those two say most about what the product's users will pay.
class Explorer {
 public:
  Explorer(const ProductCost& cost, const Shape& work, bool transposed, int64_t tiles)
      : cost_(cost), work_(work), cut_{work, Shape(work.size(), 1), transposed} {
    for (const int64_t axis : all_axes(work.size())) {
      if (work[axis] > cost.granules()[axis]) axes_.push_back(axis);
      choices_.push_back(extents_to_try(work[axis], cost.granules()[axis], tiles));
    }
    // The axis that can be cut most finely comes last, and takes up the tiles that the others leave.
    std::stable_sort(axes_.begin(), axes_.end(),
                     [&](int64_t a, int64_t b) { return choices_[a].size() < choices_[b].size(); });
    explore(0, tiles);
  }

  std::map<std::pair<int64_t, int64_t>, ProductCut> best;

 private:
  void set(int64_t axis, int64_t extent) {
    cut_.block[axis] = extent;
    cut_.parts[axis] = ceil_div(work_[axis], extent);
  }

  /// Returns false if the cut is far behind the best so far.
  bool consider() {
    cost_.complete(cut_, false);
    const auto [entry, fresh] = best.try_emplace({cut_.parts.front(), cut_.parts.back()}, cut_);
    if (!fresh && cut_.is_better_than(entry->second)) entry->second = cut_;
    if (cut_.excess == 0) least_score_ = std::min(least_score_, cut_.score);
    return cut_.score < least_score_ * shortlist_spread;
  }

  /// Goes from the finest cut to coarser ones, for as long as they come near the best.
  void explore_last(int64_t axis, int64_t tiles) {
    const int64_t granule = cost_.granules()[axis];
    const int64_t finest = std::min(round_up(ceil_div(work_[axis], tiles), granule), work_[axis]);
    set(axis, finest);
    bool promising = consider();
    for (size_t i = choices_[axis].size(); i-- > 0 && promising;) {
      if (choices_[axis][i] <= finest) continue;
      set(axis, choices_[axis][i]);
      promising = consider() && cut_.excess == 0;
    }
  }

  void explore(size_t depth, int64_t tiles) {
    if (axes_.empty()) return static_cast<void>(consider());
    const int64_t axis = axes_[depth];
    if (depth + 1 == axes_.size()) return explore_last(axis, tiles);
    for (size_t i = choices_[axis].size(); i-- > 0;) {
      set(axis, choices_[axis][i]);
      if (cut_.parts[axis] <= tiles) explore(depth + 1, tiles / cut_.parts[axis]);
    }
  }

  const ProductCost& cost_;
  const Shape& work_;
  Shape axes_;
  std::vector<std::vector<int64_t>> choices_;
  ProductCut cut_;
  double least_score_ = std::numeric_limits<double>::infinity();
};

/// Sorts the cuts, and drops those that are past the first `length` or far behind the best.
void keep_best(std::vector<ProductCut>& cuts, size_t length) {
  std::stable_sort(cuts.begin(), cuts.end(), [](const ProductCut& a, const ProductCut& b) {
    return std::tuple(a.excess, a.score, element_count(a.parts)) <
           std::tuple(b.excess, b.score, element_count(b.parts));
  });
  const auto behind = std::ranges::find_if(cuts, [&](const ProductCut& cut) {
    return cut.excess > cuts[0].excess || cut.score > cuts[0].score * shortlist_spread;
  });
  cuts.resize(std::min<size_t>(behind - cuts.begin(), length));
}

/// Calls `visit(cost, transposed)` for each way round in which the product can be done.
template <typename Visit>
void for_each_orientation(const Machine& machine, const MemoryBudget& memory, const Product& product, int64_t bytes,
                          const Visit& visit) {
  visit(ProductCost(machine, memory, product, false, bytes), false);
  if (product.may_be_transposed()) visit(ProductCost(machine, memory, product, true, bytes), true);
}

/// Rounds down to four significant bits, so that a search serves again when the free memory has changed a little.
int64_t coarsened(int64_t bytes) {
  const int dropped = std::max(static_cast<int>(std::bit_width(static_cast<uint64_t>(bytes))) - 4, 0);
  return bytes >> dropped << dropped;
}

std::vector<int64_t> search_key(const Product& product, int64_t working_bytes, int64_t tiles_in_use) {
  const ContractionShape& shape = product.shape;
  std::vector<int64_t> key = {static_cast<int64_t>(shape.form.code), working_bytes, coarsened(tiles_in_use),
                              product.seam, std::ssize(shape.kernel)};
  for (const Shape* list : {&product.work, &shape.kernel, &shape.strides, &shape.dilations})
    key.insert(key.end(), list->begin(), list->end());
  for (const StoredFormat& stored : product.stored) {
    key.insert(key.end(), {static_cast<int64_t>(stored.type), stored.exponent, numbers_served(stored.coding, 0),
                           stored.coding.group, std::ssize(stored.parameters)});
    for (const StoredFormat::Parameter& parameter : stored.parameters)
      key.insert(key.end(),
                 {static_cast<int64_t>(parameter.type), parameter.literal ? 0 : element_count(parameter.shape)});
  }
  for (const Product::Operand& operand : product.operands) {
    key.insert(key.end(), {operand.free_copies, std::ssize(operand.grains)});
    key.insert(key.end(), operand.view.shape.begin(), operand.view.shape.end());
    for (const Grain& grain : operand.grains) key.insert(key.end(), {grain.run, grain.step});
  }
  return key;
}

}  // namespace

const std::vector<ProductCut>& ProductSearch::search(const Product& product, int64_t working_bytes) {
  const auto [entry, fresh] = found_.try_emplace(search_key(product, working_bytes, memory_.tiles_in_use()));
  std::vector<ProductCut>& cuts = entry->second;
  if (!fresh) return cuts;
  for_each_orientation(machine_, memory_, product, working_bytes, [&](const ProductCost& cost, bool transposed) {
    std::vector<ProductCut> found;
    for (auto& [parts, cut] : Explorer(cost, product.work, transposed, machine_.chip.tiles).best)
      found.push_back(std::move(cut));
    keep_best(found, 4 * shortlist_length);
    for (const ProductCut& cut : found)
      cuts.push_back(std::ranges::min(cost.foldings(cut), std::mem_fn(&ProductCut::is_better_than)));
  });
  keep_best(cuts, shortlist_length);
  return cuts;
}

std::vector<ProductCut> ProductSearch::shortlist(const Product& product, int64_t working_bytes) {
  working_bytes = coarsened(working_bytes);
  std::vector<ProductCut> cuts = search(product, working_bytes);
  for_each_orientation(machine_, memory_, product, working_bytes, [&](const ProductCost& cost, bool /*transposed*/) {
    for (const size_t operand : {Product::input, Product::weights}) {
      if (auto cut = cost.following(operand)) cuts.push_back(std::move(*cut));
    }
  });
  keep_best(cuts, cuts.size());
  std::vector<ProductCut> all;
  for (const ProductCut& cut : cuts) {
    for (ProductCut& folding : ProductCost(machine_, memory_, product, cut.transposed, working_bytes).foldings(cut))
      all.push_back(std::move(folding));
  }
  keep_best(all, all.size());
  return all;
}

double ProductSearch::estimate(const Product& product, int64_t working_bytes) {
  working_bytes = coarsened(working_bytes);
  Product anywhere{.shape = product.shape,
                   .work = product.work,
                   .seam = product.seam,
                   .stored = product.stored,
                   .units = product.units,
                   .parameters = product.parameters};
  for (size_t i = 0; i < 2; ++i) anywhere.operands[i] = {product.operands[i].view, product.operands[i].free_copies};
  const std::vector<ProductCut>& usual = search(anywhere, working_bytes);
  std::optional<ProductCut> best;
  const auto consider = [&](const ProductCut& cut) {
    if (!best || cut.is_better_than(*best)) best = cut;
  };
  for_each_orientation(machine_, memory_, product, working_bytes, [&](const ProductCost& cost, bool transposed) {
    for (ProductCut cut : usual) {
      if (cut.transposed != transposed) continue;
      cost.complete(cut, false);
      consider(cut);
    }
    for (const size_t operand : {Product::input, Product::weights}) {
      if (const auto cut = cost.following(operand)) consider(*cut);
    }
  });
  return best.value().score;
}

}  // namespace ipusim::compiler
