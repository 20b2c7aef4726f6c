// Arrays, their types, and errors.

#include <xxhash.h>

#include <algorithm>

#include "python/bindings/casters.hpp"
#include "support/internal_error.hpp"

namespace ipusim::python {
namespace {

constexpr nb::dlpack::dtype half{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
/// In the order of DataType.
constexpr std::array dtypes = {nb::dtype<float>(),   half,
                               nb::dtype<int32_t>(), nb::dtype<bool>(),
                               nb::dtype<int8_t>(),  nb::dtype<uint8_t>(),
                               nb::dtype<int64_t>(), nb::dtype<double>()};

void raise(const char* name, const auto&... arguments) {
  const nb::object type = nb::module_::import_("ipusim.errors").attr(name);
  PyErr_SetObject(type.ptr(), type(arguments...).ptr());
}

/// A message may hold a path or a name that is not UTF-8.
nb::object text_of(const Error& error) { return nb::bytes(error.what()).attr("decode")("utf-8", "replace"); }

/// For an exception that no step has claimed: the Python function that called this module.
std::string step_of_caller() {
  const nb::handle frame(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  if (!frame) return "calling ipusim";
  return fmt::format("calling ipusim from '{}'", nb::cast<std::string>(frame.attr("f_code").attr("co_qualname")));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    during(step_of_caller(), [&] { std::rethrow_exception(thrown); });
  } catch (const InternalError& error) {
    raise("InternalError", text_of(error));
  } catch (const InputError& error) {
    raise("InputError", text_of(error));
  } catch (const ApplicationError& error) {
    raise("ApplicationError", text_of(error));
  } catch (const RecoverableError& error) {
    raise("RecoverableError", text_of(error), name_of(error.recovery_action()));
  } catch (const UnrecoverableError& error) {
    raise("UnrecoverableError", text_of(error));
  } catch (const Error& error) {
    raise("Error", text_of(error));
  }
}

}  // namespace

std::optional<HostTensor> tensor_of(const InputArray& array) {
  const auto* const type = std::find(dtypes.begin(), dtypes.end(), array.dtype());
  if (type == dtypes.end() || array.ndim() > max_rank) return std::nullopt;
  const auto* bytes = static_cast<const std::byte*>(array.data());
  return HostTensor(
      {static_cast<DataType>(type - dtypes.begin()), Shape(array.shape_ptr(), array.shape_ptr() + array.ndim())},
      Blob::owning(std::vector(bytes, bytes + array.nbytes())));
}

nb::object array_of(const HostTensor& tensor) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  // NumPy wants an address even for no elements.
  auto* const copy = new std::byte[tensor.bytes().size() + 1];
  std::ranges::copy(tensor.bytes(), copy);
  const nb::capsule owner(copy, [](void* bytes) noexcept { delete[] static_cast<std::byte*>(bytes); });
  return nb::cast(nb::ndarray<nb::numpy>(copy, shape.size(), shape.data(), owner, nullptr,
                                         dtypes.at(static_cast<size_t>(tensor.type().type))));
}

void bind_types(nb::module_& module) {
  nb::register_exception_translator(translate);
  nb::enum_<DataType> types(module, "DataType");
  types.value("float32", DataType::float32)
      .value("float16", DataType::float16)
      .value("int32", DataType::int32)
      .value("bool", DataType::boolean)
      .value("int8", DataType::int8)
      .value("uint8", DataType::uint8)
      .value("int64", DataType::int64)
      .value("float64", DataType::float64);
  nb::class_<TensorType>(module, "TensorType")
      .def("__init__",
           [](TensorType* self, DataType type, const Shape& shape) {
             check_shape(shape);
             new (self) TensorType{type, shape};
           })
      .def_ro("dtype", &TensorType::type)
      .def_prop_ro("shape", [](const TensorType& type) { return type.shape; })
      .def("__str__", [](const TensorType& type) { return to_string(type); });
  module.def("narrowed", &narrowed);
  module.def("fingerprint", [](const InputArray& array) { return XXH3_64bits(array.data(), array.nbytes()); });
}

}  // namespace ipusim::python
