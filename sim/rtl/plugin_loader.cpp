#include "sim/rtl/plugin_loader.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "support/error.hpp"

namespace ipusim::rtl {

const Plugin& load_plugin(const std::string& path) {
  // A bare name would be looked for among the system's libraries.
  void* library = ::dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw InputError(
        "cannot load the RTL plug-in {}; it must be a library that CMake's ipusim_add_rtl_plugin has built",
        ::dlerror());
  }
  const auto entry = reinterpret_cast<const Plugin* (*)()>(::dlsym(library, "ipusim_rtl_plugin"));
  if (entry == nullptr) throw InputError("{} is no RTL plug-in; CMake's ipusim_add_rtl_plugin builds one", path);
  if (entry()->version < 1 || entry()->version > Plugin::present_version) {
    throw InputError("{} is a plug-in of version {}, and this ipusim takes versions 1 to {}; build it again", path,
                     entry()->version, Plugin::present_version);
  }
  return *entry();
}

}  // namespace ipusim::rtl
