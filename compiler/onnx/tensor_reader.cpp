#include "compiler/onnx/tensor_reader.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "compiler/onnx/nibbles.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/parse_number.hpp"

namespace ipusim::compiler {
namespace {

using onnx::TensorProto;

constexpr size_t max_external_bytes = size_t{16} << 30;

template <typename Stored, typename Field>
Blob blob_of(const Field& field) {
  return Blob::owning(std::vector<Stored>(field.begin(), field.end()));
}

/// Reads the field that ONNX keeps for the type. Types narrower than 32 bits are in `int32_data`, floats as their bits.
Blob typed_data(const TensorProto& tensor, DataType type) {
  switch (size_of(type)) {
    case 8: return is_float(type) ? blob_of<double>(tensor.double_data()) : blob_of<int64_t>(tensor.int64_data());
    case 4: return is_float(type) ? blob_of<float>(tensor.float_data()) : blob_of<int32_t>(tensor.int32_data());
    case 2: return blob_of<uint16_t>(tensor.int32_data());
    default: return blob_of<uint8_t>(tensor.int32_data());
  }
}

/// Two elements share a byte, the first in its low bits. Each gets a byte of its own, and stays in the low bits.
Blob spread_nibbles(const Blob& packed, int64_t count) {
  if (std::ssize(packed.bytes()) != (count + 1) / 2)
    throw InputError("{} elements of 4 bits take {} bytes, but there are {}", count, (count + 1) / 2, packed.size());
  std::vector<std::byte> bytes(count);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = packed.bytes()[i / 2] >> (i % 2 * 4) & std::byte{15};
  return Blob::owning(std::move(bytes));
}

std::string element_type_name(int64_t code) {
  // These are newer than the oldest ONNX library that this builds with.
  static const std::map<int64_t, std::string> newer = {{18, "FLOAT8E4M3FNUZ"}, {20, "FLOAT8E5M2FNUZ"},
                                                       {23, "FLOAT4E2M1"},     {24, "FLOAT8E8M0"},
                                                       {25, "UINT2"},          {26, "INT2"}};
  if (const auto found = newer.find(code); found != newer.end()) return found->second;
  const std::string& name = TensorProto::DataType_Name(static_cast<int>(code));
  return name.empty() ? std::to_string(code) : name;
}

size_t byte_count(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  size_t count = 0;
  if (!parse_number(text, count)) {
    throw InputError("the {} of its external data is '{}', which is not a count of bytes", entry.key(), text);
  }
  return count;
}

/// Whether `file`, which must be a canonical path, is inside `folder`.
bool lies_in(const std::filesystem::path& file, const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(folder / ".", error);
  return !error && std::ranges::mismatch(real, file).in1 == real.end();
}

}  // namespace

DataType onnx_data_type(int64_t code) {
  for (const NumberFormat* format : tensor_formats) {
    if (format->onnx_code == code) return format->type;
  }
  if (nibbles_of(code) == Nibbles::uint4)
    throw InputError("the element type UINT4 is not supported here, only inside a model");
  throw InputError("the element type {} is not supported", element_type_name(code));
}

TensorReader TensorReader::for_file(std::shared_ptr<const void> owner, const std::filesystem::path& path) {
  TensorReader reader(std::move(owner), path.parent_path());
  std::error_code error;
  if (const auto real = std::filesystem::canonical(path, error); !error) reader.real_folder_ = real.parent_path();
  return reader;
}

HostTensor TensorReader::read(const TensorProto& tensor) {
  const Nibbles nibbles = nibbles_of(tensor.data_type());
  const TensorType type{nibbles == Nibbles::uint4 ? DataType::uint8 : onnx_data_type(tensor.data_type()),
                        {tensor.dims().begin(), tensor.dims().end()}};
  check_shape(type.shape);
  if (std::error_code error; allows_absent_data_ && tensor.data_location() == TensorProto::EXTERNAL &&
                             !std::filesystem::exists(folder_ / location_of(tensor), error) && !error) {
    return HostTensor::absent(type);
  }
  const auto stored = [&](size_t bytes) {
    if (tensor.data_location() == TensorProto::EXTERNAL) return external_data(tensor, bytes);
    if (tensor.has_raw_data()) return Blob(owner_, std::as_bytes(std::span(tensor.raw_data())));
    return typed_data(tensor, type.type);
  };
  if (nibbles == Nibbles::none) return {type, stored(type.bytes())};
  return {type, spread_nibbles(stored((type.elements() + 1) / 2), type.elements())};
}

Blob TensorReader::read_external_file(const std::filesystem::path& location) const {
  const std::filesystem::path path = folder_ / location;
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  if (error) {
    throw InputError("cannot open {}: {}{}", path.string(), error.message(),
                     error == std::errc::no_such_file_or_directory ? "; only a timing-only run can do without it" : "");
  }
  if (!lies_in(real, folder_) && !lies_in(real, real_folder_)) {
    throw InputError("its external data is at '{}', which leads through a link to {}, outside the model's folder",
                     location.string(), real.string());
  }
  if (!std::filesystem::is_regular_file(real, error))
    throw InputError("its external data is at '{}', which is not a regular file", location.string());
  return Blob::owning(read_file(real, max_external_bytes));
}

std::filesystem::path TensorReader::location_of(const TensorProto& tensor) {
  std::filesystem::path location;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = std::filesystem::path(entry.value()).lexically_normal();
  }
  if (location.string().find('\0') != std::string::npos)
    throw InputError("the location of its external data has a NUL byte");
  if (location.empty() || location.is_absolute() || *location.begin() == "..") {
    throw InputError("its external data is at '{}', which is not inside the model's folder", location.string());
  }
  return location;
}

Blob TensorReader::external_data(const TensorProto& tensor, size_t bytes) {
  size_t offset = 0;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "offset") offset = byte_count(entry);
    if (entry.key() == "length") bytes = byte_count(entry);
  }
  const std::filesystem::path location = location_of(tensor);
  const std::filesystem::path path = folder_ / location;
  if (!files_.contains(path)) files_[path] = read_external_file(location);
  const Blob& file = files_[path];
  if (offset > file.size() || bytes > file.size() - offset) {
    throw InputError("{} is truncated: it has {} bytes, and {} are needed from offset {}", path.string(), file.size(),
                     bytes, offset);
  }
  return file.part(offset, bytes);
}

}  // namespace ipusim::compiler
