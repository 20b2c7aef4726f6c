#include "runtime/tensor/npy_file.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "spec/units.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t max_file_bytes = size_t{16} << 30;

std::string_view without(std::string_view leading, std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(leading), text.size()));
}

/// The header is a Python dictionary. This is what follows a key in it.
std::string_view after_key(std::string_view header, std::string_view key) {
  const size_t position = header.find(key);
  if (position == std::string_view::npos) throw InputError("its header has no '{}'", key);
  return without("'\": ", header.substr(position + key.size()));
}

/// Whether NumPy knows the type only through ml_dtypes. That gives float8_e5m2 the code f1, which NumPy writes but
/// refuses to read.
bool is_foreign(DataType type) {
  const std::string_view code = format_of(type).npy_code;
  return code.starts_with('V') || code == "f1";
}

/// The code of elements that are plain bytes.
std::string bytes_code(DataType type) { return fmt::format("V{}", size_of(type)); }

/// `code` is the header's, with its byte order.
DataType parse_type(std::string_view code, std::optional<DataType> expected) {
  const std::string_view bare = without("<>|=", code);
  std::vector<std::string_view> known;
  std::vector<DataType> candidates;
  for (const NumberFormat* format : tensor_formats) {
    if (format->npy_code == bare || (is_foreign(format->type) && bytes_code(format->type) == bare))
      candidates.push_back(format->type);
    if (std::ranges::count(known, format->npy_code) == 0) known.emplace_back(format->npy_code);
  }
  if (candidates.empty()) throw InputError("its element type '{}' is not one of {}", code, fmt::join(known, ", "));
  if (candidates.size() == 1) return candidates[0];
  if (expected && std::ranges::count(candidates, *expected) > 0) return *expected;
  std::vector<std::string_view> names(candidates.size());
  std::ranges::transform(candidates, names.begin(), [](DataType type) { return name_of(type); });
  throw InputError("its element type '{}' could be any of {}, since NumPy records only their size; {}", code,
                   fmt::join(names, ", "),
                   expected ? fmt::format("{} is needed here", name_of(*expected)) : "nothing here says which");
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (text = without("( ", text); !text.starts_with(')'); text = without("L, ", text)) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc() || shape.size() > max_rank)
      throw InputError("its shape is not up to {} numbers", max_rank);
    text.remove_prefix(end - text.data());
  }
  check_shape(shape);
  return shape;
}

HostTensor parse(std::string file, std::optional<DataType> expected) {
  if (!file.starts_with(magic)) throw InputError("it is not a NumPy .npy file");
  const size_t length_at = magic.size() + 2;
  if (file.size() < length_at + 4) throw InputError("it is truncated");
  const int version = static_cast<unsigned char>(file[magic.size()]);
  if (version < 1 || version > 3) throw InputError("version {} of the .npy format is not supported", version);
  const size_t header_at = length_at + (version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, &file[length_at], header_at - length_at);
  if (length > file.size() - header_at) throw InputError("it is truncated");
  const std::string header = file.substr(header_at, length);

  std::string_view code = after_key(header, "descr");
  code = code.substr(0, code.find_first_of("'\""));
  const TensorType type{parse_type(code, expected), parse_shape(after_key(header, "shape"))};

  const size_t data_at = header_at + length;
  const size_t bytes = file.size() - data_at;
  const int64_t size = size_of(type.type);
  if (std::cmp_not_equal(bytes, type.bytes())) {
    throw InputError("it is truncated or damaged: {} takes {} bytes, but there are {}", to_string(type), type.bytes(),
                     bytes);
  }
  for (size_t i = data_at; code.starts_with('>') && i < file.size(); i += size) std::reverse(&file[i], &file[i + size]);
  const Blob data = Blob::owning(std::move(file)).part(data_at, bytes);
  if (!after_key(header, "fortran_order").starts_with("True")) return {type, data};

  const Shape strides = row_major_strides({type.shape.rbegin(), type.shape.rend()});
  std::vector<std::byte> rows(bytes);
  pack_strided(data.bytes().data(), {strides.rbegin(), strides.rend()}, type.shape, size, rows.data());
  return {type, Blob::owning(std::move(rows))};
}

}  // namespace

HostTensor load_npy(const std::filesystem::path& path) { return load_npy(path, std::nullopt); }

HostTensor load_npy(const std::filesystem::path& path, std::optional<DataType> expected) {
  std::string file = read_file(path, max_file_bytes);
  try {
    return parse(std::move(file), expected);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

void save_npy(const HostTensor& tensor, const std::filesystem::path& path) {
  constexpr int64_t preamble_bytes = 10;
  constexpr int64_t alignment = 64;
  const DataType type = tensor.type().type;
  const std::string code = is_foreign(type) ? bytes_code(type) : format_of(type).npy_code;
  const std::string fields =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(type) == 1 ? '|' : '<',
                  code, fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  const int64_t length = round_up(preamble_bytes + std::ssize(fields) + 1, alignment) - preamble_bytes;
  const std::string header = fmt::format("{}\x01{}{}{}{:<{}}\n", magic, '\0', static_cast<char>(length),
                                         static_cast<char>(length >> 8), fields, length - 1);
  write_file(path, std::array{std::as_bytes(std::span(header)), tensor.bytes()});
}

}  // namespace ipusim
