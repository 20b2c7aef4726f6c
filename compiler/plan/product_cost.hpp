#pragma once

// What one way of cutting a matmul or convolution between the tiles costs, in cycles and in memory.

#include <array>

#include "compiler/plan/exchange_cost.hpp"
#include "compiler/plan/memory_budget.hpp"

namespace ipusim::compiler {

/// A contraction, and where its operands are.
struct Product {
  static constexpr size_t input = 0, weights = 1;

  struct Operand {
    View view;
    /// If it is not 0, the operand has no layout yet, and so many tensors will take the one that this product wants.
    int64_t free_copies = 0;
    /// How it lies. If that is not known yet, this is empty, and it is taken to be spread evenly in long runs.
    std::vector<Grain> grains;
    /// Its grid, if it has one with each cell on a tile of its own.
    std::optional<Layout> grid;
  };

  ContractionShape shape;
  /// The extents of all the work.
  Shape work;
  std::array<Operand, 2> operands;
  /// If the weights are several tensors side by side, each starts at a multiple of this many features. Otherwise it is
  /// 0.
  int64_t seam = 0;
  std::array<StoredFormat, 2> stored;
  /// What the matrix unit does if the product is not transposed, and if it is.
  std::array<UnitChoice, 2> units;
  /// Those of the weights' zero points and scales that are no literals, without their repeats.
  boost::container::small_vector<View, 2> parameters;

  [[nodiscard]] ProductForm form(bool transposed) const;
  [[nodiscard]] bool may_be_transposed() const;
};

struct ProductCut {
  /// The largest cell of the work, and the number of parts along each axis.
  Shape block;
  Shape parts;
  bool transposed = false;
  /// The operand whose own grid this is, so that it need not move.
  std::optional<size_t> follows;
  /// The tiles share out a cell's partial sums in runs of a multiple of this. With 0, they are whole blocks of the
  /// matrix unit, which suit the next product best.
  int64_t fold_granule = 0;

  // ProductCost works the rest out.
  /// What one pass does of a cell.
  Shape pass;
  /// Neighbouring tiles can share only one of the operands, and so only that one can be broadcast. It is the input if
  /// the features are the innermost axis in the numbering of the tiles, and the weights if the rows are.
  bool neighbours_share_weights = false;
  /// By how much it breaks the limits on memory, in sixteenths of the operation's allowance.
  int64_t excess = 0;
  double cycles = 0;
  double score = 0;

  [[nodiscard]] bool is_better_than(const ProductCut& other) const {
    return std::pair(excess, score) < std::pair(other.excess, other.score);
  }
};

/// The part of a cell of partial sums that one tile folds, when the tiles that made them share that work.
Shape folded_piece(const Machine& machine, const ProductForm& form, const ProductCut& cut);

/// The cuts of the work that leave an operand where it is, if its grid allows that.
std::optional<std::vector<Cuts>> cuts_following(const Product& product, size_t operand);

class ProductCost {
 public:
  ProductCost(const Machine& machine, const MemoryBudget& memory, const Product& product, bool transposed,
              int64_t working_bytes);

  [[nodiscard]] const Shape& granules() const { return granules_; }
  /// Chooses the passes of a cut, and fills in its costs. Unless `exact`, partial sums are taken to divide evenly.
  void complete(ProductCut& cut, bool exact) const;
  /// The cut, completed, with each `fold_granule` that gives another piece. Finer pieces keep more tiles busy if a cell
  /// has few sums, and cost more descriptors.
  [[nodiscard]] std::vector<ProductCut> foldings(ProductCut cut) const;
  /// The cut that leaves an operand in place, if there is one.
  [[nodiscard]] std::optional<ProductCut> following(size_t operand) const;

 private:
  /// What one operand costs in each pass.
  struct Supply {
    Traffic traffic;
    int64_t bytes = 0;
    /// How much more than its tolerated share of the operand a tile would hold for the whole run.
    int64_t surplus_bytes = 0;
    /// Those of the vertices that convert it.
    double cycles = 0;
    double code_bytes = 0;
  };

  /// The cost of folding the partial sums of a cell. The bytes are those of the copies and of the result.
  struct Fold {
    double cycles = 0;
    double code_bytes = 0;
    int64_t bytes = 0;
    int64_t result_bytes = 0;
  };

  /// The box of an operand's stored elements that a box of work reads.
  [[nodiscard]] Shape box_of(size_t operand, const Shape& work) const;
  /// Whether the tiles that use one box of an operand can be whole groups of neighbours, and so take a broadcast.
  [[nodiscard]] bool can_broadcast(size_t operand, const ProductCut& cut) const;
  [[nodiscard]] Supply supply(size_t operand, const ProductCut& cut) const;
  /// Adds what the weights' zero points and scales, and the conversion of the operand on its tile, cost in a pass.
  [[nodiscard]] Supply prepared(size_t operand, const ProductCut& cut) const;
  [[nodiscard]] Fold fold(const ProductCut& cut, bool exact) const;
  /// Fills in the costs of a cut whose passes are set. Returns the bytes of the operands' copies.
  int64_t evaluate(ProductCut& cut, const Fold& folding) const;
  [[nodiscard]] int64_t sum_bytes(const Shape& block) const;
  [[nodiscard]] int64_t span(const ProductCut& cut) const;

  const Machine& machine_;
  const MemoryBudget& memory_;
  const Product& product_;
  ProductForm form_;
  int64_t working_bytes_;
  Shape granules_;
  std::array<Shape, 2> orders_;
  Shape result_order_;
};

}  // namespace ipusim::compiler
