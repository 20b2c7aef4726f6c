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
    if (std::string_view(format_of(DataType{type}).npy_code).empty()) continue;
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{5}, Shape{2, 1, 3}}) {
      const HostTensor tensor = Random(type).tensor({static_cast<DataType>(type), shape}, 0, 9);
      save_npy(tensor, scratch("a.npy"));
      EXPECT_EQ(load_npy(scratch("a.npy")).type(), tensor.type());
      EXPECT_TRUE(matches(load_npy(scratch("a.npy")), tensor));
    }
  }
}

TEST(Npy, ReadsFortranOrderAndBigEndianData) {
  EXPECT_THAT(read("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }", "\1\4\2\5\3\6").integers(),
              testing::ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(read("{'shape': (1L,), 'fortran_order': False, 'descr': '>i4'}", "\0\0\1\2"s).integers(),
              testing::ElementsAre(258));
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
