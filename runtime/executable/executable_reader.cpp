#include <algorithm>
#include <fstream>

#include "runtime/executable/executable.hpp"
#include "runtime/executable/executable_format.hpp"
#include "spec/isa/extension.hpp"
#include "spec/machine/reader.hpp"
#include "spec/sync_table.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim {
namespace {

constexpr size_t max_file_bytes = size_t{16} << 30;

void require(bool holds, std::string_view what) {
  if (!holds) throw InputError("it is malformed: {}", what);
}

/// The verifier checks that a vector's length is aligned, which is not enough for elements of 8 bytes.
template <typename Element>
const flatbuffers::Vector<Element>& aligned(const flatbuffers::Vector<Element>* vector) {
  require(vector->size() == 0 || reinterpret_cast<uintptr_t>(vector->Data()) % 8 == 0, "a list is not aligned");
  return *vector;
}

Shape shape_of(const flatbuffers::Vector<int64_t>* extents) { return {aligned(extents).begin(), extents->end()}; }

/// Builds an Executable from a verified header, checking all that the runtime later relies on.
class Reader {
 public:
  Reader(Blob sections, std::span<const HostTensor> weights) : sections_(std::move(sections)), weights_(weights) {}

  Executable read(const format::Header& header) {
    result_.machine = parse_machine(header.machine()->str(), header.machine_name()->str());
    // A file from elsewhere must not name files to read or write here.
    result_.machine.setup = {};
    result_.replicas = header.replicas();
    result_.code = section(*header.code());
    result_.code_address = TileAddress{header.code_address()};
    result_.entry = TileAddress{header.entry()};
    result_.image_address = TileAddress{header.image_address()};
    result_.tiles_used = header.tiles_used();
    result_.max_tile_bytes = header.max_tile_bytes();
    result_.chips = header.chips();
    result_.prints = header.prints();
    require(header.replicas() >= 1 && header.chips() >= 1 && uint64_t{header.replicas()} * header.chips() <= max_chips,
            "the number of replicas or chips");
    const uint32_t images = header.tile_images()->size();
    require(images >= 1 && images % header.chips() == 0 && images / header.chips() <= result_.machine.chip.tiles,
            "the number of tiles");
    require_in_memory(header.code_address(), result_.code.size());
    for (const format::Section* image : aligned(header.tile_images())) {
      result_.tile_images.push_back(section(*image));
      require_in_memory(header.image_address(), image->bytes());
    }
    for (const format::Symbol* symbol : *header.symbols()) {
      result_.symbols.push_back({symbol->name()->str(), TileAddress{symbol->address()}, symbol->bytes()});
    }
    for (const auto* label : *header.labels()) result_.labels.push_back(label->str());
    for (const format::Tensor* tensor : *header.tensors()) add(*tensor);
    for (const format::Stream* stream : *header.streams()) add(*stream);
    for (const format::Program* program : *header.programs()) add(*program);
    for (const format::RemoteBuffer* buffer : *header.remote_buffers()) add(*buffer);
    result_.patch_values.assign(header.patch_values()->begin(), header.patch_values()->end());
    for (const format::Patch* patch : *header.patches()) add(*patch);
    if (header.steps() != nullptr) read_step_map(header);
    if (header.elf() != nullptr) result_.elf = section(*header.elf());
    if (header.sync_groups() != nullptr) read_sync_groups(section(*header.sync_groups()));
    return std::move(result_);
  }

 private:
  [[nodiscard]] Blob section(const format::Section& section) const {
    require(section.offset() <= sections_.size() && section.bytes() <= sections_.size() - section.offset(),
            "a section's place");
    Blob blob = sections_.part(section.offset(), section.bytes());
    if (format::checksum(blob.bytes()) != section.checksum()) {
      throw InputError("it has been altered or damaged: the checksum of a section is wrong");
    }
    return blob;
  }

  void read_step_map(const format::Header& header) {
    require(header.marks() != nullptr && header.memory() != nullptr, "the map of steps");
    StepMap& map = result_.step_map = {.steps = section(*header.steps()), .firmware_bytes = header.firmware_bytes()};
    for (const format::Section* marks : aligned(header.marks())) map.marks.push_back(section(*marks));
    for (const format::Section* levels : aligned(header.memory())) map.memory.push_back(section(*levels));
    if (header.origins() == nullptr) return;
    for (const format::Origin* origin : *header.origins()) {
      map.origins.push_back(
          {origin->name()->str(), origin->module_path()->str(), origin->operator_name()->str(), origin->kind()->str()});
    }
  }

