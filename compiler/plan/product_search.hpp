#pragma once

// The search for the quickest ways to cut a matmul or convolution between the tiles.

#include <array>
#include <map>

#include "compiler/plan/product_cost.hpp"

namespace ipusim::compiler {

/// It remembers its answers, because a network has few different products.
class ProductSearch {
 public:
  ProductSearch(const Machine& machine, const MemoryBudget& memory) : machine_(machine), memory_(memory) {}

  /// The best few cuts of a product, in order. They differ in what they leave for the product's users.
  std::vector<ProductCut> shortlist(const Product& product, int64_t working_bytes);
  /// The score of the best among the cuts that suit the product wherever its operands lie, and those that leave one in
  /// place. It is much quicker than `shortlist` when the same product is tried with many layouts.
  double estimate(const Product& product, int64_t working_bytes);

 private:
  const std::vector<ProductCut>& search(const Product& product, int64_t working_bytes);

  const Machine& machine_;
  const MemoryBudget& memory_;
  std::map<std::vector<int64_t>, std::vector<ProductCut>> found_;
};

}  // namespace ipusim::compiler
