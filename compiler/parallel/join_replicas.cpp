#include <cstring>

#include "compiler/parallel/tensor_parallel.hpp"

namespace ipusim::compiler {
namespace {

/// The items once for each rank of a team, where `adjust` is given each copy and its rank.
template <typename Item, typename Adjust>
void repeat_for_ranks(std::vector<Item>& items, uint32_t ranks, Adjust adjust) {
  const size_t count = items.size();
  items.reserve(count * ranks);
  for (size_t i = count; i < count * ranks; ++i) items.push_back(items[i % count]);
  for (size_t i = 0; i < items.size(); ++i) adjust(items[i], static_cast<uint32_t>(i / count));
}

/// Each table of patches becomes one for each rank.
void join_patches(Executable& executable, uint32_t ranks, uint32_t images) {
  const uint32_t replicas = executable.replicas / ranks;
  std::vector<uint32_t> values(executable.patch_values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t table = i / executable.replicas;
    const size_t member = i % executable.replicas;
    values[(table * ranks + member % ranks) * replicas + member / ranks] = executable.patch_values[i];
  }
  executable.patch_values = std::move(values);
  repeat_for_ranks(executable.patches, ranks, [&](ImagePatch& patch, uint32_t rank) {
    patch.tile.value += rank * images;
    patch.table = patch.table * ranks + rank;
  });
}

}  // namespace

void join_replicas(Executable& executable, uint32_t chips, std::span<const HostTensor> weights,
                   std::span<const SplitWeight> parts) {
  const uint32_t stages = executable.chips;
  const auto images = static_cast<uint32_t>(executable.tile_images.size());
  join_patches(executable, chips, images);
  StepMap& map = executable.step_map;
  for (std::vector<Blob>* blobs : {&executable.tile_images, &map.marks, &map.memory})
    repeat_for_ranks(*blobs, chips, [](const Blob& /*blob*/, uint32_t /*rank*/) {});
  std::vector<StepInfo> steps(map.steps.size() / sizeof(StepInfo));
  if (!steps.empty()) std::memcpy(steps.data(), map.steps.bytes().data(), map.steps.size());
  repeat_for_ranks(steps, chips, [&](StepInfo& step, uint32_t rank) { step.chip += rank * stages; });
  map.steps = Blob::owning(std::move(steps));

  for (StoredTensor& tensor : executable.tensors) {
    repeat_for_ranks(tensor.placement.pieces, chips,
                     [&](Placement::Piece& piece, uint32_t rank) { piece.tile.value += rank * images; });
    if (tensor.source < std::ssize(weights)) continue;
    const auto& [source, split] = parts[tensor.source - weights.size()];
    tensor.source = source;
    tensor.initial = weights[source];
    tensor.placement.parts = {split.share(chips) * split.inner, split.units * split.inner};
    for (uint32_t chip = 0; chip < chips * stages; ++chip)
      tensor.placement.parts->starts.push_back(split.first(chip / stages, chips) * split.inner);
  }
  executable.replicas /= chips;
  executable.chips *= chips;
  executable.tiles_used *= chips;
}

}  // namespace ipusim::compiler
