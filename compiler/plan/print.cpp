#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/plan/boxes.hpp"
#include "compiler/plan/plan.hpp"

namespace ipusim::compiler {
namespace {

std::string describe(const Layout& layout) {
  const size_t tiles = std::set(layout.tiles.begin(), layout.tiles.end()).size();
  const bool row_major = layout.order == all_axes(layout.rank());
  return fmt::format("{} in blocks of {}{} on {} {}", to_string(layout.shape()), to_string(layout.blocks()),
                     row_major ? "" : fmt::format(" with axes {}", fmt::join(layout.order, " ")), tiles,
                     tiles == 1 ? "tile" : "tiles");
}

std::string describe(const View& view) {
  return view.storage ? fmt::format("s{}", *view.storage) : fmt::format("node {}", view.node);
}

std::string describe(const Fetch& fetch, const Layout& work, const Plan& plan) {
  const Boxes boxes(work, fetch.needs);
  size_t copies = 0;
  for (size_t box = 0; box < boxes.size(); ++box)
    copies += boxes.receivers(box, tile_of(fetch.in_place[box], plan.storages)).size();
  if (copies == 0) return describe(fetch.view) + " in place";
  return fmt::format("{} as {} {}", describe(fetch.view), copies, copies == 1 ? "copy" : "copies");
}

void describe_formats(const ProductForm& product, std::vector<std::string>& phrases) {
  const isa::MatrixForm& form = product.shape.form;
  const std::string held = form.weights == form.operands ? "" : fmt::format(" by {}", format_of(form.weights).name);
  phrases.push_back(fmt::format("{}{} with {} sums", format_of(form.operands).name, held, format_of(form.sums).name));
  for (size_t i = 0; i < product.stored.size(); ++i) {
    const StoredFormat& stored = product.stored[i];
    if (!product.conversions[i]) continue;
    phrases.push_back(fmt::format("converts its {} from {}", i == 0 ? "input" : "weights",
                                  format_of(stored.coding.packed ? DataType::int4 : stored.type).name));
  }
}

std::string describe(const Task& task, const Plan& plan) {
  std::vector<std::string> phrases;
  if (task.work.cells() > 0) phrases.push_back(describe(task.work));
  int64_t scratch = 0;
  if (const auto* map = std::get_if<MapForm>(&task.form)) scratch = map->scratch_bytes;
  if (const auto* fold = std::get_if<FoldForm>(&task.form)) {
    phrases.push_back(
        fmt::format("folds axes {}{}", fmt::join(fold->folded, " "), fold->windows.empty() ? "" : " in windows"));
    scratch = fold->scratch_bytes;
  }
  if (scratch > 0) phrases.push_back(fmt::format("{} bytes of scratch", scratch));
  if (const auto* copy = std::get_if<CopyForm>(&task.form)) phrases.push_back("copies " + describe(copy->source));
  if (const auto* product = std::get_if<ProductForm>(&task.form)) {
    describe_formats(*product, phrases);
    if (product->transposed) phrases.emplace_back("transposed");
    if (product->extents != task.work.blocks())
      phrases.push_back(
          fmt::format("a pass of {} from {}", to_string(product->extents), fmt::join(product->first, " ")));
  }
  for (const Fetch& fetch : task.operands) phrases.push_back("reads " + describe(fetch, task.work, plan));
  if (task.joins_exchange) phrases.emplace_back("joins the last exchange");
  if (task.transfer_step == TransferStep::with_previous) phrases.emplace_back("with the previous transfer");
  if (task.transfer_step == TransferStep::with_next) phrases.emplace_back("with the next transfer");
  if (task.result) phrases.push_back(fmt::format("writes s{}", *task.result));
  if (task.overwrites) phrases.back() += " over " + describe(task.operands[*task.overwrites].view);
  return fmt::to_string(fmt::join(phrases, ", "));
}

}  // namespace

std::string to_string(const Plan& plan, const Module& module) {
  std::string text;
  for (StorageId id = 0; id < plan.storages.size(); ++id) {
    const Storage& storage = plan.storages[id];
    text += fmt::format("s{} = {}{} {}\n", id, storage.loaded ? "loaded " : "", format_of(storage.type.type).name,
                        storage.layout ? describe(*storage.layout) : "unused");
  }
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    const NodePlan& planned = plan.nodes[id];
    const std::string_view name = std::visit([](const auto& op) { return op.name; }, node.op);
    const auto add_line = [&](const std::string& details) {
      text += fmt::format("{} = {}{}{}  # {}\n", id, name, details.empty() ? "" : ": ", details, node.label);
    };
    if (planned.tasks.empty() && planned.storage) add_line(fmt::format("is s{}", *planned.storage));
    for (const Task& task : planned.tasks) {
      add_line(describe(task, plan) +
               (planned.input_copy ? fmt::format(", keeps its input as s{}", *planned.input_copy) : ""));
    }
  }
  return text;
}

}  // namespace ipusim::compiler
