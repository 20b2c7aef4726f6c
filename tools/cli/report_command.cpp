#include "tools/cli/report_command.hpp"

#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "support/files.hpp"
#include "tools/outcome/outcome.hpp"
#include "tools/report/page.hpp"

namespace ipusim::cli {
namespace {

struct ReportCommand {
  std::string profile;
  std::optional<std::string> other;
  std::string output;
  bool json = false;
};

void execute(const ReportCommand& command) {
  std::vector<report::ProfileFile> profiles;
  profiles.push_back(report::read_profile(command.profile));
  if (command.other) profiles.push_back(report::read_profile(*command.other));
  const std::string output =
      command.output.empty() ? (profiles[0].path.parent_path() / "report.html").string() : command.output;
  for (const report::ProfileFile& profile : profiles) {
    if (std::error_code ignored; std::filesystem::equivalent(profile.path, output, ignored)) {
      throw InputError("the page would replace the profile {}; give -o another file", output);
    }
  }
  const std::string page = report::profile_page(profiles);
  write_file(output, std::array{std::as_bytes(std::span(page))});
  if (command.json) {
    set_json_result({{"report", output}});
  } else {
    fmt::print("wrote {}\n", output);
  }
}

}  // namespace

void add_report_command(Parser app) {
  const auto command = std::make_shared<ReportCommand>();
  Parser report = app.add_subcommand("report", "Show a profile as one HTML page", [command] { execute(*command); });
  report.add_option("profile", command->profile, "The folder that --profile wrote").required().type_name("DIR");
  report.add_option("--compare", command->other, "A second profile, to compare op by op").type_name("DIR");
  report.add_option("-o,--output", command->output, "The page (default: DIR/report.html)").type_name("FILE");
  report.add_flag("--json", command->json, "Print one JSON object");
}

}  // namespace ipusim::cli
