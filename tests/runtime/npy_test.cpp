#include "runtime/tensor/npy_file.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

using namespace std::string_literals;

HostTensor read(const std::string& header, const std::string& data) {
  return load_npy(
      scratch_file("a.npy", "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + data));
}

TEST(Npy, WritesWhatNumPyWrote) {
  for (const char* name : {"images.npy", "labels.npy"}) {
    const auto original = source_folder() / "examples/digits" / name;
    save_npy(load_npy(original), scratch(name));
    EXPECT_TRUE(content_of(scratch(name)) == content_of(original));
  }
}

TEST(Npy, KeepsEveryTypeAndShape) {
  for (uint8_t type = 0; type < data_type_count; ++type) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{5}, Shape{2, 1, 3}}) {
      const HostTensor tensor = Random(type).tensor({static_cast<DataType>(type), shape}, 0, 7);
      save_npy(tensor, scratch("a.npy"));
      const HostTensor loaded = load_npy(scratch("a.npy"), DataType{type});
      EXPECT_EQ(loaded.type(), tensor.type());
      EXPECT_TRUE(matches(loaded, tensor));
    }
  }
}

TEST(Npy, ReadsFortranOrderAndBigEndianData) {
  EXPECT_THAT(read("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }", "\1\4\2\5\3\6").integers(),
              testing::ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(read("{'shape': (1L,), 'fortran_order': False, 'descr': '>i4'}", "\0\0\1\2"s).integers(),
              testing::ElementsAre(258));
}

TEST(Npy, TakesPlainBytesAsAFormatOnlyIfThereIsNoDoubt) {
  const auto header = [](const std::string& code) {
    return "{'descr': '" + code + "', 'fortran_order': False, 'shape': (1,), }";
  };
  EXPECT_EQ(read(header("<V2"), "\x80\xbf").real(0), -1);
  EXPECT_EQ(read(header("<f1"), "\x3e").real(0), 1.5);
  EXPECT_THAT(error_of([&] { read(header("<V1"), "\x3e"); }), Says("a.npy", "float8_e4m3fn, float8_e5m2, int4"));
  EXPECT_EQ(load_npy(scratch("a.npy"), DataType::float8_e4m3).real(0), 1.75);
  EXPECT_EQ(load_npy(scratch("a.npy"), DataType::int4).integer(0), -2);
  EXPECT_THAT(error_of([] { load_npy(scratch("a.npy"), DataType::int8); }), Says("int8 is needed"));
}

TEST(Narrowing, RoundsADoubleOnce) {
  for (const NumberFormat* format : tensor_formats) {
    if (!format->is_narrow_float()) continue;
    const auto rounded = [&](double value) { return HostTensor::filled({format->type, {}}, value).real(0); };
    // As floats, both would be ties, and would round the other way.
    EXPECT_EQ(rounded(1 + format->epsilon() / 2 + 0x1p-40), 1 + format->epsilon()) << format->name;
    EXPECT_EQ(rounded(-1 - 3 * format->epsilon() / 2 + 0x1p-40), -1 - format->epsilon()) << format->name;
  }
}

TEST(Narrowing, Int4TravelsAsInt8AndKeepsItsRange) {
  const TensorType nibbles{DataType::int4, {1}};
  EXPECT_EQ(HostTensor::filled(nibbles, -8).bytes()[0], std::byte{0x08});
  EXPECT_EQ(HostTensor::filled(nibbles, -8).narrowed_to(nibbles, "x").bytes()[0], std::byte{0xf8});
  EXPECT_THAT(error_of([&] {
                (void)HostTensor::filled({DataType::int8, {1}}, 8).narrowed_to(nibbles, "x");
              }),
              Says("8", "does not fit in int4"));
}

TEST(Npy, RefusesWhatItCannotRead) {
  EXPECT_THAT(error_of([] { read("{'descr': '<c8', 'fortran_order': False, 'shape': (), }", "12345678"); }),
              Says("a.npy", "<c8"));
  const std::string whole = content_of(source_folder() / "examples/digits/labels.npy");
  for (size_t length = 0; length < whole.size(); length += 7) {
    EXPECT_THAT(error_of([&] { load_npy(scratch_file("cut.npy", whole.substr(0, length))); }), Says("cut.npy"));
  }
}

TEST(Narrowing, RefusesValuesThatDoNotFit) {
  EXPECT_THAT(error_of([] {
                (void)HostTensor::filled({DataType::int64, {1}}, 1e10).converted(DataType::int32);
              }),
              Says("10000000000", "int32"));
  EXPECT_THAT(error_of([] {
                (void)HostTensor::filled({DataType::float64, {1}}, 1e99).converted(DataType::float32);
              }),
              Says("1e+99", "float32"));
}

}  // namespace
}  // namespace ipusim::test
