#include "runtime/executable/executable.hpp"

#include "runtime/executable/executable_format.hpp"
#include "spec/isa/extension.hpp"
#include "spec/machine/reader.hpp"
#include "tests/fuzz/harness.hpp"

namespace ipusim::fuzz {
namespace {

using format::Preamble;

std::vector<const format::Section*> sections_of(const format::Header& header) {
  std::vector sections = {header.code(), header.steps(), header.elf()};
  for (const auto* list : {header.tile_images(), header.marks(), header.memory()}) {
    if (list != nullptr) sections.insert(sections.end(), list->begin(), list->end());
  }
  for (const auto* tensor : *header.tensors()) sections.push_back(tensor->data());
  for (const auto* stream : *header.streams()) {
    if (stream->fixed() != nullptr) sections.push_back(stream->fixed()->data());
  }
  for (const auto* buffer : *header.remote_buffers()) {
    if (buffer->initial() != nullptr) sections.push_back(buffer->initial()->data());
  }
  std::erase(sections, nullptr);
  return sections;
}

/// Makes the lengths and checksums right, or no mutation would get past them.
std::string repaired(const std::string& input) {
  auto preamble = value_at<Preamble>(input);
  if (input.size() < sizeof(Preamble) + preamble.header_bytes) return input;
  std::string file = input;
  const auto rest = std::as_bytes(std::span(input)).subspan(sizeof(Preamble) + preamble.header_bytes);
  const char* header = input.data() + sizeof(Preamble);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(header), preamble.header_bytes);
  if (format::VerifyHeaderBuffer(verifier)) {
    for (const format::Section* place : sections_of(*format::GetHeader(header))) {
      const size_t at = reinterpret_cast<const char*>(place) - input.data();
      const auto section = value_at<format::Section>(input, at);
      if (section.offset() > rest.size() || section.bytes() > rest.size() - section.offset()) continue;
      const uint64_t sum = format::checksum(rest.subspan(section.offset(), section.bytes()));
      file.replace(at, sizeof(section), raw(format::Section(section.offset(), section.bytes(), sum)));
    }
  }
  preamble.section_bytes = rest.size();
  preamble.header_checksum =
      format::checksum(std::as_bytes(std::span(file)).subspan(sizeof(Preamble), preamble.header_bytes));
  preamble.own_checksum = format::checksum(preamble);
  return file.replace(0, sizeof(Preamble), raw(preamble));
}

/// Follows the indices that the loader takes on trust.
void use(const Executable& executable) {
  for (const StoredTensor& tensor : executable.tensors) {
    const int64_t size = size_of(tensor.initial.type().type);
    for (const Placement::Piece& piece : tensor.placement.pieces) {
      std::vector<std::byte> dense(element_count(piece.extents) * size);
      pack_strided(&tensor.initial.bytes()[piece.offset * size], tensor.placement.strides, piece.extents, size,
                   dense.data());
    }
  }
  for (const ImagePatch& patch : executable.patches) {
    require(patch.word * size_t{4} + 4 <= executable.tile_images.at(patch.tile.value).size() &&
                (patch.table + size_t{1}) * executable.replicas <= executable.patch_values.size(),
            "a patch lies in its image and its table");
  }
  static const Machine device = load_machine("pod4");
  executable.check_runs_on(device);
}

void run(const std::string& input) {
  const bool as_it_is = value_at<Preamble>(input).own_checksum == 0;
  use(load_executable(scratch_file("input.ipux", as_it_is ? input : repaired(input))));
}

/// A small executable with one of everything.
std::vector<std::string> seeds() {
  const Blob words = Blob::owning(std::vector<uint32_t>(12, 1));
  const HostTensor matrix({DataType::float32, {3, 4}}, words);
  const TileAddress base{isa::memory_base};
  Executable executable{
      .machine = load_machine("mk2"), .replicas = 2, .code = words, .code_address = base, .entry = base};
  executable.symbols = {{"_start", base, 4}};
  executable.tile_images = {words, words};
  executable.image_address = base + 64;
  executable.patches = {{TileId{1}, 2, 0}};
  executable.patch_values = {1, 2};
  executable.tensors = {{"w", matrix, true, {{4, 1}, {{TileId{0}, base, 0, {3, 2}}, {TileId{1}, base, 2, {3, 2}}}}}};
  executable.streams = {{.name = "q/x", .type = matrix.type(), .queue = "q"},
                        {.name = "y", .type = matrix.type(), .fixed = matrix}};
  executable.remote_buffers = {{"r", {DataType::float32, {4}}, 3, 0, matrix}};
  executable.programs = {{"main", {0, 1}}};
  executable.labels = {"", "label"};
  executable.chips = 2;
  executable.prints = true;
  executable.step_map = {.steps = words, .marks = {words, words}, .memory = {words, words}};
  executable.elf = words;
  const auto path = scratch_file("seed.ipux", "");
  save_executable(executable, path);

  // Parsing a whole machine would take most of each run's time, and another target does that.
  std::string file = content_of(path);
  const auto* machine = format::GetHeader(file.data() + sizeof(Preamble))->machine();
  const std::string shorter = raw(uint32_t{8}) + "chips: 4" + '\0';
  return {file.replace(reinterpret_cast<const char*>(machine) - file.data(), shorter.size(), shorter)};
}

}  // namespace

const Target target{run, seeds, mutate_numbers};

}  // namespace ipusim::fuzz