  void read_sync_groups(const Blob& table) {
    require(table.size() % sizeof(SyncGroupBits) == 0 && table.size() / sizeof(SyncGroupBits) <= max_sync_groups,
            "the table of sync groups");
    for (size_t offset = 0; offset < table.size(); offset += sizeof(SyncGroupBits)) {
      SyncGroupBits row{};
      std::memcpy(&row, &table.bytes()[offset], sizeof(row));
      result_.sync_groups.push_back(chips_of(row));
    }
  }

  void require_in_memory(uint64_t address, uint64_t bytes) const {
    require(address >= isa::memory_base &&
                std::cmp_less_equal(address - isa::memory_base + bytes, result_.machine.tile.memory),
            "data lies outside tile memory");
  }

  template <typename Table>
  static TensorType type_of(const Table& table) {
    require(table.type() < data_type_count, "an element type");
    TensorType type{static_cast<DataType>(table.type()), shape_of(table.shape())};
    check_shape(type.shape);
    return type;
  }

  [[nodiscard]] Placement placement(const format::Placement& source, const TensorType& type) const {
    Placement result{shape_of(source.strides())};
    int64_t elements = type.elements();
    if (source.part_starts() != nullptr) {
      const auto& starts = aligned(source.part_starts());
      const Placement::Parts& parts =
          result.parts.emplace(source.part_run(), source.part_pitch(), std::vector(starts.begin(), starts.end()));
      const auto fits = [&](int64_t start) { return start >= 0 && start <= parts.pitch - parts.run; };
      require(parts.run > 0 && parts.run <= parts.pitch && elements > 0 && elements % parts.pitch == 0 &&
                  parts.starts.size() == result_.chips && std::ranges::all_of(parts.starts, fits),
              "a tensor's parts");
      elements = elements / parts.pitch * parts.run;
    }
    const size_t rank = result.strides.size();
    require(source.extents()->size() == source.pieces()->size() * rank, "a tensor's pieces");
    uint32_t next_extent = 0;
    for (const format::Piece* piece : aligned(source.pieces())) {
      Shape extents(rank);
      __int128_t last = piece->offset();
      for (size_t axis = 0; axis < rank; ++axis) {
        extents[axis] = aligned(source.extents()).Get(next_extent++);
        require(extents[axis] > 0 && result.strides[axis] >= 0 && result.strides[axis] <= max_elements,
                "a piece's shape");
        last += static_cast<__int128_t>(extents[axis] - 1) * result.strides[axis];
      }
      check_shape(extents);
      require(piece->offset() >= 0 && last < elements && piece->tile() < result_.tile_images.size(), "a piece's place");
      require_in_memory(piece->address(), element_count(extents) * size_of(type.type));
      result.pieces.push_back({TileId{piece->tile()}, TileAddress{piece->address()}, piece->offset(), extents});
    }
    return result;
  }

  template <typename Table>
  [[nodiscard]] HostTensor tensor_of(const Table& source) const {
    return source.absent() ? HostTensor::absent(type_of(source)) : HostTensor(type_of(source), section(*source.data()));
  }

  [[nodiscard]] std::optional<HostTensor> value(const format::Value* source) const {
    return source == nullptr ? std::nullopt : std::optional(tensor_of(*source));
  }

  void add(const format::Tensor& source) {
    const bool given = source.source() >= 0 && source.source() < std::ssize(weights_);
    StoredTensor tensor{source.name()->str(), {}, source.variable()};
    if (!given) {
      tensor.initial = tensor_of(source);
    } else if (const HostTensor& weight = weights_[source.source()]; weight.is_absent()) {
      tensor.initial = HostTensor::absent(type_of(source));
    } else {
      tensor.initial = {type_of(source), weight.data()};
    }
    tensor.decides_time = source.decides_time();
    tensor.source = source.source();
    tensor.placement = placement(*source.placement(), tensor.initial.type());
    tensor.folded = source.folded();
    result_.tensors.push_back(std::move(tensor));
  }

