// Arrays, their types, and errors.

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "python/bindings/casters.hpp"
#include "support/internal_error.hpp"

namespace ipusim::python {
namespace {

nb::dlpack::dtype dtype_of(const NumberFormat& format) {
  return {format.dlpack_code, static_cast<uint8_t>(format.bits), 1};
}

void raise(const char* name, const auto&... arguments) {
  const nb::object type = nb::module_::import_("ipusim.errors").attr(name);
  PyErr_SetObject(type.ptr(), type(arguments...).ptr());
}

/// A message may hold a path or a name that is not UTF-8.
nb::object text_of(const Error& error) { return nb::bytes(error.what()).attr("decode")("utf-8", "replace"); }

/// Names the Python function that called this module, for the message of an exception that names no step of its own.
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

const NumberFormat* added_format_of(nb::handle array) noexcept {
  // NumPy marks the types that other packages register by this value of `isbuiltin`.
  constexpr int registered = 2;
  const nb::object type = nb::getattr(array, "dtype", nb::none());
  int origin = 0;
  std::string name;
  if (!nb::try_cast(nb::getattr(type, "isbuiltin", nb::none()), origin) || origin != registered ||
      !nb::try_cast(nb::getattr(type, "name", nb::none()), name))
    return nullptr;
  const auto* const format = std::ranges::find(tensor_formats, name, &NumberFormat::name);
  return format != tensor_formats.end() ? *format : nullptr;
}

nb::object bits_of(nb::handle array, const NumberFormat& format) noexcept {
  try {
    return array.attr("view")(fmt::format("u{}", format.bytes()));
  } catch (const nb::python_error&) {
    return {};
  }
}

std::optional<HostTensor> tensor_of(const InputArray& array, const NumberFormat* added) {
  const auto* const format = std::ranges::find_if(tensor_formats, [&](const NumberFormat* candidate) {
    return added != nullptr ? candidate == added : dtype_of(*candidate) == array.dtype();
  });
  if (format == tensor_formats.end() || array.ndim() > max_rank) return std::nullopt;
  const auto* bytes = static_cast<const std::byte*>(array.data());
  return HostTensor({(*format)->type, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim())},
                    Blob::owning(std::vector(bytes, bytes + array.nbytes())));
}

std::optional<HostTensor> absent_tensor_of(nb::handle array) noexcept try {
  if (!nb::hasattr(array, "absent_type")) return std::nullopt;
  return HostTensor::absent(nb::cast<TensorType>(array.attr("absent_type")));
} catch (const std::exception&) {
  return std::nullopt;
}

nb::object array_of(const HostTensor& tensor) noexcept try {
  if (tensor.is_absent()) return nb::module_::import_("ipusim.ir.arrays").attr("Absent").attr("of")(tensor.type());
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  // NumPy wants an address even for no elements.
  auto* const copy = new std::byte[tensor.bytes().size() + 1];
  std::ranges::copy(tensor.bytes(), copy);
  const nb::capsule owner(copy, [](void* bytes) noexcept { delete[] static_cast<std::byte*>(bytes); });
  const auto array_as = [&](nb::dlpack::dtype type) {
    return nb::cast(nb::ndarray<nb::numpy>(copy, shape.size(), shape.data(), owner, nullptr, type));
  };
  const NumberFormat& format = format_of(tensor.type().type);
  if (nb::hasattr(nb::module_::import_("numpy"), format.name)) return array_as(dtype_of(format));
  const nb::object added = nb::module_::import_("ipusim.ir.arrays").attr("numpy_type")(format.type);
  return array_as(format.bytes() == 1 ? nb::dtype<uint8_t>() : nb::dtype<uint16_t>()).attr("view")(added);
} catch (nb::python_error& error) {
  error.restore();
  return {};
} catch (const std::bad_alloc&) {
  return nb::steal(PyErr_NoMemory());
}

void bind_types(nb::module_& module) {
  nb::register_exception_translator(translate);
  nb::enum_<DataType> types(module, "DataType");
  for (const NumberFormat* format : tensor_formats) types.value(format->name, format->type);
  nb::class_<NumberFormat>(module, "NumberFormat")
      .def_ro("bits", &NumberFormat::bits)
      .def_ro("exponent_bits", &NumberFormat::exponent_bits)
      .def_ro("fraction_bits", &NumberFormat::fraction_bits)
      .def_ro("computed_as", &NumberFormat::computed_as)
      .def_prop_ro("is_float", &NumberFormat::is_float)
      .def_prop_ro("is_narrow_float", &NumberFormat::is_narrow_float)
      .def_prop_ro("epsilon", &NumberFormat::epsilon)
      .def_prop_ro("largest", &NumberFormat::largest)
      .def_prop_ro("lowest", &NumberFormat::lowest);
  module.def("format_of", [](DataType type) { return format_of(type); });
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
  module.def("fingerprint", [](const nb::object& given) {
    const NumberFormat* added = added_format_of(given);
    const auto array = nb::cast<InputArray>(added != nullptr ? bits_of(given, *added) : given);
    return XXH3_64bits(array.data(), array.nbytes());
  });
}

}  // namespace ipusim::python
