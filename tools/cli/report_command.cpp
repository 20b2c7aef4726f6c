#include "tools/cli/report_command.hpp"

#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "support/files.hpp"
#include "tools/outcome/outcome.hpp"
#include "tools/report/page.hpp"
#include "tools/report/tables.hpp"

namespace ipusim::cli {
namespace {

struct ReportCommand {
  std::string profile;
  std::optional<std::string> other;
  std::string output;
  std::optional<report::Grouping> grouping;
  std::optional<uint32_t> chip;
  std::string csv;
  bool json = false;
};

void write_beside(std::span<const report::ProfileFile> profiles, const std::string& path, std::string_view what,
                  std::string_view option, const std::string& text) {
  for (const report::ProfileFile& profile : profiles) {
    if (std::error_code ignored; std::filesystem::equivalent(profile.path, path, ignored))
      throw InputError("the {} would replace the profile {}; give {} another file", what, path, option);
  }
  write_file(path, std::array{std::as_bytes(std::span(text))});
}

void execute(const ReportCommand& command) {
  const bool wants_table = command.grouping || command.chip || !command.csv.empty();
  const bool wants_page = !wants_table || !command.output.empty() || command.other;
  std::vector<report::ProfileFile> profiles;
  profiles.push_back(report::read_profile(command.profile));
  if (command.other) profiles.push_back(report::read_profile(*command.other));
  const auto lacks_chip = [&](const report::ProfileFile& profile) {
    return command.chip && *command.chip >= profile.chips.size();
  };
  const auto complaint = [&](const report::ProfileFile& profile) {
    return fmt::format("{} has no chip {}; its last is {}", profile.path.string(), command.chip.value_or(0),
                       profile.chips.size() - 1);
  };
  if (lacks_chip(profiles[0])) throw InputError("{}", complaint(profiles[0]));

  Json result = Json::object();
  std::string text;
  if (wants_table) {
    const report::Grouping grouping = command.grouping.value_or(report::Grouping::layer);
    const Json rows = table_of(profiles[0], grouping, command.chip);
    result["rows"] = rows;
    text = report::table_as_text(rows);
    if (command.other && lacks_chip(profiles[1])) {
      fmt::print(stderr, "warning: there is no second table, since {}\n", complaint(profiles[1]));
    } else if (command.other) {
      result["compared_rows"] = table_of(profiles[1], grouping, command.chip);
      text = fmt::format("{}:\n{}\n{}:\n{}", command.profile, text, *command.other,
                         report::table_as_text(result["compared_rows"]));
    }
    if (!command.csv.empty()) {
      write_beside(profiles, command.csv, "table", "--csv", report::table_as_csv(rows));
      result["csv"] = command.csv;
      text = fmt::format("wrote {}\n", command.csv);
    }
  }
  if (wants_page) {
    const std::string output =
        command.output.empty() ? (profiles[0].path.parent_path() / "report.html").string() : command.output;
    write_beside(profiles, output, "page", "-o", report::profile_page(profiles));
    result["report"] = output;
    text += fmt::format("wrote {}\n", output);
  }
  command.json ? set_json_result(std::move(result)) : fmt::print("{}", text);
}

}  // namespace

void add_report_command(Parser app) {
  const auto command = std::make_shared<ReportCommand>();
  Parser report =
      app.add_subcommand("report", "Show a profile as one HTML page, or as a table", [command] { execute(*command); });
  report.add_option("profile", command->profile, "The folder that --profile wrote").required().type_name("DIR");
  report.add_option("--compare", command->other, "A second profile, to compare op by op").type_name("DIR");
  report.add_option("-o,--output", command->output, "The page (default: DIR/report.html)").type_name("FILE");
  const auto& groupings = report::grouping_names;
  const auto set_grouping = [command](const std::string& word) {
    command->grouping = static_cast<report::Grouping>(std::ranges::find(groupings, word) - groupings.begin());
  };
  report.add_function("--by", set_grouping, "Print a table with these rows, in place of the page")
      .one_of(std::vector<std::string>(groupings.begin(), groupings.end()));
  report.add_count("--chip", command->chip, 0, max_chips - 1, "Make the table of one chip, and not of all");
  report.add_option("--csv", command->csv, "Write the table there (default rows: layers)").type_name("FILE");
  report.add_flag("--json", command->json, "Print one JSON object");
}

}  // namespace ipusim::cli