  void add(const format::Stream& source) {
    result_.streams.push_back({source.name()->str(), type_of(source), source.to_host(), source.broadcast(),
                               source.depth(), source.queue()->str(), source.chip(), value(source.fixed()),
                               source.batches(), source.decides_time()});
    require(source.chip() < result_.chips, "a stream's chip");
    require(result_.streams.back().name.starts_with(source.queue()->str()), "a stream's queue");
    require(source.depth() <= StreamInfo::max_depth && result_.streams.back().device_type().bytes() < int64_t{1} << 32,
            "a stream's size");
  }

  void add(const format::RemoteBuffer& source) {
    result_.remote_buffers.push_back({source.name()->str(), type_of(source), source.repeats(), source.chip(),
                                      value(source.initial()), source.decides_time()});
    const RemoteBufferInfo& buffer = result_.remote_buffers.back();
    require(source.repeats() >= 1 && source.repeats() <= RemoteBufferInfo::max_repeats &&
                buffer.row.bytes() <= RemoteBufferInfo::max_row_bytes,
            "a remote buffer's size");
    require(buffer.chip < result_.chips &&
                (!buffer.initial || buffer.initial->type().bytes() == buffer.row.bytes() * buffer.repeats),
            "a remote buffer's chip or rows");
  }

  void add(const format::Patch& source) {
    require(source.tile() < result_.tile_images.size() &&
                source.word() < result_.tile_images[source.tile()].size() / 4 &&
                source.values() < result_.patch_values.size() / result_.replicas &&
                (result_.patches.empty() || result_.patches.back().tile.value <= source.tile()),
            "a patch");
    result_.patches.push_back({TileId{source.tile()}, source.word(), source.values()});
  }

  void add(const format::Program& source) {
    result_.programs.push_back({source.name()->str(), {source.streams()->begin(), source.streams()->end()}});
    for (const uint32_t stream : *source.streams()) require(stream < result_.streams.size(), "a program's streams");
  }

  Blob sections_;
  std::span<const HostTensor> weights_;
  Executable result_;
};

Executable parse(const Blob& file, std::span<const HostTensor> weights) {
  format::Preamble preamble{};
  std::memcpy(&preamble, file.bytes().data(), std::min(file.size(), sizeof(preamble)));
  if (file.size() == 0 ||
      std::memcmp(&preamble, format::magic.data(), std::min(file.size(), format::magic.size())) != 0) {
    throw InputError("it is not an ipusim executable");
  }
  if (file.size() < sizeof(preamble)) throw InputError("it is truncated after {} bytes", file.size());
  if (preamble.version > format::version) {
    throw InputError("it has format version {}, newer than this ipusim's {}; upgrade, or compile the model again",
                     preamble.version, format::version);
  }
  if (format::checksum(preamble) != preamble.own_checksum)
    throw InputError("it has been altered or damaged: the checksum of its start is wrong");
  const size_t sections_start = sizeof(preamble) + preamble.header_bytes;
  if (sections_start > file.size() || preamble.section_bytes > file.size() - sections_start) {
    throw InputError("it is truncated: {} bytes of {}", file.size(), sections_start + preamble.section_bytes);
  }
  const auto header = file.bytes().subspan(sizeof(preamble), preamble.header_bytes);
  if (format::checksum(header) != preamble.header_checksum || sections_start + preamble.section_bytes != file.size()) {
    throw InputError("it has been altered or damaged: its length or the checksum of its header is wrong");
  }
  require(header.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "the header's size");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(header.data()), header.size());
  require(format::VerifyHeaderBuffer(verifier), "the header");
  return Reader(file.part(sections_start, preamble.section_bytes), weights).read(*format::GetHeader(header.data()));
}

}  // namespace

Executable load_executable(const std::filesystem::path& path) { return load_with_weights(path, {}); }

Executable load_with_weights(const std::filesystem::path& path, std::span<const HostTensor> weights) {
  const Blob file = Blob::owning(read_file(path, max_file_bytes));
  try {
    return parse(file, weights);
  } catch (const InputError& error) {
    throw InputError("cannot load {}: {}", path.string(), error.what());
  }
}

bool looks_like_executable(const std::filesystem::path& path) {
  // Reading from a pipe would use up what was read.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::array<char, 8> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return start == format::magic;
}

}  // namespace ipusim
