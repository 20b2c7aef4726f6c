#include "tools/cli/locate_command.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>
#include <filesystem>

#include "support/error.hpp"
#include "support/process.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {
namespace {

struct Place {
  std::string_view name;
  /// The path from the folder of the commands. CMake defines the macros, since a packager may choose other folders.
  std::string_view folder;
  /// A file, by its path from the folder, that shows that this part is installed.
  std::string_view sign;
};

constexpr auto places = std::to_array<Place>({
    {"manual", IPUSIM_DOCDIR "/docs", "primer.md"},
    {"examples", IPUSIM_DOCDIR "/examples", "digits"},
    {"configs", IPUSIM_DATADIR "/ipusim/configs", "mk2.yaml"},
    {"cmake", IPUSIM_PREFIX, IPUSIM_PACKAGE_FILE},
    {"include", IPUSIM_INCLUDEDIR "/ipusim", "ipusim_driver.h"},
    {"lib", IPUSIM_LIBDIR, "libipusim_cosim.so"},
    {"firmware", IPUSIM_INCLUDEDIR "/ipusim/firmware", "tile.ld"},
    {"registers", IPUSIM_INCLUDEDIR "/ipusim/spec/registers", "ipu.rdl"},
    {"linux", IPUSIM_DATADIR "/ipusim/linux", "ipu_ioctl.h"},
    {"gdb", IPUSIM_DATADIR "/ipusim", "ipusim_gdb.py"},
});

struct LocateCommand {
  std::string name;
  bool json = false;
};

void execute(const LocateCommand& command) {
  nlohmann::json found = nlohmann::json::object();
  for (const Place& place : places) {
    if (!command.name.empty() && command.name != place.name) continue;
    const auto folder = std::filesystem::weakly_canonical(beside_this_program(std::string(place.folder)));
    if (std::error_code ignored; std::filesystem::exists(folder / place.sign, ignored)) {
      found[place.name] = folder.string();
      if (command.json) continue;
      fmt::print("{}{}\n", command.name.empty() ? fmt::format("{:<11}", place.name) : "", folder.string());
    } else if (!command.name.empty()) {
      throw InputError(
          "'{}' is not installed with this ipusim: there is no {}. From a build folder, run 'cmake "
          "--install build --prefix DIR', and use DIR/bin/ipusim",
          place.name, (folder / place.sign).string());
    }
  }
  if (found.empty()) throw InputError("nothing is installed with {}", beside_this_program("ipusim"));
  if (command.json) set_json_result(found);
}

}  // namespace

void add_locate_command(Parser parent) {
  const auto command = std::make_shared<LocateCommand>();
  Parser app = parent.add_subcommand("locate", "Print where the manual, the examples and other parts are installed",
                                     [command] { execute(*command); });
  std::vector<std::string> names(places.size());
  std::ranges::transform(places, names.begin(), &Place::name);
  app.add_option("name", command->name, "The folder to print (default: a list of all)").one_of(names);
  app.add_flag("--json", command->json, "Print one JSON object");
}

}  // namespace ipusim::cli
