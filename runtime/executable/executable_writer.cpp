#include <map>

#include "runtime/executable/executable.hpp"
#include "runtime/executable/executable_format.hpp"
#include "spec/machine/keys.hpp"
#include "spec/sync_table.hpp"
#include "support/files.hpp"

namespace ipusim {
namespace {

class Writer {
 public:
  explicit Writer(bool with_weights) : with_weights_(with_weights) {}

  void write(const Executable& executable, const std::filesystem::path& path) {
    builder_.Finish(header(executable));
    const auto header_bytes = std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize()));
    format::Preamble preamble{format::magic, version_, builder_.GetSize(), section_bytes_,
                              format::checksum(header_bytes)};
    preamble.own_checksum = format::checksum(preamble);
    sections_.insert(sections_.begin(), {std::as_bytes(std::span(&preamble, 1)), header_bytes});
    write_file(path, sections_);
  }

 private:
  // Braces make the order of the calls, and so the file's bytes, the same with every compiler.
  template <typename Create, typename... Fields>
  auto table(Create create, const std::tuple<Fields...>& fields) {
    return std::apply([&](const auto&... field) { return create(builder_, field...); }, fields);
  }

  template <typename Item, typename Convert>
  auto each(const std::vector<Item>& items, Convert convert) {
    std::vector<decltype(convert(items.front()))> converted;
    converted.reserve(items.size());
    for (const Item& item : items) converted.push_back(convert(item));
    return converted;
  }

  template <typename Item>
  auto tables(const std::vector<Item>& items) {
    return builder_.CreateVector(each(items, [&](const Item& item) { return add(item); }));
  }

  /// Bytes that several blobs share, such as the images of chips that run one program, are written once.
  format::Section section(const Blob& blob) {
    const auto [entry, fresh] = written_.try_emplace({blob.bytes().data(), blob.size()});
    if (!fresh) return entry->second;
    entry->second = {section_bytes_, blob.size(), format::checksum(blob.bytes())};
    sections_.push_back(blob.bytes());
    section_bytes_ += blob.size();
    return entry->second;
  }

  format::Section section(const HostTensor& value) {
    if (value.is_absent()) version_ = format::version;
    return section(value.is_absent() ? Blob() : value.data());
  }

  auto add(const std::string& text) { return builder_.CreateString(text); }
  auto add(const Shape& shape) { return builder_.CreateVector(shape.data(), shape.size()); }

  auto add(const Symbol& symbol) {
    return format::CreateSymbol(builder_, add(symbol.name), symbol.address.value, symbol.bytes);
  }

  auto add(const Placement& placement) {
    std::vector<int64_t> extents;
    const auto pieces = each(placement.pieces, [&](const Placement::Piece& piece) {
      extents.insert(extents.end(), piece.extents.begin(), piece.extents.end());
      return format::Piece(piece.offset, piece.tile.value, piece.address.value);
    });
    const Placement::Parts parts = placement.parts.value_or(Placement::Parts{});
    flatbuffers::Offset<flatbuffers::Vector<int64_t>> starts;
    if (placement.parts) {
      starts = builder_.CreateVector(parts.starts);
      version_ = std::max(version_, format::version_with_parts);
    }
    return table(format::CreatePlacement, std::tuple{add(placement.strides), builder_.CreateVectorOfStructs(pieces),
                                                     builder_.CreateVector(extents), parts.run, parts.pitch, starts});
  }

  flatbuffers::Offset<format::Value> add(const std::optional<HostTensor>& value) {
    if (!value) return {};
    const format::Section data = section(*value);
    return format::CreateValue(builder_, static_cast<uint8_t>(value->type().type), add(value->shape()), &data,
                               value->is_absent());
  }

