#include <dlfcn.h>

#include "python/bindings/casters.hpp"

namespace {

/// A wheel has the commands beside the module, and a checkout has them in its build.
const std::filesystem::path& program_folder() {
  static const std::filesystem::path folder = [] {
    Dl_info module{};
    ::dladdr(reinterpret_cast<void*>(&program_folder), &module);
    const auto package = std::filesystem::canonical(std::filesystem::absolute(module.dli_fname).parent_path());
    return (package / IPUSIM_PROGRAMS).lexically_normal();
  }();
  return folder;
}

}  // namespace

extern "C" const char* ipusim_installed_device() {
  static const std::string path = program_folder() / "ipusim-device";
  return path.c_str();
}

NB_MODULE(_core, module) {
  using namespace ipusim::python;
  // Python need not collect cycles when it exits.
  nb::set_leak_warnings(false);
  module.attr("version") = IPUSIM_VERSION;
  module.def("program_folder", &program_folder);
  bind_types(module);
  bind_graph(module);
  bind_operations(module);
  bind_training(module);
  bind_runtime(module);
  bind_bare_device(module);
  bind_costs(module);
  bind_ir(module);
  bind_onnx(module);
}