  auto add(const StoredTensor& tensor) {
    const bool is_kept = with_weights_ || tensor.source < 0;
    const format::Section data = is_kept ? section(tensor.initial) : section(Blob());
    return table(format::CreateTensor,
                 std::tuple{add(tensor.name), static_cast<uint8_t>(tensor.initial.type().type),
                            add(tensor.initial.shape()), &data, tensor.variable, add(tensor.placement), tensor.folded,
                            tensor.source, tensor.decides_time, is_kept && tensor.initial.is_absent()});
  }

  auto add(const StreamInfo& stream) {
    return table(format::CreateStream,
                 std::tuple{add(stream.name), static_cast<uint8_t>(stream.type.type), add(stream.type.shape),
                            stream.to_host, stream.broadcast, stream.depth, add(stream.queue), stream.chip,
                            add(stream.fixed), stream.batches, stream.decides_time});
  }

  auto add(const RemoteBufferInfo& buffer) {
    return table(
        format::CreateRemoteBuffer,
        std::tuple{add(buffer.name), static_cast<uint8_t>(buffer.row.type), add(buffer.row.shape), buffer.repeats,
                   buffer.chip, add(with_weights_ ? buffer.initial : std::nullopt), buffer.decides_time});
  }

  auto add(const Origin& origin) {
    return table(format::CreateOrigin,
                 std::tuple{add(origin.name), add(origin.module), add(origin.operator_name), add(origin.kind)});
  }

  auto add(const ProgramInfo& program) {
    return table(format::CreateProgram, std::tuple{add(program.name), builder_.CreateVector(program.streams)});
  }

  flatbuffers::Offset<format::Header> header(const Executable& source) {
    const format::Section code = section(source.code);
    const auto sections = [&](const std::vector<Blob>& blobs) {
      return each(blobs, [&](const Blob& blob) { return section(blob); });
    };
    const auto images = sections(source.tile_images);
    const format::Section steps = section(source.step_map.steps);
    const format::Section elf = section(source.elf);
    sync_groups_ = Blob::owning(sync_table(source.sync_groups));
    const format::Section groups = section(sync_groups_);
    if (!source.sync_groups.empty()) version_ = format::version;
    const auto marks = sections(source.step_map.marks);
    const auto memory = sections(source.step_map.memory);
    const auto patches = each(source.patches, [](const ImagePatch& patch) {
      return format::Patch(patch.tile.value, patch.word, patch.table);
    });
    return table(format::CreateHeader, std::tuple{add(source.machine.name),
                                                  add(to_yaml(source.machine)),
                                                  source.replicas,
                                                  &code,
                                                  source.code_address.value,
                                                  source.entry.value,
                                                  tables(source.symbols),
                                                  builder_.CreateVectorOfStructs(images),
                                                  source.image_address.value,
                                                  tables(source.tensors),
                                                  tables(source.streams),
                                                  tables(source.programs),
                                                  tables(source.labels),
                                                  source.tiles_used,
                                                  source.max_tile_bytes,
                                                  tables(source.remote_buffers),
                                                  builder_.CreateVectorOfStructs(patches),
                                                  builder_.CreateVector(source.patch_values),
                                                  source.chips,
                                                  source.prints,
                                                  &steps,
                                                  builder_.CreateVectorOfStructs(marks),
                                                  builder_.CreateVectorOfStructs(memory),
                                                  source.step_map.firmware_bytes,
                                                  &elf,
                                                  source.sync_groups.empty() ? nullptr : &groups,
                                                  tables(source.step_map.origins)});
  }

  bool with_weights_;
  Blob sync_groups_;
  uint32_t version_ = format::plain_version;
  std::map<std::pair<const std::byte*, size_t>, format::Section> written_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<std::span<const std::byte>> sections_;
  uint64_t section_bytes_ = 0;
};

}  // namespace

void save_executable(const Executable& executable, const std::filesystem::path& path) {
  Writer(true).write(executable, path);
}

void save_without_weights(const Executable& executable, const std::filesystem::path& path) {
  Writer(false).write(executable, path);
}

}  // namespace ipusim
